"""The queries behind the statistics of agents' calls and findings."""

from collections import Counter
from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.episodes.selecting import select
from rollbook.db.filters.keys import OF_A_TRY
from rollbook.db.sql import COUNTED

SAMPLED = 4000
"""About so many episodes at most are counted by task. What they do not show explains few losses."""
_FINDINGS_OF_TRIES = f"""
    SELECT tries.*, kind, detail FROM tries CROSS JOIN finding ON episode = tries.id WHERE {OF_A_TRY}
    UNION ALL SELECT tries.*, kind, detail
    FROM episode part CROSS JOIN tries ON tries.id = part.root CROSS JOIN finding ON episode = part.id
    WHERE part.root > 0 AND {OF_A_TRY}"""
"""Pairs each row of `tries` with its findings and those of its working parts."""
_BY_OUTCOME = "count(*) FILTER (WHERE NOT e.success), count(*) FILTER (WHERE e.success), count(*)"


class Count(NamedTuple):
    """Counts the judged episodes of one player at one task that have a trouble."""

    trouble: str
    """It is `finding:KIND` or `failed-tool:TOOL`. The empty one stands for all episodes."""
    player: str
    """A policy with its settings, in one environment and seat."""
    task: str
    lost: int
    won: int
    judged: int


def call_counts(db: Database, where: str) -> list[tuple[str, str | None, int]]:
    """For each tool and error message, counts the calls that ended so. A call that did not fail has no message.

    A sub-agent's calls count, and a fork's do not, since most of them are its parent's.
    """
    selection = select(db, where)
    among = selection.sql("e.id", "AND e.fork_step IS NULL")
    sql = f"SELECT tool, error, count(*) FROM call WHERE +episode IN ({among}) GROUP BY 1, 2"
    return list(db.rows(sql, *selection.parameters))


def outcome_counts(db: Database, where: str) -> Counter[bool | None]:
    """Counts episodes by their success."""
    selection = select(db, where)
    [row] = db.rows(selection.sql(_BY_OUTCOME, f"AND {COUNTED}"), *selection.parameters)
    return _by_success(*row)


def finding_counts(db: Database, where: str) -> dict[str, Counter[bool | None]]:
    """For each kind of finding, counts the tries that have it in any working part, by their success."""
    selection = select(db, where)
    sql = f"""
        WITH tries AS NOT MATERIALIZED ({selection.sql("e.id, e.success", f"AND {COUNTED}")})
        SELECT kind, {_BY_OUTCOME} FROM (SELECT DISTINCT id, kind, success FROM ({_FINDINGS_OF_TRIES})) e
        GROUP BY 1"""
    return {kind: _by_success(*row) for kind, *row in db.rows(sql, *selection.parameters)}


def _by_success(lost: int, won: int, episodes: int) -> Counter[bool | None]:
    return Counter({False: lost, True: won, None: episodes - lost - won})


def troubles_by_task(db: Database, where: str, judged: int) -> list[Count]:
    """`judged` says how many matching episodes have a verdict. Of many, the same sample is drawn each time."""
    selection = select(db, where)
    # Multiples of the golden ratio spread evenly, whatever pattern the ids follow.
    is_drawn = f"e.id * 2654435761 % {2**32} < {2**32 * SAMPLED // max(judged, 1)}"
    columns = "e.id, e.env || ' ' || e.policy_spec || ' ' || e.seat AS player, e.task_key, e.success"
    tries = selection.sql(columns, f"AND {is_drawn} AND e.success IS NOT NULL AND {COUNTED}")
    sql = f"""
        WITH tries AS MATERIALIZED ({tries}), found AS MATERIALIZED ({_FINDINGS_OF_TRIES})
        SELECT trouble, player, task_key, {_BY_OUTCOME} FROM (
            SELECT '' AS trouble, * FROM tries
            UNION ALL SELECT DISTINCT 'finding:' || kind, id, player, task_key, success FROM found
            UNION ALL SELECT DISTINCT 'failed-tool:' || detail, id, player, task_key, success
            FROM found WHERE kind = 'failed-call') e
        GROUP BY 1, 2, 3"""
    return list(map(Count._make, db.rows(sql, *selection.parameters)))


def has_imports(db: Database, where: str) -> bool:
    selection = select(db, where)
    imported = "AND e.run IN (SELECT id FROM run WHERE kind = 'import') LIMIT 1"
    return bool(db.rows(selection.sql("1", imported), *selection.parameters))
