"""Fragments that many queries share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.jsontext import encode
from rollbook.db.records import LINE_BRANCHES, OWN_FAULTS, REPAIR_BRANCHES, WORKING_BRANCHES
from rollbook.db.records.identity import QUESTION_LENGTH

_ROWS_A_STATEMENT = 256
LISTED = "(SELECT value FROM json_each(?))"
"""Follows IN, and takes `listed(values)` as its one parameter, however many values there are."""
HIDDEN = "SELECT id FROM run WHERE hidden"
"""Imports that are still being written. No filter, tally or match sees their episodes."""
VISIBLE = f"(NOT EXISTS ({HIDDEN}) OR coalesce(e.run, 0) NOT IN ({HIDDEN}))"
REPAIRING = repr(REPAIR_BRANCHES)
WORKING = repr(WORKING_BRANCHES)
IN_LINE = repr(LINE_BRANCHES)
IN_A_TREE = repr((*WORKING_BRANCHES, "side"))
"""The branches that hang in their parent's try. A fork or a repair is a try of its own."""
ROOT = "coalesce(e.root, e.id)"
"""The episode that stands for the try of `episode e`."""

# Each of these is a condition on `episode e` that is never NULL.
A_TRY = "(e.parent IS NULL AND e.status != 'running')"
"""A fork or a sub-agent is no try of its own."""
NO_SIDE = "e.branch IS NOT 'side'"
IS_TAKEOVER = """(e.branch IS 'repair' AND EXISTS (
    SELECT 1 FROM episode_body WHERE id = e.id AND json_extract(meta, '$.repair.takeover') IS 1))"""
UNANSWERED = f"(e.status = 'error' AND coalesce(e.fault, '') IN {OWN_FAULTS!r})"
"""The model gave no answer that could be used."""
VOID = f"((e.status = 'error' OR e.fault IS NOT NULL) AND NOT {UNANSWERED})"
"""A fault of the machinery ended it, so it says nothing about the player."""
UNFINISHED = f"(e.status = 'truncated' OR {UNANSWERED})"
OWN_FAILURE = f"({UNFINISHED} AND e.success IS 0)"
COUNTED = f"({A_TRY} AND NOT {VOID} AND e.extra_try IS NULL)"
"""The episodes behind every rate, mean and match. Hard tasks get the most extra tries, so those are no sample."""

PUBLISHED = "(owner IS NULL AND is_deleted IS NULL)"
"""Says that a row of `dataset` is neither being written nor deleted."""


def question_in(task_key: str) -> str:
    """Returns SQL for the part of a task's key that stands for its question."""
    return f"substr({task_key}, 1, {QUESTION_LENGTH})"


HELD_QUESTIONS = f"(SELECT {question_in('task_key')} FROM held_out)"
HELD_OUT = f"({question_in('e.task_key')} IN {HELD_QUESTIONS})"


def of_the_root(expression: str) -> str:
    """Returns SQL for what an expression on `episode e` gives for the root of its try."""
    of_root = re.sub(r"\be\.", "root.", expression)
    return f"iif(e.root IS NULL, {expression}, (SELECT {of_root} FROM episode root WHERE root.id = e.root))"


OUTCOME = f"""CASE WHEN e.status = 'running' THEN NULL WHEN e.success THEN 'solved' WHEN NOT e.success THEN 'unsolved'
    WHEN {of_the_root(VOID)} THEN 'void' ELSE 'unjudged' END"""
SCALE = 2**40
"""Dividing by a power of two is exact, and keeps the sum behind an average from overflowing."""
MEAN_RETURN = f"avg(e.total_reward / {SCALE}) FILTER (WHERE {COUNTED}) * {SCALE}"
"""The mean return of one task's tries."""


def with_parts(ids: str) -> str:
    """Returns a query for the ids that another gives, and for those of their working parts."""
    return f"""
        WITH chosen (id) AS MATERIALIZED ({ids})
        SELECT id FROM chosen UNION ALL SELECT id FROM episode WHERE root IN chosen"""


def listed(values: Iterable[object]) -> str:
    return encode(list(values)).decode()


def insert_rows(connection: Connection, head: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Many rows a statement. `executemany` gives up the interpreter for each row, and must then wait for it."""
    start, size = 0, _ROWS_A_STATEMENT
    while start < len(rows):
        # Only a few sizes, since each statement is compiled and kept.
        while size > len(rows) - start:
            size //= 4
        values = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * size)
        connection.run(f"{head} VALUES {values}", *chain.from_iterable(rows[start : start + size]))
        start += size


def in_batches(connection: Connection, table: str, column: str, size: int = 2000) -> Iterator[Sequence[Any]]:
    """Yields the distinct values of an indexed column in order. The table may be written to between two batches."""
    first = f"SELECT DISTINCT {column} FROM {table} ORDER BY 1 LIMIT {size}"
    later = f"SELECT DISTINCT {column} FROM {table} WHERE {column} > ? ORDER BY 1 LIMIT {size}"
    batch = connection.values(first)
    while batch:
        yield batch
        batch = connection.values(later, batch[-1])


def count_differences(connection: Connection, one: str, other: str) -> int:
    """Counts the rows that differ between two tables, on the side that has more of them."""
    only_in = "(SELECT count(*) FROM (SELECT * FROM {} EXCEPT SELECT * FROM {}))"
    sql = f"SELECT max({only_in.format(one, other)}, {only_in.format(other, one)})"
    return int(connection.value(sql))


def reported(column: str) -> str:
    """Returns a query for a column's old and new values in the visible, ended episodes that this write has changed."""
    shown = f"{{0}}.status != 'running' AND coalesce({{0}}.run, 0) NOT IN ({HIDDEN})"
    return f"""
        SELECT {column} FROM episode_change was WHERE is_major AND {shown.format("was")}
        UNION ALL SELECT e.{column} FROM episode_change CROSS JOIN episode e USING (id)
        WHERE is_major AND {shown.format("e")}"""
