"""The queries behind the statistics: episodes by task."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from rollbook.db.database import Database
from rollbook.db.episodes.selecting import select
from rollbook.db.errors import FilterError, suggest
from rollbook.db.records import SAVED_MODEL, TRAINING_SEED
from rollbook.db.sql import A_TRY, COUNTED, HIDDEN, MEAN_RETURN, OWN_FAILURE, VOID

TRIES = "parent:none -status:running"
"""`sql.A_TRY`, as a filter."""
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
_SEED = f"""(
    SELECT json_extract(body, '$.settings.{SAVED_MODEL}') || ' ' || json_extract(body, '$.settings.{TRAINING_SEED}')
    FROM spec WHERE id = e.policy_spec)"""


_BOOLEANS = {b"true": True, b"false": False}


class TaskTally(NamedTuple):
    """The tries of one group at one task, from one seat."""

    group: Any
    key: str
    env: str
    """One of the names under which it was played."""
    seat: str
    name: str | None
    """The id that its file or its environment gave it."""
    episodes: int
    errors: int
    void: int
    own_failures: int
    unjudged: int
    judged: int
    """The counted tries that are in the success rate."""
    wins: int
    ever_won: bool
    """Also in an extra try."""
    mean_return: float | None
    example: int
    """The id of one of its episodes."""
    cost: float | None = None
    """The dollars for all of its tries, where their model had a price."""
    seed: str | None = None
    """Where tries are counted by training seed: the saved model's title, a space and the seed."""


class ReturnRange(NamedTuple):
    """The ends of the returns of a filter's counted tries, by how they ended."""

    worst: float | None
    worst_win: float | None
    best_loss: float | None
    best_own_failure: float | None
    judged_without: int
    """The tries that have a verdict and no return."""


def by_task(db: Database, where: str, by: str | None = None, *, by_seed: bool = False) -> list[TaskTally]:
    selection = select(db, where)
    group, parameters = _group(by)
    columns = f"""
        {group}, e.task_key, min(e.env), e.seat, min(e.task), count(*), sum(e.status = 'error'),
        count(*) FILTER (WHERE {VOID}), count(*) FILTER (WHERE {OWN_FAILURE} AND {COUNTED}),
        count(*) FILTER (WHERE e.success IS NULL AND {COUNTED}),
        count(e.success) FILTER (WHERE {COUNTED}), count(*) FILTER (WHERE e.success AND {COUNTED}),
        max(e.success IS 1), {MEAN_RETURN}, min(e.id), sum(e.cost), {_SEED if by_seed else "NULL"}"""
    # The plus keeps SQLite off the index of keys, along which it would jump about the whole table.
    sql = selection.sql(columns, f"AND {A_TRY} GROUP BY +e.task_key, 4, 1{', 17' * by_seed}")
    rows = db.rows(sql, *parameters, *selection.parameters)
    tasks = [TaskTally(_BOOLEANS.get(group, group), *rest) for group, *rest in rows]
    # Own failures need no verdict. While none of a group's answers has one, they alone would make a rate of 0.
    waiting = {task.group for task in tasks if task.unjudged}
    if waiting:
        waiting -= {task.group for task in tasks if task.judged > task.own_failures}
        return [task._replace(judged=0) if task.judged and task.group in waiting else task for task in tasks]
    return tasks


def return_range(db: Database, where: str) -> ReturnRange:
    selection = select(db, where)
    columns = f"""
        min(+e.total_reward), min(e.total_reward) FILTER (WHERE e.success),
        max(e.total_reward) FILTER (WHERE NOT e.success), max(e.total_reward) FILTER (WHERE {OWN_FAILURE}),
        count(e.success) FILTER (WHERE e.total_reward IS NULL)"""
    with db.read() as connection:
        sql = selection.sql(columns, f"AND {COUNTED}")
        return ReturnRange(*connection.run(sql, *selection.parameters).one())


def group_key(db: Database, filters: Sequence[str], by: str) -> str:
    """Returns the key under which episodes have a task's column, or any other key as it is."""
    if by.lower() in GROUPS or by.lower().startswith("meta."):
        return by
    for where, key in product(filters, (f"meta.task.{by}", f"meta.{by}")):
        selection = select(db, where)
        value, path = _group(key)
        if db.row(selection.sql("1", f"AND {value} NOT NULL LIMIT 1"), *selection.parameters, *path):
            return key
    selection = select(db, filters[0])
    sql = f"SELECT key FROM json_each((SELECT meta FROM episode_body WHERE id = ({selection.sql('max(e.id)')})), '$.task')"
    columns = filter(None, db.values(sql, *selection.parameters))
    raise FilterError(
        f"Cannot group by '{by}'. {suggest(by, [*map(str, columns), *GROUPS, 'tool', 'finding', 'meta.KEY'])}"
    )


def _group(by: str | None) -> tuple[str, list[str]]:
    if by is None:
        return "NULL", []
    family, dot, name = by.partition(".")
    if dot and family.lower() == "meta":
        path = "$" + "".join(f'."{part}"' for part in name.replace('"', "").split("."))
        # SQLite has no booleans, and would give 1 and 0. They come as the bytes of their names.
        value = "iif(json_type(meta, ?) IN ('true', 'false'), CAST(json_type(meta, ?) AS BLOB), json_extract(meta, ?))"
        return f"(SELECT {value} FROM episode_body WHERE id = e.id)", [path] * 3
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
    return db.values(sql)


def is_agent_run(db: Database, run_id: int) -> bool:
    sql = "SELECT opening FROM episode CROSS JOIN episode_body USING (id) WHERE run = ? LIMIT 1"
    return db.value(sql, run_id) is not None


def conditions(db: Database, where: str) -> set[tuple[str | None, str | None]]:
    """Returns each simulated user and deciding grader that the matching episodes of task files had."""
    selection = select(db, where)
    sql = f"""
        SELECT DISTINCT json_extract(body, '$.task_set.user'), json_extract(body, '$.task_set.graders[0]')
        FROM spec WHERE json_extract(body, '$.task_set') IS NOT NULL AND id IN ({selection.sql("e.env_spec")})"""
    return {(user, grader) for user, grader in db.rows(sql, *selection.parameters)}
