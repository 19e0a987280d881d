"""Writes the full-text index. It keeps no text, so an entry is deleted by handing the same text in again."""

from collections.abc import Sequence
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.derived.search import searchable_text
from rollbook.db.episodes.packing import readable_episodes
from rollbook.db.sql import LISTED, count_differences, in_batches, insert_rows, listed

REBUILT_AT_ONCE = 100
STALE = "stale index"
"""The setting that says that the words of a damaged episode are still in the index."""


class Entry(NamedTuple):
    status: str
    """Its episode's. The text changes only with that."""
    text: str


def entries(connection: Connection, ids: Sequence[int]) -> dict[int, Entry]:
    """A damaged episode has none."""
    found = readable_episodes(connection, ids, {})
    return {
        episode.id or 0: Entry(episode.status, searchable_text(episode, version))
        for episode, version in found
    }


def add(connection: Connection, texts: Sequence[tuple[int, str]]) -> None:
    insert_rows(connection, "INSERT INTO episode_text (rowid, text)", texts)


def remove(connection: Connection, ids: Sequence[int], known: dict[int, Entry] | None = None) -> None:
    """`known` has entries that were read before the write lock was taken."""
    known = known or {}
    sql = f"SELECT id, status FROM episode WHERE id IN {LISTED} AND status != 'running' ORDER BY id"
    for episode_id, status in connection.rows(sql, listed(ids)):
        entry = known.get(episode_id)
        if entry is None or entry.status != status:
            entry = entries(connection, [episode_id]).get(episode_id)
        if entry is None:
            connection.run("REPLACE INTO setting (key, value) VALUES (?, '')", STALE)
        else:
            sql = "INSERT INTO episode_text (episode_text, rowid, text) VALUES ('delete', ?, ?)"
            connection.run(sql, episode_id, entry.text)


def rebuild(connection: Connection) -> None:
    connection.run("DELETE FROM setting WHERE key = ?", STALE)
    connection.run("INSERT INTO episode_text (episode_text) VALUES ('delete-all')")
    _fill(connection)


def count_wrong(connection: Connection) -> int:
    """Counts the words that are found in more or fewer places than in a temporary index of the same name."""
    if connection.row("SELECT 1 FROM setting WHERE key = ?", STALE):
        return 0
    sql = connection.value("SELECT sql FROM sqlite_master WHERE name = 'episode_text'")
    connection.run(sql.replace("episode_text", "temp.episode_text", 1))
    _fill(connection)
    for schema in ("main", "temp"):
        connection.run(
            f"CREATE VIRTUAL TABLE temp.{schema}_words USING fts5vocab({schema}, episode_text, row)"
        )
    wrong = count_differences(connection, "main_words", "temp_words")
    for table in ("main_words", "temp_words", "episode_text"):
        connection.run(f"DROP TABLE temp.{table}")
    return wrong


def _fill(connection: Connection) -> None:
    for ids in in_batches(connection, "episode", "id", REBUILT_AT_ONCE):
        found = entries(connection, ids)
        add(
            connection, [(number, entry.text) for number, entry in found.items() if entry.status != "running"]
        )
