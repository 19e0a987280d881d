"""Removes the credential fields that were stored, and notes the replies that are now known to be bad."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.derived.search import searchable_text
from rollbook.db.episodes import bodies
from rollbook.db.episodes.packing import LONGEST_CAUSE
from rollbook.db.jsontext import decode_own, digest, encode, json_line, scrub
from rollbook.db.migrations.progress import every_episode, say
from rollbook.db.records import Episode, Json
from rollbook.db.records.credentials import Remover, may_hold_credentials
from rollbook.db.records.cut_prompts import mark_cut_prompts
from rollbook.db.records.openings import opening_of
from rollbook.db.upkeep import remains

_CHANGING = ("messages", "tools", "unread", "error")
_UNCHANGING = ("final_observation", "usage")


def upgrade(connection: Connection) -> None:
    remover = Remover()
    episodes = _clean_episodes(connection, remover)
    _clean_policies(connection, remover)
    _clean_runs(connection, remover)
    _clean_evidence(connection, remover)
    _clean_datasets(connection, remover)
    if remover.names:
        remains.note_credentials(connection)
        say(
            f"  Credential fields were removed: {', '.join(sorted(remover.names))}. "
            f"Episodes that held one: {episodes:,}. The copy from before this upgrade, and older backups "
            "and exports, still hold them: delete those, or replace the credentials."
        )


def _clean_episodes(connection: Connection, remover: Remover) -> int:
    """Returns how many held a credential. `doctor` names the damaged ones."""
    sql = (
        "SELECT e.id, status, b.meta, b.body, spec.body AS spec FROM episode e JOIN episode_body b USING (id) "
        "JOIN spec ON spec.id = e.env_spec WHERE e.id = ?"
    )
    count, is_reindexed = 0, False
    for episode_id in chain.from_iterable(every_episode(connection)):
        for row in connection.rows(sql, episode_id):
            before = remover.count
            with suppress(bodies.Damaged, ValueError):
                is_reindexed |= _clean_episode(connection, remover, row)
                if row.status == "running":
                    _clean_tails(connection, remover, episode_id, row.spec)
            count += remover.count > before
    if is_reindexed:
        # A deleted entry is only marked, until the index is merged.
        connection.run("INSERT INTO episode_text (episode_text) VALUES ('optimize')")
    return count


def _clean_episode(connection: Connection, remover: Remover, row: Any) -> bool:
    """Returns whether its entry in the search index has changed."""
    episode_id, status, meta, data, spec = row
    text = bodies.decompress(data)
    if not (b'"messages":[{' in text or b'"unread":' in text or may_hold_credentials((meta or "").encode())):
        return False
    body = decode_own(text)
    stored = _episode_of(body, spec, decode_own(meta) if meta else {})
    episode = remover.episode(stored)
    if not mark_cut_prompts(episode) and episode is stored:
        return False
    connection.run(
        "UPDATE episode_body SET meta = ?, body = ? WHERE id = ?",
        meta and encode(episode.meta, strict=True).decode(),
        _body_of(episode, body),
        episode_id,
    )
    old_text, new_text = (searchable_text(each, body.get("v", 1)) for each in (stored, episode))
    if status == "running" or old_text == new_text:
        return False
    cause = episode.error and scrub(episode.error[:LONGEST_CAUSE])
    for sql, value in (
        ("UPDATE episode SET cause = ?2 WHERE id = ?1", cause),
        ("UPDATE episode_body SET opening = ?2 WHERE id = ?1", opening_of(episode)),
        ("INSERT INTO episode_text (episode_text, rowid, text) VALUES ('delete', ?, ?)", old_text),
        ("INSERT INTO episode_text (rowid, text) VALUES (?, ?)", new_text),
    ):
        connection.run(sql, episode_id, value)
    return True


def _clean_tails(connection: Connection, remover: Remover, episode_id: int, spec: str) -> None:
    sql = "SELECT id, body FROM episode_tail WHERE episode = ?"
    for tail_id, data in connection.rows(sql, episode_id):
        body = decode_own(bodies.decompress(data))
        stored = _episode_of(body, spec, {})
        episode = remover.episode(stored)
        if episode is not stored:
            sql = "UPDATE episode_tail SET body = ? WHERE id = ?"
            connection.run(sql, _body_of(episode, body), tail_id)


def _episode_of(body: Json, spec: str, meta: Json) -> Episode:
    """Its images stay the hashes that a body holds."""
    steps = [{"observation": s[0], "action": s[1], "message": s[4]} for s in body["steps"]]
    kept = {name: body[name] for name in (*_CHANGING, *_UNCHANGING) if name in body}
    named = {"env_spec": decode_own(spec), "policy_spec": {"name": "any"}}
    return Episode.model_validate({"steps": steps, "meta": meta, **kept, **named})


def _body_of(episode: Episode, body: Json) -> bytes:
    changed = {name: getattr(episode, name) for name in _CHANGING if name in body}
    return bodies.compress(encode(body | changed))


def _clean_policies(connection: Connection, remover: Remover) -> None:
    sql = "SELECT id, body FROM spec WHERE json_valid(body) = 0 OR json_extract(body, '$.settings') != '{}'"
    for spec_id, text in connection.rows(sql):
        spec = decode_own(text)
        settings = remover.clean(spec.get("settings"))
        if settings is spec.get("settings"):
            continue
        spec["settings"] = settings
        key = digest(spec, size=16)
        # Two policies may have differed in their credentials alone.
        if connection.row("SELECT 1 FROM spec WHERE digest = ?", key):
            key = f"{key} {spec_id}"
        sql = "UPDATE spec SET digest = ?, body = ? WHERE id = ?"
        connection.run(sql, key, encode(spec).decode(), spec_id)


def _clean_runs(connection: Connection, remover: Remover) -> None:
    for run_id, text in connection.rows("SELECT id, plan FROM run WHERE kind = 'play'"):
        plan, before = decode_own(text), remover.count
        tasks = plan.get("tasks") or {}
        for model in filter(None, (plan.get("model"), tasks.get("model"))):
            model["sampling"] = remover.clean(model.get("sampling", {}))
        for holder, key in ((plan, "env"), (tasks, "tools")):
            # No client sent a URL's query, so the run goes on without it.
            start, mark, query = str(holder.get(key)).partition("?")
            asked = {"url": f"http://host{mark}{query}"}
            if remover.clean(asked) is not asked:
                holder[key] = start
        if remover.count > before:
            connection.run("UPDATE run SET plan = ? WHERE id = ?", encode(plan).decode(), run_id)


def _clean_evidence(connection: Connection, remover: Remover) -> None:
    for row_id, text in connection.rows("SELECT rowid, evidence FROM prompt"):
        cleaned = remover.clean(text)
        if cleaned is not text:
            connection.run("UPDATE prompt SET evidence = ? WHERE rowid = ?", cleaned, row_id)


def _clean_datasets(connection: Connection, remover: Remover) -> None:
    """Only the `rollbook` format holds more than the conversation."""
    sql = (
        "SELECT DISTINCT dataset, file FROM dataset_piece JOIN dataset ON id = dataset "
        "WHERE format = 'rollbook' AND file IN ('train.jsonl', 'validation.jsonl')"
    )
    for dataset_id, file in connection.rows(sql):
        old_hash, new_hash, rest = hashlib.sha256(), hashlib.sha256(), b""
        for number, piece in _pieces(connection, dataset_id, file):
            *lines, rest = (rest + piece).split(b"\n")
            cleaned = b"".join(_clean_row(line + b"\n", remover) for line in lines)
            old_hash.update(piece)
            new_hash.update(cleaned)
            if cleaned != piece:
                _replace_piece(connection, dataset_id, file, number, cleaned)
        old, new = old_hash.hexdigest().encode(), new_hash.hexdigest().encode()
        for number, card in _pieces(connection, dataset_id, "README.md") if old != new else ():
            _replace_piece(connection, dataset_id, "README.md", number, card.replace(old, new))


def _clean_row(line: bytes, remover: Remover) -> bytes:
    if not may_hold_credentials(line):
        return line
    row, before = decode_own(line), remover.count
    try:
        episode = remover.episode(Episode.model_validate(decode_own(row["episode"])))
    except ValueError:
        return line
    policy = episode.policy_spec
    episode.policy_spec = policy.model_copy(update={"settings": remover.clean(policy.settings)})
    return json_line(row | {"episode": encode(episode).decode()}) if remover.count > before else line


def _pieces(connection: Connection, dataset_id: int, file: str) -> Iterator[tuple[int, bytes]]:
    sql = "SELECT data FROM dataset_piece WHERE dataset = ? AND file = ? AND number = ?"
    number = 0
    while data := connection.value(sql, dataset_id, file, number):
        yield number, zlib.decompress(data)
        number += 1


def _replace_piece(connection: Connection, dataset_id: int, file: str, number: int, piece: bytes) -> None:
    sql = "UPDATE dataset_piece SET data = ? WHERE dataset = ? AND file = ? AND number = ?"
    connection.run(sql, zlib.compress(piece, 3), dataset_id, file, number)
