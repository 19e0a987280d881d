"""Counts and mean returns: from the sums that every write keeps, or of the episodes of a query."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived.sums import COUNTS, Scope, stored_mean
from rollbook.db.jsontext import decode
from rollbook.db.sql import COUNTED, HIDDEN, MEAN_RETURN
from rollbook.db.statistics.estimator import Mean, exact

_SUMS = ", ".join(f"coalesce(sum({name}), 0)" for name in COUNTS)
_VISIBLE = f"FROM tally WHERE run NOT IN ({HIDDEN})"


@dataclass(frozen=True)
class Tally:
    """`derived/sums.py` says which episodes each count is of."""

    episodes: int = 0
    errors: int = 0
    scored: int = 0
    truncated: int = 0
    unanswered: int = 0
    void: int = 0
    returns: Mean = field(default_factory=Mean)

    @property
    def mean(self) -> float | None:
        return self.returns.value

    @property
    def margin(self) -> float | None:
        return self.returns.margin

    def describe(self) -> str:
        if not self.scored:
            return self.returns.describe()
        counts = {"cut off": self.truncated, "with no answer": self.unanswered, "void": self.void}
        beside = "".join(f", {count:,} {words}" for words, count in counts.items() if count)
        return f"{self.returns.describe()} (n = {self.scored:,}{beside})"


def count(connection: Connection, episodes: str, parameters: tuple[Any, ...]) -> dict[Any, Tally]:
    """Tallies the rows of the query `episodes`, which has the columns of `episode` and one named `part`."""
    of_task = ", ".join(f"sum({condition}) AS {name}" for name, condition in COUNTS.items())
    sql = f"""
        SELECT part, mean, count(*), {_SUMS} FROM (
            SELECT part, {MEAN_RETURN} AS mean, {of_task} FROM ({episodes}) e
            WHERE status != 'running' GROUP BY part, task_key, seat)
        GROUP BY part, mean ORDER BY part"""
    found = {}
    for part, group in groupby(connection.run(sql, *parameters), key=lambda row: row.part):
        rows = list(group)
        returns = Mean.of({row.mean: row[2] for row in rows if row.mean is not None})
        counts = [sum(column) for column in zip(*(row[3:] for row in rows), strict=True)]
        found[part] = _tally(counts, returns)
    return found


def running_tallies(connection: Connection, run_id: int, seat: str, width: int, end: int) -> list[Tally]:
    """Tallies a run's first `width` indexes, then twice as many, and so on up to the index `end`."""
    sql = f"""
        SELECT run_index / ? AS stage, total_reward, json_group_array(task_key) FROM episode e
        WHERE run = ? AND seat = ? AND run_index < ? AND {COUNTED} AND total_reward IS NOT NULL
        GROUP BY stage, total_reward ORDER BY stage"""
    rows = connection.rows(sql, width, run_id, seat, end)
    tries: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))
    curve, scored, returns = [], 0, Mean()
    for _, stage in groupby(rows, key=lambda row: row.stage):
        before: dict[str, tuple[int, int]] = {}
        for _, reward, tasks in stage:
            parts = exact(reward)
            for task in decode(tasks):
                number, total = tries[task]
                before.setdefault(task, (number, total))
                tries[task] = number + 1, total + parts
                scored += 1
        returns += Mean.of_tries(tries[task] for task in before) - Mean.of_tries(before.values())
        curve.append(Tally(scored, scored=scored, returns=returns))
    return curve


def by_policy(db: Database) -> dict[tuple[str, str], Tally]:
    """Returns a tally for each environment and policy. Each seat of a game counts as an environment."""
    sql = f"SELECT env, seat, policy, {_SUMS} {_VISIBLE} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
    found = {}
    with db.read() as connection:
        for env, seat, policy, *counts in connection.rows(sql):
            place = f"{env}, {seat}" if seat else env
            found[place, policy] = _tally(counts, stored_mean(connection, Scope(0, env, policy, seat)))
    return found


def of_run(connection: Connection, run_id: int, seat: str, *, only_tries: bool = False) -> Tally:
    """With `only_tries`, parts and side requests are not among its episodes and errors."""
    branches = "coalesce(sum(branches), 0), coalesce(sum(branch_errors), 0)"
    sql = f"SELECT {branches}, {_SUMS} FROM tally WHERE run = ? AND seat = ?"
    branch_count, branch_errors, *counts = connection.run(sql, run_id, seat).one()
    tally = _tally(counts, stored_mean(connection, Scope(run_id, "", "", seat)))
    if only_tries:
        return replace(tally, episodes=tally.episodes - branch_count, errors=tally.errors - branch_errors)
    return tally


def mean_of_env(db: Database, env: str) -> float | None:
    with db.read() as connection:
        sql = "SELECT run, env, policy, seat FROM mean WHERE run = 0 AND env = ?"
        scopes = connection.rows(sql, env)
        return sum((stored_mean(connection, Scope(*scope)) for scope in scopes), Mean()).value


def envs(db: Database) -> dict[str, int]:
    """Returns the number of each environment's episodes, the latest environment first."""
    sql = f"SELECT env, sum(episodes) AS episodes {_VISIBLE} GROUP BY 1 ORDER BY max(rowid) DESC"
    return {row.env: row.episodes for row in db.rows(sql)}


def latest_rivals(db: Database) -> tuple[str, str, str] | None:
    """The latest environment that two policies have played, with the last two of them, the older first."""
    sql = f"SELECT env, policy {_VISIBLE} GROUP BY 1, 2 ORDER BY max(rowid) DESC"
    newest: dict[str, str] = {}
    with db.read() as connection:
        for env, policy in connection.run(sql):
            if newest.setdefault(env, policy) != policy:
                return env, policy, newest[env]
    return None


def policies_by_age(db: Database) -> list[str]:
    """Every policy, oldest first, which is an order that new ones do not disturb."""
    sql = "SELECT policy FROM tally GROUP BY 1 ORDER BY min(rowid)"
    return db.values(sql)


def _tally(counts: list[int], returns: Mean) -> Tally:
    return Tally(**dict(zip(COUNTS, counts, strict=True)), returns=returns)
