"""Keeps everything that is derived from episodes in step with them.

Triggers report each episode that a write changes, and `Database.write` calls `follow` before it commits, so no
writer has anything to remember. What comes from an episode's body is written with it, by `episodes/storing.py`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.derived import counts, grades, index, labels, outcomes, parts, quality, sums, trees
from rollbook.db.derived.matches import pairing
from rollbook.db.sql import count_differences

Action = Callable[[Connection], None]


class Derived(NamedTuple):
    name: str
    follow: Action | None
    """Adds and removes what the reported episodes give and gave."""
    rebuild: Action
    count_wrong: Callable[[Connection], int]
    """Counts what a rebuild would change, and writes nothing."""


def _differences(tables: tuple[str, ...], rebuild: Action, connection: Connection) -> int:
    """A temporary table hides the stored one of its name, so the rebuild goes there."""
    for table in tables:
        sql = connection.value("SELECT sql FROM sqlite_master WHERE name = ?", table)
        connection.run(sql.replace("CREATE TABLE", "CREATE TEMP TABLE", 1))
    rebuild(connection)
    wrong = 0
    for table in tables:
        wrong += count_differences(connection, f"main.{table}", f"temp.{table}")
        connection.run(f"DROP TABLE temp.{table}")
    return wrong


def _in_tables(name: str, follow: Action | None, rebuild: Action, tables: tuple[str, ...]) -> Derived:
    return Derived(name, follow, rebuild, partial(_differences, tables, rebuild))


SEARCH_INDEX = Derived("search index", None, index.rebuild, index.count_wrong)
ROOTS = Derived("roots of parts", trees.follow_roots, trees.rebuild_roots, trees.count_wrong_roots)
LABELS = Derived("labels", labels.follow, labels.rebuild, labels.count_wrong)
FACETS = _in_tables("counts", counts.follow, counts.rebuild, ("facet",))
DERIVED = (
    SEARCH_INDEX,
    _in_tables("calls and findings", None, parts.rebuild, parts.TABLES),
    ROOTS,
    LABELS,
    Derived("returns with no grade", grades.follow, grades.rebuild, grades.count_wrong),
    Derived("returns of parts", trees.follow_returns, trees.rebuild_returns, trees.count_wrong_returns),
    Derived("outcomes", outcomes.follow, outcomes.rebuild, outcomes.count_wrong),
    FACETS,
    _in_tables("means", sums.follow, sums.rebuild, sums.TABLES),
    Derived("matches", pairing.follow, pairing.rebuild, pairing.count_wrong),
    Derived("estimates of moves", quality.follow, quality.rebuild, quality.count_wrong),
)
"""Each may read those before it."""


def follow(connection: Connection) -> None:
    how_major = "SELECT max(is_major) FROM episode_change"
    is_major = connection.value(how_major)
    if is_major is None:
        return
    if not is_major:
        # An episode that is still running can take ended parts with it to another root.
        trees.follow_roots(connection)
        is_major = connection.value(how_major)
    for derived in DERIVED if is_major else (LABELS, FACETS):
        if derived.follow:
            derived.follow(connection)
    _close_report(connection, is_major)


def rebuild(connection: Connection, *, search_index: bool = True) -> Iterator[str]:
    """Yields the name of each derived thing, and then rebuilds it."""
    for derived in DERIVED:
        if search_index or derived is not SEARCH_INDEX:
            yield derived.name
            derived.rebuild(connection)
    _close_report(connection, is_major=True)


def out_of_step(connection: Connection) -> dict[str, int]:
    """Returns how much of each derived thing differs from a rebuild, if any does."""
    found = {derived.name: derived.count_wrong(connection) for derived in DERIVED}
    return {name: count for name, count in found.items() if count}


def reveal(connection: Connection, run_id: int) -> None:
    """Shows a hidden run, whose episodes have been in no policy's mean, match or estimate."""
    follow(connection)
    connection.run("UPDATE run SET hidden = 0 WHERE id = ?", run_id)
    sums.reveal(connection, run_id)
    pairing.queue_run(connection, run_id)
    quality.mark_stale(connection, f"SELECT env FROM tally WHERE run = {run_id:d}")
    _close_report(connection, is_major=True)


def _close_report(connection: Connection, is_major: bool) -> None:
    connection.run("DELETE FROM episode_change")
    if is_major:
        # Pages read their figures again when this number changes.
        connection.run(
            "INSERT INTO setting VALUES ('changes', 1) ON CONFLICT DO UPDATE SET value = value + 1"
        )
