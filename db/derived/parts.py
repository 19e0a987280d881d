"""Keeps the tool calls and the findings of ended episodes, which come from their bodies."""

from collections.abc import Iterable, Sequence
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.episodes.packing import Parts, parts_of, readable_episodes
from rollbook.db.migrations.progress import every_episode
from rollbook.db.sql import LISTED, insert_rows, listed

TABLES = ("call", "finding")


def add(connection: Connection, parts: Iterable[tuple[int, Parts]]) -> None:
    calls, findings = [], []
    for episode_id, (its_calls, its_findings) in parts:
        calls += [(episode_id, number, *call) for number, call in enumerate(its_calls)]
        findings += [(episode_id, *finding) for finding in its_findings]
    insert_rows(connection, "INSERT INTO call (episode, number, step, tool, failed, error)", calls)
    insert_rows(connection, "INSERT OR IGNORE INTO finding (episode, kind, step, detail)", findings)


def remove(connection: Connection, ids: Sequence[int]) -> None:
    for table in TABLES:
        connection.run(f"DELETE FROM {table} WHERE episode IN {LISTED}", listed(ids))


def rebuild(connection: Connection) -> None:
    for table in TABLES:
        connection.run(f"DELETE FROM {table}")
    specs: dict[int, Any] = {}
    for ids in every_episode(connection):
        episodes = readable_episodes(connection, ids, specs)
        add(connection, [(episode.id or 0, parts_of(episode)) for episode, _ in episodes])
