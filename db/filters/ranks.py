"""How an episode stands among the other tries at its task. It is worked out when asked for, so it is never stale."""

import sys

from rollbook.db.records.merit import BY_OUTCOME
from rollbook.db.sql import IN_A_TREE, REPAIRING, SCALE, VISIBLE, VOID

_LARGEST = repr(sys.float_info.max)


def ranks(among: str = "1") -> str:
    """Returns a query for the `id`, `rank`, `advantage` and `beats_some` of the tries at the tasks `among`.

    Only a try's root is among them.
    """
    return f"""
        SELECT id, rank, round(max(-{_LARGEST}, min(advantage, {_LARGEST})), 9) AS advantage, beats_some FROM (
            SELECT e.id, count(*) OVER tries AS size, rank() OVER best_first AS rank,
                cume_dist() OVER best_first < 1 AS beats_some,
                e.total_reward - avg(e.total_reward / {SCALE}) OVER tries * {SCALE} AS advantage
            FROM episode e
            WHERE {among} AND e.status != 'running' AND NOT {VOID} AND coalesce(e.total_reward, e.success) NOT NULL
                AND coalesce(e.branch, '') NOT IN {REPAIRING} AND {VISIBLE}
                AND (e.parent IS NULL OR coalesce(e.branch, '') NOT IN {IN_A_TREE})
            WINDOW tries AS (PARTITION BY e.task_key, e.seat, e.rules), best_first AS (tries ORDER BY {BY_OUTCOME}))
        WHERE size > 1"""
