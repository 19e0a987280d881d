"""Adds and removes episodes, with their bodies and what comes from those."""

from collections.abc import Iterable, Sequence

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived import index, parts
from rollbook.db.episodes import images, instances
from rollbook.db.episodes.packing import COLUMNS, RARE_COLUMNS, Packed, pack, store_spec
from rollbook.db.jsontext import encode, scrub
from rollbook.db.records import Episode, Judgement
from rollbook.db.sql import LISTED, insert_rows, listed
from rollbook.db.upkeep import remains

JUDGEMENT_FIELDS = tuple(Judgement.model_fields)
_NONE_RARE = (None,) * len(RARE_COLUMNS)


def add_episodes(
    db: Database,
    episodes: Iterable[Episode],
    said: Sequence[Judgement] = (),
    *,
    replacing: Sequence[int] = (),
) -> list[int]:
    """Store all of the episodes or none, and return their ids. `said` is about the first.

    `replacing` has the ids of their checkpoints. One that was deleted or has ended meanwhile is left alone.
    """
    packed = [pack(episode) for episode in episodes]
    with db.write() as connection:
        sql = f"SELECT id FROM episode WHERE status = 'running' AND id IN {LISTED}"
        running = set(connection.values(sql, listed(replacing))) if replacing else set()
        ids = insert(connection, packed, {at: n for at, n in enumerate(replacing) if n in running})
        if any(each.row[COLUMNS.index("task_source")] for each in packed):
            instances.set_keys(connection, instances.keys_by_stated_ids(connection, ids[0]))
        insert_judgements(connection, [(ids[0], judgement) for judgement in said], "carried")
    return ids


def insert(
    connection: Connection, packed: Sequence[Packed], kept_ids: dict[int, int] | None = None
) -> list[int]:
    """`kept_ids` maps a position in `packed` to the id of the running episode that it replaces."""
    if not packed:
        return []
    kept_ids = kept_ids or {}
    if kept_ids:
        _delete_rows(connection, list(kept_ids.values()))
    last = connection.value("SELECT seq FROM sqlite_sequence WHERE name = 'episode'") or 0
    fresh = iter(range(last + 1, last + 1 + len(packed)))
    ids = [kept_ids.get(position) or next(fresh) for position in range(len(packed))]
    specs = {id(s): s for item in packed for s in (item.env_spec, item.policy_spec)}
    spec_ids = {key: store_spec(connection, spec) for key, spec in specs.items()}
    numbered = list(zip(ids, packed, strict=True))
    columns: tuple[str, ...] = COLUMNS
    rows = [(n, spec_ids[id(p.env_spec)], spec_ids[id(p.policy_spec)], *p.row) for n, p in numbered]
    if any(p.rare_row for p in packed):
        columns += RARE_COLUMNS
        rows = [row + (p.rare_row or _NONE_RARE) for row, p in zip(rows, packed, strict=True)]
    insert_rows(connection, f"INSERT INTO episode (id, env_spec, policy_spec, {', '.join(columns)})", rows)
    insert_rows(
        connection,
        "INSERT INTO episode_body (id, meta, body, opening)",
        [(n, p.meta, p.body, p.opening) for n, p in numbered],
    )
    _insert_parts(connection, numbered)
    index.add(connection, [(n, p.text) for n, p in numbered if p.status != "running"])
    return ids


def insert_judgements(connection: Connection, said: Sequence[tuple[int, Judgement]], batch: str) -> None:
    """Stores judgements that were made elsewhere, with their own times."""
    if said:
        own_batch = f"{batch}:{said[0][0]}"
        rows = [(n, own_batch, *(getattr(one, field) for field in JUDGEMENT_FIELDS)) for n, one in said]
        insert_rows(
            connection, f"INSERT INTO judgement (episode, batch, {', '.join(JUDGEMENT_FIELDS)})", rows
        )


def append(connection: Connection, episode_id: int, tail: Packed) -> None:
    """Add to a running episode what it has gained."""
    row = dict(zip(COLUMNS, tail.row, strict=True))
    sql = "UPDATE episode SET steps = steps + ?, tokens = tokens + ?, total_reward = ? WHERE id = ?"
    connection.run(sql, row["steps"], row["tokens"], row["total_reward"], episode_id)
    if tail.rare_row:
        connection.update(
            "episode", {"id": episode_id}, **dict(zip(RARE_COLUMNS, tail.rare_row, strict=True))
        )
    if tail.meta:
        connection.run("UPDATE episode_body SET meta = ? WHERE id = ?", tail.meta, episode_id)
    connection.run("INSERT INTO episode_tail (episode, body) VALUES (?, ?)", episode_id, tail.body)
    _insert_parts(connection, [(episode_id, tail)])


def _insert_parts(connection: Connection, numbered: list[tuple[int, Packed]]) -> None:
    parts.add(connection, [(episode_id, packed.parts) for episode_id, packed in numbered])
    scores = []
    for episode_id, packed in numbered:
        for name, score in packed.scores.items():
            scores.append((episode_id, scrub(name), score.value, encode(score).decode()))
        if packed.images:
            images.store(connection, episode_id, packed.images)
    insert_rows(connection, "REPLACE INTO score (episode, name, value, body)", scores)


def remove(connection: Connection, ids: Sequence[int], known: dict[int, index.Entry] | None = None) -> None:
    """Delete episodes with everything that refers to them."""
    index.remove(connection, ids, known)
    for table in ("judgement", "recorded", "recorded_call", "recorded_name", "deleting"):
        connection.run(f"DELETE FROM {table} WHERE episode IN {LISTED}", listed(ids))
    lost = f"SELECT count(*) FROM dataset_episode WHERE dataset = dataset.id AND episode IN {LISTED}"
    connection.run(f"UPDATE dataset SET deleted_episodes = deleted_episodes + ({lost})", listed(ids))
    _delete_rows(connection, ids)
    remains.note(connection)


def _delete_rows(connection: Connection, ids: Sequence[int]) -> None:
    for table in ("episode", "episode_body", "quality"):
        connection.run(f"DELETE FROM {table} WHERE id IN {LISTED}", listed(ids))
    for table in ("episode_tail", "score"):
        connection.run(f"DELETE FROM {table} WHERE episode IN {LISTED}", listed(ids))
    parts.remove(connection, ids)
    images.release(connection, ids)
