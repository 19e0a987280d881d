"""Keeps the counts and the mean returns of each run and each policy, so that no page scans episodes for them.

`tally` has the counts, which simply add up. `mean` has the estimator's sums. A new try changes its task's mean,
so the task's other tries are read too: from `episode`, or from `crowded_task` where they are many.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from fractions import Fraction
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.jsontext import decode
from rollbook.db.sql import A_TRY, COUNTED, HIDDEN, LISTED, UNANSWERED, VOID, in_batches, insert_rows, listed
from rollbook.db.statistics.estimator import ONE, Mean, exact

TABLES = ("tally", "mean", "crowded_task")
CROWDED = 64
"""A task with this many returns has their sums stored."""
MOST_FOLLOWED = 50_000
"""After a larger change, a rebuild takes less memory."""
_SCORED = f"{COUNTED} AND e.total_reward IS NOT NULL"
COUNTS = {
    "episodes": "1",
    "errors": "e.status = 'error'",
    "scored": _SCORED,
    "truncated": f"{_SCORED} AND e.status = 'truncated'",
    "unanswered": f"{COUNTED} AND {UNANSWERED}",
    "void": f"{A_TRY} AND {VOID}",
}
_STORED = COUNTS | {
    "branches": "e.parent IS NOT NULL",
    "branch_errors": "e.parent IS NOT NULL AND e.status = 'error'",
}
_READ = ("run", "env", "policy", "seat", "task_key", "status", "fault", "parent", "extra_try", "total_reward")
_CHANGED = f"""
    SELECT id FROM episode_change was LEFT JOIN episode now USING (id)
    WHERE ({", ".join(f"was.{name}" for name in _READ)}) IS NOT ({", ".join(f"now.{name}" for name in _READ)})"""
_GROUP = "coalesce(e.run, 0), e.env, e.policy, e.seat"
_IS_SCOPE = "(run, env, policy, seat) = (?, ?, ?, ?)"


class Scope(NamedTuple):
    """A run's mean has no `env` or `policy`. A policy's has the run 0, or that of the import which is still hidden."""

    run: int
    env: str
    policy: str
    seat: str


Sums = dict[Scope, dict[str, tuple[int, int]]]
"""By scope and task, the number of returns and their exact sum. Read from episodes, a scope has all four parts."""


def follow(connection: Connection) -> None:
    count, ids = connection.run(f"SELECT count(*), json_group_array(id) FROM ({_CHANGED})").one()
    if count > MOST_FOLLOWED:
        rebuild(connection)
    elif count:
        was, now = (f"{table} e WHERE e.id IN {LISTED}" for table in ("episode_change", "episode"))
        _add_counts(connection, now, +1, ids)
        _add_counts(connection, was, -1, ids)
        connection.run("DELETE FROM tally WHERE episodes = 0")
        _follow_returns(connection, _read_sums(connection, was, ids), _read_sums(connection, now, ids), ids)


def rebuild(connection: Connection) -> None:
    for table in TABLES:
        connection.run(f"DELETE FROM {table}")
    _add_counts(connection, "episode e WHERE 1", +1)
    hidden = _hidden_runs(connection)
    for tasks in in_batches(connection, "episode", "task_key"):
        sums = _read_sums(connection, f"episode e WHERE task_key IN {LISTED}", listed(tasks))
        _shift_means(connection, {}, _by_scope(sums, hidden))
        _store_crowded(connection, sums)


def reveal(connection: Connection, run_id: int) -> None:
    """Adds an import to its policies' means. Only the tasks that they have played in other runs are read."""
    hidden = _hidden_runs(connection) | {run_id}
    repeats = """
        SELECT 1 FROM mean own JOIN mean other USING (env, policy, seat) WHERE own.run = ? AND other.run = 0"""
    shared = """
        SELECT task_key FROM (SELECT DISTINCT task_key FROM episode WHERE run = ?1) own
        WHERE EXISTS (SELECT 1 FROM episode WHERE task_key = own.task_key AND run IS NOT ?1)"""
    if connection.row(repeats, run_id):
        for tasks in connection.run(shared, run_id).scalars().partitions(2000):
            sums = _read_sums(connection, f"episode e WHERE task_key IN {LISTED}", listed(tasks))
            _shift_means(connection, _by_scope(sums, hidden), _by_scope(sums, hidden - {run_id}))
    sql = "SELECT run, env, policy, seat FROM mean WHERE run = ? AND env != ''"
    for scope in map(Scope._make, connection.rows(sql, run_id)):
        visible = scope._replace(run=0)
        _store_mean(connection, visible, stored_mean(connection, visible) + stored_mean(connection, scope))
        _store_mean(connection, scope, Mean())


def stored_mean(connection: Connection, scope: Scope) -> Mean:
    sql = f"SELECT tasks, total, squares FROM mean WHERE {_IS_SCOPE}"
    row = connection.row(sql, *scope)
    return Mean(row.tasks, _parts(row.total, ONE), _parts(row.squares, ONE**2)) if row else Mean()


