"""The queries behind the statistics: episodes by task."""

from typing import Any, NamedTuple

from rollbook.db.database import Database
from rollbook.db.errors import FilterError, suggest
from rollbook.db.filters import compile_filter
from rollbook.db.sql import A_TRY, HIDDEN, SAMPLED, TASK

COUNTED = "parent:none -status:running"
"""The filter of the episodes that statistics are about. A fork or a sub-agent is no try of its own."""
_COUNTED = f"AND {A_TRY}"
GROUPS = {
    "env": "e.env",
    "policy": "e.policy",
    "version": "(SELECT json_extract(body, '$.version') FROM spec WHERE id = e.policy_spec)",
    "run": "e.run",
    "task": "e.task",
    "step": "e.train_step",
    "train_step": "e.train_step",
    "attempt": "e.attempt",
    "seat": "e.seat",
    "status": "e.status",
    "label": "e.label",
}
_SAMPLED = f"FILTER (WHERE {SAMPLED})"


class TaskTally(NamedTuple):
    """The tries of one group at one task, which is an environment's instance."""

    group: Any
    env: str
    seat: str
    instance: str | int
    """An episode with none is a task of its own, under its id."""
    name: str | None
    """Its id, as the episodes' `task` has it."""
    episodes: int
    errors: int
    judged: int
    """The sampled tries whose success is known."""
    wins: int
    ever_won: bool
    """Also in an extra try."""
    mean_return: float | None
    example: int
    """The id of one of its episodes."""


def by_task(db: Database, where: str, by: str | None = None) -> list[TaskTally]:
    selection = compile_filter(where)
    group, parameters = _group(by)
    columns = f"""
        {group}, e.env, e.seat, {TASK}, min(e.task), count(*),
        sum(e.status = 'error'), count(e.success) {_SAMPLED}, coalesce(sum(e.success) {_SAMPLED}, 0),
        max(e.success IS 1 AND e.status != 'error'), avg(e.total_reward) {_SAMPLED}, min(e.id)"""
    sql = selection.sql(columns, f"{_COUNTED} GROUP BY 4, 2, 3, 1")
    with db.read() as connection:
        return list(
            map(TaskTally._make, connection.exec_driver_sql(sql, (*parameters, *selection.parameters)).all())
        )


def _group(by: str | None) -> tuple[str, list[str]]:
    if by is None:
        return "NULL", []
    family, dot, name = by.partition(".")
    if dot and family.lower() == "meta":
        path = "$" + "".join(f'."{part}"' for part in name.replace('"', "").split("."))
        return "(SELECT json_extract(meta, ?) FROM episode_body WHERE id = e.id)", [path]
    if by.lower() not in GROUPS:
        raise FilterError(f"Cannot group by '{by}'. {suggest(by, [*GROUPS, 'tool', 'finding', 'meta.KEY'])}")
    return GROUPS[by.lower()], []


def agent_envs(db: Database) -> list[str]:
    """The environments with a run whose first episode has a prompt, the latest first."""
    sql = f"""
        SELECT env FROM tally t WHERE run NOT IN ({HIDDEN}) AND (
            SELECT opening FROM episode e CROSS JOIN episode_body USING (id)
            WHERE e.run IS nullif(t.run, 0) AND e.env = t.env LIMIT 1) IS NOT NULL
        GROUP BY env ORDER BY max(rowid) DESC"""
    with db.read() as connection:
        return list(connection.exec_driver_sql(sql).scalars())


def is_agent_run(db: Database, run_id: int) -> bool:
    sql = "SELECT opening FROM episode CROSS JOIN episode_body USING (id) WHERE run = ? LIMIT 1"
    with db.read() as connection:
        return connection.exec_driver_sql(sql, (run_id,)).scalar() is not None
