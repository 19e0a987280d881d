"""What earlier episodes took, from which a run's cost can be estimated."""

from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.sql import COUNTED

EPISODES_READ = 500


class Taken(NamedTuple):
    """The means over some episodes."""

    episodes: int
    prompt_tokens: float
    completion_tokens: float
    cost: float | None
    """None unless the policy that was asked about played them."""


def taken_before(db: Database, env: str, task_set: str | None, policy: str) -> Taken | None:
    """Looks at the policy's latest run of the same tasks or environment, or else at any model's."""
    runs = """
        SELECT id, policy = ?3 FROM run WHERE kind = 'play' AND env = ?1 AND json_extract(plan, '$.tasks.key') IS ?2
            AND policy GLOB '*:*' ORDER BY 2 DESC, 1 DESC LIMIT 10"""
    means = f"""
        SELECT count(*), avg(prompt_tokens), avg(coalesce(completion_tokens, 0)), avg(cost) FROM (
            SELECT * FROM episode e WHERE run = ? AND prompt_tokens NOT NULL AND {COUNTED} LIMIT {EPISODES_READ})"""
    for run_id, is_own in db.rows(runs, env, task_set, policy):
        taken = Taken(*db.row(means, run_id))
        if taken.episodes:
            return taken if is_own else taken._replace(cost=None)
    return None