def _add_counts(connection: Connection, source: str, sign: int, *parameters: str) -> None:
    """A row's id gives the age of its policy, so new rows come in the order of their episodes."""
    counts = ", ".join(f"{sign} * sum({condition})" for condition in _STORED.values())
    added = ", ".join(f"{name} = {name} + excluded.{name}" for name in _STORED)
    connection.run(
        f"""INSERT INTO tally (run, env, policy, seat, {", ".join(_STORED)})
            SELECT {_GROUP}, {counts} FROM {source} AND e.status != 'running' GROUP BY 1, 2, 3, 4 ORDER BY min(e.id)
            ON CONFLICT DO UPDATE SET {added}""",
        *parameters,
    )


def _follow_returns(connection: Connection, gone: Sums, come: Sums, ids: str) -> None:
    tasks = {task for sums in (gone, come) for of_group in sums.values() for task in of_group}
    if not tasks:
        return
    others = _take_crowded(connection, tasks)
    crowded = {task for of_group in others.values() for task in of_group}
    for group, of_group in gone.items():
        _add(others[group], ((task, of_group[task]) for task in crowded & of_group.keys()), sign=-1)
    uncrowded = f"episode e WHERE task_key IN {LISTED} AND id NOT IN {LISTED}"
    others = _merged(others, _read_sums(connection, uncrowded, listed(tasks - crowded), ids))
    before, after = _merged(others, gone), _merged(others, come)
    hidden = _hidden_runs(connection)
    touched = {scope for group in (*gone, *come) for scope in _scopes_of(group, hidden)}
    _shift_means(connection, _by_scope(before, hidden, touched), _by_scope(after, hidden, touched))
    _store_crowded(connection, after)


def _read_sums(connection: Connection, source: str, *parameters: str) -> Sums:
    """Tasks come in arrays, since each row that SQLite hands over costs a wait for the interpreter."""
    sql = f"""
        SELECT {_GROUP}, e.total_reward, json_group_array(e.task_key) FROM {source} AND {_SCORED}
        GROUP BY 1, 2, 3, 4, 5"""
    sums: Sums = defaultdict(dict)
    for *group, reward, tasks in connection.rows(sql, *parameters):
        one_try = 1, exact(reward)
        _add(sums[Scope(*group)], ((task, one_try) for task in decode(tasks)))
    return sums


def _add(
    into: dict[str, tuple[int, int]], tasks: Iterable[tuple[str, tuple[int, int]]], sign: int = 1
) -> None:
    for task, tries in tasks:
        if known := into.get(task):
            tries = known[0] + sign * tries[0], known[1] + sign * tries[1]
        into[task] = tries


def _merged(one: Sums, other: Sums) -> Sums:
    merged: Sums = defaultdict(dict, {group: dict(tasks) for group, tasks in one.items()})
    for group, tasks in other.items():
        _add(merged[group], tasks.items())
    return merged


def _scopes_of(group: Scope, hidden: set[int]) -> list[Scope]:
    of_policy = group if group.run in hidden else group._replace(run=0)
    return [of_policy, group._replace(env="", policy="")] if group.run else [of_policy]


def _by_scope(sums: Sums, hidden: set[int], wanted: set[Scope] | None = None) -> Sums:
    by_scope: Sums = defaultdict(dict)
    for group, tasks in sums.items():
        for scope in _scopes_of(group, hidden):
            if wanted is None or scope in wanted:
                _add(by_scope[scope], tasks.items())
    return by_scope


def _shift_means(connection: Connection, before: Sums, after: Sums) -> None:
    for scope in before.keys() | after.keys():
        old, new = (Mean.of_tries(sums.get(scope, {}).values()) for sums in (before, after))
        if old != new:
            _store_mean(connection, scope, stored_mean(connection, scope) - old + new)


def _store_mean(connection: Connection, scope: Scope, mean: Mean) -> None:
    if mean.tasks:
        sums = _fraction(mean.total, ONE), _fraction(mean.squares, ONE**2)
        connection.run("REPLACE INTO mean VALUES (?, ?, ?, ?, ?, ?, ?)", *scope, mean.tasks, *sums)
    else:
        connection.run(f"DELETE FROM mean WHERE {_IS_SCOPE}", *scope)


def _take_crowded(connection: Connection, tasks: Collection[str]) -> Sums:
    sql = f"DELETE FROM crowded_task WHERE task_key IN {LISTED} RETURNING *"
    sums: Sums = defaultdict(dict)
    for *group, task, tries, total in connection.rows(sql, listed(tasks)):
        sums[Scope(*group)][task] = tries, _parts(total, ONE)
    return sums


def _store_crowded(connection: Connection, sums: Sums) -> None:
    sizes: Counter[str] = Counter()
    for tasks in sums.values():
        sizes.update({task: tries for task, (tries, _) in tasks.items()})
    crowded = {task for task, size in sizes.items() if size >= CROWDED}
    rows = []
    for group, tasks in sums.items():
        for task in crowded & tasks.keys():
            tries, total = tasks[task]
            if tries:
                rows.append((*group, task, tries, _fraction(total, ONE)))
    insert_rows(connection, "INSERT INTO crowded_task", rows)


def _hidden_runs(connection: Connection) -> set[int]:
    return set(connection.values(HIDDEN))


def _fraction(parts: int, one: int) -> str:
    return str(Fraction(parts, one))


def _parts(fraction: str, one: int) -> int:
    return int(Fraction(fraction) * one)
