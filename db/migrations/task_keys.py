"""Gives each episode the key of its task, and each frozen dataset the keys of the tasks that it holds."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.episodes import instances
from rollbook.db.episodes.packing import load_spec, readable_episodes
from rollbook.db.jsontext import decode_own, encode
from rollbook.db.library.tasks import Task, Twins
from rollbook.db.migrations.progress import every_episode
from rollbook.db.records import EnvSpec, Episode, Json, Message, PolicySpec
from rollbook.db.records.identity import (
    draw_of,
    game_key,
    place_in_source,
    prompt_key,
    question_of,
    task_key_of,
)
from rollbook.db.sql import LISTED, listed

_ONE_FILE = re.compile(r"\.(jsonl?|ndjson|[ct]sv|txt|xls[xm]|parquet|eval|traj)(\.gz)?$", re.IGNORECASE)
_EPISODES = f"""
    SELECT e.id, e.env, e.env_spec, e.task, e.instance, e.family, e.run, run.env AS file, run.kind
    FROM episode e LEFT JOIN run ON run.id = e.run WHERE e.id IN {LISTED}"""
_REJECTED_LIKE_CHOSEN = """
    UPDATE episode SET task_key = chosen.task_key FROM match JOIN episode chosen ON chosen.id = left_episode
    WHERE match.source = 'import' AND episode.id = right_episode AND episode.instance = chosen.instance"""
_ANYONE = PolicySpec(name="anyone")


def upgrade(connection: Connection) -> None:
    for task_set in connection.values("SELECT key FROM task_set"):
        _tell_twins_apart(connection, task_set)
    connection.run("DROP INDEX episode_instance")
    _key_episodes(connection)
    instances.set_keys(connection, instances.keys_by_stated_ids(connection, 0))
    connection.run(_REJECTED_LIKE_CHOSEN)
    instances.inherit(connection)
    for dataset in connection.values("SELECT id FROM dataset WHERE owner IS NULL"):
        _key_dataset(connection, dataset)
    connection.run("DROP TABLE dataset_family")


def _tell_twins_apart(connection: Connection, task_set: str) -> None:
    def tasks() -> Iterator[Task]:
        rows = connection.run("SELECT body FROM task WHERE task_set = ?", task_set)
        return (Task.model_validate(decode_own(body)) for body in rows.scalars())

    sql = "SELECT 1 FROM task WHERE task_set = ? AND id != CAST(number AS TEXT)"
    with closing(Twins(has_ids=bool(connection.row(sql, task_set)))) as twins:
        for task in tasks():
            twins.note(task)
        for task in [task for task in tasks() if twins.key_of(task)] if twins.found else []:
            task.key = twins.key_of(task)
            sql = "UPDATE task SET body = ? WHERE task_set = ? AND number = ?"
            connection.run(sql, encode(task).decode(), task_set, task.number)


def _stored_task(connection: Connection, task_set: str | None, task_id: str | None) -> Task | None:
    sql = "SELECT body FROM task WHERE task_set = ? AND id = ?"
    body = connection.value(sql, task_set, task_id)
    return Task.model_validate(decode_own(body)) if body else None


def _key_episodes(connection: Connection) -> None:
    specs: dict[int, Any] = {}
    for ids in every_episode(connection):
        rows = connection.rows(_EPISODES, listed(ids))
        keys = [(*_key_and_source(connection, row, specs), row.id) for row in rows]
        connection.run_many("UPDATE episode SET task_key = ?, task_source = ? WHERE id = ?", keys)


def _key_and_source(connection: Connection, row: Any, specs: dict[int, Any]) -> tuple[str, str | None]:
    spec = load_spec(connection, EnvSpec, row.env_spec, specs)
    if spec.task_set:
        if task := _stored_task(connection, spec.task_set.key, row.task):
            return task.task_key, None
    elif row.instance and row.kind == "play":
        return game_key(row.env, row.task, row.instance, row.family), None
    damaged = Episode(
        env_spec=spec, policy_spec=_ANYONE, task=row.task, instance=row.instance, family=row.family
    )
    episode, _ = next(readable_episodes(connection, [row.id], specs), (damaged, 0))
    origin = episode.meta.get("rollbook_origin")
    file = f"{row.run} {origin.get('run') if isinstance(origin, dict) else ''}"
    if not _ONE_FILE.search(row.file or ""):
        # Nothing says which file of a folder, or which call of Book.add, it came from. So its question must agree too.
        asked = episode.model_copy()
        place_in_source(asked, file)
        file += question_of(asked.task_key)
    place_in_source(episode, file)
    return task_key_of(episode), episode.task_source


def _key_dataset(connection: Connection, dataset: int) -> None:
    # A redacted dataset must not be played with its original words.
    is_redacted = b"redact = true" in lines_of(connection, dataset, "README.md")
    origins = map(decode_own, lines_of(connection, dataset, "provenance.jsonl"))
    for file, of_file in groupby(origins, itemgetter("file")):
        split, lines = file.partition(".")[0], lines_of(connection, dataset, file)
        for origin in of_file:
            line = next(lines, b"") if file.endswith(".jsonl") else b""
            sql = (
                "SELECT task_key, json_extract(iif(json_valid(body), body, '{}'), '$.task_set.key'), task "
                "FROM episode JOIN spec ON spec.id = env_spec WHERE episode.id = ?"
            )
            stored = connection.row(sql, int(origin["episodes"][0]))
            task = None
            if stored and split == "validation" and not is_redacted:
                task = _stored_task(connection, stored[1], stored[2])
            # This is the number by which 0.2.0 chose its side, so a later split leaves it there.
            old_hash = hashlib.blake2b(f"{origin['env']}\n{origin['family']}".encode(), digest_size=16)
            draw = draw_of(old_hash.hexdigest())
            for key in [stored[0]] if stored else _keys_of_deleted(origin, line):
                own_draw = draw if origin["family"] else draw_of(key)
                held = (dataset, split, key, own_draw, task and encode(task).decode())
                connection.run("INSERT OR IGNORE INTO dataset_task VALUES (?, ?, ?, ?, ?)", *held)


def _keys_of_deleted(origin: Json, line: bytes) -> Iterator[str]:
    """Yields keys with the question that a row had, whether that was a game or a conversation."""
    yield game_key(origin["env"], None, origin["instance"], origin["family"])
    with suppress(ValueError, LookupError, TypeError):
        row = decode_own(line)
        if "episode" in row:
            yield task_key_of(Episode.model_validate(decode_own(row["episode"])))
            return
        roles = {"human": "user", "gpt": "assistant"}
        turns = [
            {"role": turn["role"], "content": turn.get("content") or ""}
            if "role" in turn
            else {"role": roles.get(turn["from"], "tool"), "content": turn["value"]}
            for turn in row.get("messages") or row.get("conversations") or row["prompt"]
        ]
        messages = [Message.model_validate(turn) for turn in turns]
        chat = Episode(env_spec=EnvSpec(name="chat"), policy_spec=_ANYONE, messages=messages)
        yield task_key_of(chat)
        if "prompt" in row:  # The answers in a prompt may be examples.
            yield prompt_key(chat.messages)


def lines_of(connection: Connection, dataset: int, file: str) -> Iterator[bytes]:
    sql = "SELECT data FROM dataset_piece WHERE dataset = ? AND file = ? AND number = ?"
    number, rest = 0, b""
    while data := connection.value(sql, dataset, file, number):
        *lines, rest = (rest + zlib.decompress(data)).split(b"\n")
        yield from lines
        number += 1
