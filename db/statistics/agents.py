"""The queries behind the statistics of agents' calls and findings."""

from typing import Any

from rollbook.db.database import Database
from rollbook.db.episodes.selecting import select
from rollbook.db.filters import Selection
from rollbook.db.sql import A_TRY

_COUNTED = f"AND {A_TRY}"


def call_counts(db: Database, where: str) -> list[tuple[str, str | None, int]]:
    """For each tool and error message, how many calls ended so. A call that did not fail has no message.

    A sub-agent's calls count, and a fork's do not, since most of them are its parent's.
    """
    selection = select(db, where)
    among = selection.sql("e.id", "AND e.fork_step IS NULL")
    sql = f"SELECT tool, error, count(*) FROM call WHERE +episode IN ({among}) GROUP BY 1, 2"
    return _rows(db, sql, selection)


def finding_counts(db: Database, where: str) -> list[tuple[str | None, bool | None, int]]:
    """Episodes by kind of finding and by success. The kind None stands for all episodes."""
    selection = select(db, where)
    tail = f"{_COUNTED} AND e.status != 'error'"
    every = selection.sql("NULL, e.success, count(*)", f"{tail} GROUP BY 2")
    found = (
        f"SELECT kind, e.success, count(DISTINCT e.id) FROM {selection.source} CROSS JOIN finding ON episode = e.id "
        f"WHERE {selection.where} {tail} GROUP BY 1, 2"
    )
    return _rows(db, every, selection) + _rows(db, found, selection)


def _rows(db: Database, sql: str, selection: Selection) -> list[Any]:
    with db.read() as connection:
        return list(map(tuple, connection.exec_driver_sql(sql, selection.parameters)))
