"""Takes back a reviewer's acts, latest first. What was undone stays in the history."""

import time
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived import matches
from rollbook.db.jsontext import scrub
from rollbook.db.judgements import picks

_LAST_ACT = """
    SELECT batch FROM act WHERE reviewer = ?
        AND EXISTS (SELECT 1 FROM judgement j WHERE j.batch = act.batch AND undone_at IS NULL)
    ORDER BY id DESC LIMIT 1"""


class Undone(NamedTuple):
    kind: str
    value: str
    step: int | None
    source: str
    episodes: int
    episode: int
    """The first of them."""
    restored: str | None
    """The earlier pick that stands again."""
    remarks: int = 1
    """How many notes and tags one episode was given together."""


def undo_last(db: Database, reviewer: str, key: str) -> Undone | None:
    """None when no act is left. A `key` that is already stored undoes nothing more."""
    with db.write() as connection:
        done = "SELECT batch FROM act WHERE reviewer = ? AND undo_key = ?"
        if batch := connection.value(done, scrub(reviewer), key):
            return _describe(connection, batch)
        if not (batch := connection.value(_LAST_ACT, scrub(reviewer))):
            return None
        connection.run("UPDATE act SET undo_key = ? WHERE batch = ?", key, batch)
        _take_back(connection, batch)
        return _describe(connection, batch)


def undo_batch(db: Database, batch: str) -> None:
    with db.write() as connection:
        _take_back(connection, batch)


def _take_back(connection: Connection, batch: str) -> None:
    sql = "UPDATE judgement SET undone_at = ? WHERE batch = ? AND undone_at IS NULL"
    if not connection.run(sql, time.time(), batch).rowcount:
        return
    matches.remove_batch(connection, batch)
    if replaced := connection.value("SELECT replaced FROM act WHERE batch = ?", batch):
        picks.bring_back(connection, replaced)


def _describe(connection: Connection, batch: str) -> Undone:
    restored = (
        "SELECT value FROM judgement WHERE undone_at IS NULL "
        "AND batch = (SELECT replaced FROM act WHERE batch = ?1)"
    )
    sql = (
        f"SELECT kind, value, step, source, count(DISTINCT episode), min(episode), ({restored}), "
        "count(*) / max(count(DISTINCT episode), 1) FROM judgement WHERE batch = ?1"
    )
    return Undone(*connection.run(sql, batch).one())
