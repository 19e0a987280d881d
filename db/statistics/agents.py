"""The queries behind the statistics of agents' calls and findings."""

from typing import Any, NamedTuple

from rollbook.db.database import Database
from rollbook.db.derived import counts
from rollbook.db.episodes.imports import IMPORTED
from rollbook.db.episodes.selecting import select
from rollbook.db.filters import Selection
from rollbook.db.sql import COUNTED

MOST_BY_TASK = 5000
"""With more episodes, tasks are pooled at random into 251 lots, which a test may take for large tasks."""
# Either part of a key may be the same for all tasks, so it takes two characters from each.
_LOT = """(unicode(e.task_key) * 37 + unicode(substr(e.task_key, 2))
    + unicode(substr(e.task_key, -4)) * 37 + unicode(substr(e.task_key, -5))) % 251"""


class Count(NamedTuple):
    """Counts the episodes of one player at one task that have a trouble."""

    trouble: str
    player: str
    """A policy with its settings, in one environment and seat."""
    task: str
    lost: int
    won: int
    episodes: int
    """Those with no verdict are included."""

    @property
    def judged(self) -> int:
        return self.lost + self.won


def call_counts(db: Database, where: str) -> list[tuple[str, str | None, int]]:
    """For each tool and error message, counts the calls that ended so. A call that did not fail has no message.

    A sub-agent's calls count, and a fork's do not, since most of them are its parent's.
    """
    selection = select(db, where)
    among = selection.sql("e.id", "AND e.fork_step IS NULL")
    sql = f"SELECT tool, error, count(*) FROM call WHERE +episode IN ({among}) GROUP BY 1, 2"
    return _rows(db, sql, selection)


def trouble_counts(db: Database, where: str) -> list[Count]:
    """A trouble is `finding:KIND` or `failed-tool:TOOL`. The empty one stands for all counted episodes."""
    selection = select(db, where)
    with db.read() as connection:
        is_small = counts.count(connection, selection) <= MOST_BY_TASK
    task = "e.task_key" if is_small else _LOT
    columns = f"e.id, e.env || ' ' || e.policy_spec || ' ' || e.seat AS player, {task} AS task, e.success"
    tries = selection.sql(columns, f"AND {COUNTED}")
    counted = "player, task, count(success) - count(nullif(success, 0)), count(nullif(success, 0)), count(*)"
    sql = f"""
        WITH tries AS MATERIALIZED ({tries})
        SELECT '', {counted} FROM tries GROUP BY 2, 3
        UNION ALL SELECT trouble, {counted} FROM (
            SELECT DISTINCT id, 'finding:' || kind AS trouble, player, task, success
            FROM tries CROSS JOIN finding ON episode = id
            UNION ALL SELECT DISTINCT id, 'failed-tool:' || detail, player, task, success
            FROM tries CROSS JOIN finding ON episode = id AND kind = 'failed-call')
        GROUP BY 1, 2, 3"""
    return [Count(*row) for row in _rows(db, sql, selection)]


def has_imports(db: Database, where: str) -> bool:
    selection = select(db, where)
    imported = f"AND e.run IN (SELECT id FROM run WHERE kind = '{IMPORTED}') LIMIT 1"
    return bool(_rows(db, selection.sql("1", imported), selection))


def _rows(db: Database, sql: str, selection: Selection) -> list[Any]:
    with db.read() as connection:
        return list(map(tuple, connection.exec_driver_sql(sql, selection.parameters)))
