"""Writes the full-text index. It keeps no text, so an entry is deleted by handing the same text in again."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.derived.search import searchable_text
from rollbook.db.episodes.packing import unpack
from rollbook.db.episodes.queries import packed_rows
from rollbook.db.errors import StorageError
from rollbook.db.sql import LISTED, insert_rows, listed

REBUILT_AT_ONCE = 100
PAGES_A_WRITE = 100
_STALE = "stale index"


class Entry(NamedTuple):
    status: str
    """Its episode's. The text changes only with that."""
    text: str | None
    """None for a damaged episode."""


def entries(db: Database, connection: Connection, ids: Sequence[int]) -> dict[int, Entry]:
    found = {}
    for row in packed_rows(connection, ids):
        try:
            text = searchable_text(*unpack(row, connection, db.specs))
        except StorageError:
            text = None
        found[row.id] = Entry(row.status, text)
    return found


def add(connection: Connection, texts: Sequence[tuple[int, str]]) -> None:
    insert_rows(connection, "INSERT INTO episode_text (rowid, text)", texts)


def remove(
    db: Database, connection: Connection, ids: Sequence[int], known: dict[int, Entry] | None = None
) -> None:
    """`known` has entries that were read before the write lock was taken."""
    known = known or {}
    sql = f"SELECT id, status FROM episode WHERE id IN {LISTED} AND status != 'running' ORDER BY id"
    for episode_id, status in connection.exec_driver_sql(sql, (listed(ids),)).all():
        entry = known.get(episode_id)
        if entry is None or entry.status != status:
            entry = entries(db, connection, [episode_id]).get(episode_id)
        if entry is None or entry.text is None:
            # Stale index entries remain until `purge`.
            connection.exec_driver_sql("REPLACE INTO setting (key, value) VALUES (?, '')", (_STALE,))
        else:
            sql = "INSERT INTO episode_text (episode_text, rowid, text) VALUES ('delete', ?, ?)"
            connection.exec_driver_sql(sql, (episode_id, entry.text))


def purge(db: Database) -> None:
    """Merges the index into one piece, in short writes. Until then, a deleted entry's words are only marked.

    FTS5's own `secure-delete` would make the file unreadable for any SQLite before 3.42.
    """
    with db.write() as connection:
        if connection.exec_driver_sql("DELETE FROM setting WHERE key = ?", (_STALE,)).rowcount:
            _rebuild(db, connection)
    # A negative count starts a merge of every piece, and a positive one goes on with it.
    pages = -PAGES_A_WRITE
    while _merge(db, pages):
        pages = PAGES_A_WRITE


def _merge(db: Database, pages: int) -> bool:
    """Returns whether there was anything to merge. The command itself counts as one change."""
    changes = "SELECT total_changes()"
    with db.write(bulk=True) as connection:
        before: int = connection.exec_driver_sql(changes).scalar_one()
        connection.exec_driver_sql(
            "INSERT INTO episode_text (episode_text, rank) VALUES ('merge', ?)", (pages,)
        )
        after: int = connection.exec_driver_sql(changes).scalar_one()
    return after - before > 1


def _rebuild(db: Database, connection: Connection) -> None:
    connection.exec_driver_sql("INSERT INTO episode_text (episode_text) VALUES ('delete-all')")
    sql = "SELECT id FROM episode WHERE id > ? AND status != 'running' ORDER BY id LIMIT ?"
    last = 0
    while ids := connection.exec_driver_sql(sql, (last, REBUILT_AT_ONCE)).scalars().all():
        found = entries(db, connection, ids)
        add(connection, [(number, entry.text) for number, entry in found.items() if entry.text is not None])
        last = ids[-1]
