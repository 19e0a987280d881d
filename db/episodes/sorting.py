"""Finds a page of a sorted list without sorting every episode."""

import math

from rollbook.db.connection import Connection
from rollbook.db.derived import counts
from rollbook.db.errors import RollbookError
from rollbook.db.filters import Selection, compile_filter
from rollbook.db.sql import LISTED, listed

ONE_IN = 50
"""Where fewer episodes match, sorting them is quicker than walking an index until enough have."""
STRIDE = 200


def page(connection: Connection, selection: Selection, after: int | None, limit: int | None) -> Selection:
    """Episodes among which are the first `limit` that come after the one with the id `after`."""
    later = selection
    if after:
        if not connection.row("SELECT 1 FROM episode WHERE id = ?", after):
            raise RollbookError(f"Episode {after} was deleted. Enter the filter again to go on.")
        key = f"{selection.sort}, e.id"
        later = selection.narrowed(f"({key}) < (SELECT {key} FROM episode e WHERE id = ?)", after)
    if not (limit and selection.sorted_column and _is_common(connection, selection)):
        return later
    later = later.narrowed("e.id BETWEEN ? AND ?", *_id_range(connection, selection))
    column, way = selection.sorted_column
    if column == "id":
        sql = f"SELECT e.id FROM episode e NOT INDEXED WHERE {later.where} ORDER BY e.id {way} LIMIT ?"
        ids = connection.values(sql, *later.parameters, limit)
    else:
        ids = _walk(connection, later, column, way, limit)
    return Selection(f"e.id IN {LISTED}", (listed(ids),))


def _is_common(connection: Connection, selection: Selection) -> bool:
    if not counts.is_counted(selection):
        return False
    return counts.count(connection, selection) * ONE_IN >= counts.count(connection, compile_filter(""))


def _id_range(connection: Connection, selection: Selection) -> tuple[int, int]:
    """Of the runs that have a match. An index then skips the equal values of other runs."""
    runs = counts.counting(selection, "e.run AS matching", tail="GROUP BY 1")
    ends = (f"{end}((SELECT {end}(id) FROM episode WHERE run IS matching))" for end in ("min", "max"))
    low, high = connection.run(f"SELECT {', '.join(ends)} FROM ({runs})", *selection.parameters).one()
    return low, high


def _walk(connection: Connection, selection: Selection, column: str, way: str, limit: int) -> list[int]:
    """Goes along the column's index in strides. The value at the end of one may be shared by very many."""
    beyond, before, furthest, reached = (
        (">", "<", "max", -math.inf) if way == "asc" else ("<", ">", "min", math.inf)
    )
    stride = f"SELECT {column} FROM episode WHERE {column} {beyond} ? ORDER BY {column} {way} LIMIT {STRIDE}"
    matching = f"SELECT e.id FROM episode e INDEXED BY episode_{column} WHERE {selection.where}"
    between = f"{matching} AND e.{column} {beyond} ? AND e.{column} {before} ?"
    newest_equal = f"{matching} AND e.{column} IS ? ORDER BY e.id DESC LIMIT ?"
    ids: list[int] = []
    while len(ids) < limit:
        end = connection.value(f"SELECT {furthest}({column}) FROM ({stride})", reached)
        ids += connection.run(between, *selection.parameters, reached, end).scalars()
        ids += connection.run(newest_equal, *selection.parameters, end, limit).scalars()
        if end is None:  # Those with no value come last, and have just been taken.
            break
        reached = end
    return ids
