"""The tasks that no training file may hold. They are marked by their keys, whether or not they were played."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.jsontext import decode_own, encode, scrub
from rollbook.db.library.definitions import note_change
from rollbook.db.records import Json
from rollbook.db.sql import HELD_QUESTIONS, LISTED, PUBLISHED, insert_rows, listed, question_in
from rollbook.db.upkeep import remains


class Mark(NamedTuple):
    task_key: str
    source: str
    """The name of the file or the environment in which it was found."""
    gist: Json | None
    """What its near-copies are known by. A game has none."""


class Source(NamedTuple):
    name: str
    tasks: int
    held_at: float


def add(db: Database, marks: Sequence[Mark]) -> None:
    """Stores all of the marks or none."""
    now = time.time()
    rows = [(key, scrub(source), gist and encode(gist).decode(), now) for key, source, gist in marks]
    with db.write() as connection:
        insert_rows(connection, "INSERT OR IGNORE INTO held_out (task_key, source, gist, created_at)", rows)
        note_change(connection)


def remove(db: Database, questions: Sequence[str] | None) -> int:
    """Takes the marks off these questions, or with None off all, and returns how many tasks that frees."""
    with db.write() as connection:
        if questions is None:
            freed = connection.run("DELETE FROM held_out").rowcount
        else:
            sql = f"DELETE FROM held_out WHERE {question_in('task_key')} IN {LISTED}"
            freed = connection.run(sql, listed(questions)).rowcount
        note_change(connection)
        remains.note(connection)
    return freed


def marks(db: Database) -> Iterator[Mark]:
    with db.read() as connection:
        for key, source, gist in connection.run("SELECT task_key, source, gist FROM held_out"):
            yield Mark(key, source, decode_own(gist) if gist else None)


def latest_change(db: Database) -> float | None:
    """Returns when a task was last held out, or None if none is."""
    at: float | None = db.value("SELECT max(created_at) FROM held_out")
    return at


def sources(db: Database) -> list[Source]:
    sql = "SELECT source, count(*), max(created_at) FROM held_out GROUP BY 1 ORDER BY 3 DESC"
    return [Source(*row) for row in db.rows(sql)]


def trained_on(db: Database, questions: Sequence[str] | None = None) -> dict[str, int]:
    """For each stored dataset that trains on any of these held-out questions, or on any at all: on how many."""
    among = HELD_QUESTIONS if questions is None else LISTED
    sql = f"""
        WITH asked (question) AS (SELECT DISTINCT * FROM {among})
        SELECT name, count(DISTINCT task_key) FROM asked
            CROSS JOIN dataset_task INDEXED BY dataset_task_key ON task_key > question AND task_key < question || '~'
            CROSS JOIN dataset ON id = dataset
        WHERE split != 'validation' AND {PUBLISHED} GROUP BY id ORDER BY id"""
    return dict(db.rows(sql, *([] if questions is None else [listed(questions)])))
