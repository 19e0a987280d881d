"""Is B better than A? The two are compared task by task, which takes the tasks' own difficulty out."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from rollbook.backend.analysis.intervals import Estimate, mean_of, p_value
from rollbook.backend.analysis.quality.freshness import refresh_for
from rollbook.backend.analysis.tasks import listed_tries
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.db.statistics.grouping import TaskTally, by_task


class TaskPair(NamedTuple):
    a: TaskTally
    b: TaskTally
    difference: float
    """B's mean less A's."""


@dataclass
class Comparison:
    pairs: list[TaskPair]
    """The tasks that both played, from B's greatest gain to its greatest loss."""
    measure: str
    """What is compared: "return", or "success" where there are no returns."""
    difference: Estimate
    p: float | None
    only_a: int
    only_b: int

    @property
    def better(self) -> int:
        return sum(pair.difference > 0 for pair in self.pairs)

    @property
    def worse(self) -> int:
        return sum(pair.difference < 0 for pair in self.pairs)

    def value(self, task: TaskTally) -> float:
        return (_mean_return if self.measure == "return" else _success_rate)(task) or 0.0

    def verdict(self) -> str:
        _, low, high, _ = self.difference
        if low is None or high is None:
            return "There are too few tasks to tell."
        if low > 0 or high < 0:
            return f"B is {'better' if low > 0 else 'worse'} than A."
        return "These tasks do not tell A and B apart."

    def as_json(self) -> Json:
        value, low, high, error = self.difference
        return {
            "tasks": len(self.pairs),
            "difference": value,
            "standard_error": error,
            "low": low,
            "high": high,
            "p": self.p,
            "better": self.better,
            "worse": self.worse,
            "measure": self.measure,
            "only_a": self.only_a,
            "only_b": self.only_b,
        }


def compare(db: Database, a: str, b: str) -> Comparison:
    first, second = _tasks(db, a, "A"), _tasks(db, b, "B")
    has_returns = all(any(task.mean_return is not None for task in side) for side in (first, second))
    value = _mean_return if has_returns else _success_rate
    first, second = ([task for task in side if value(task) is not None] for side in (first, second))
    pairs = [TaskPair(x, y, _less(value(y) or 0.0, value(x) or 0.0)) for x, y in _matched(first, second)]
    if not pairs:
        raise RollbookError(
            "A and B share no task on which both have a return or a known success. Let both play the same tasks, "
            "or import them with --field task=COLUMN."
        )
    difference = mean_of([pair.difference for pair in pairs])
    if not math.isfinite(difference.value):
        raise RollbookError("Some returns are too large to subtract. Leave them out, as in return<1e100.")
    p = None
    if difference.standard_error:
        p = p_value(difference.value / difference.standard_error, len(pairs) - 1)
    elif difference.standard_error == 0:
        # Every task differs by the same. That is no proof that all would, so only the signs are counted.
        p = 2.0 ** (1 - len(pairs)) if difference.value else 1.0
        difference = (
            difference if p < 0.05 or len(pairs) >= 30 else Estimate(difference.value, standard_error=0)
        )
    pairs.sort(key=lambda pair: -pair.difference)
    measure = "return" if has_returns else "success"
    return Comparison(pairs, measure, difference, p, len(first) - len(pairs), len(second) - len(pairs))


def telling_tries(db: Database, a: str, b: str, pairs: list[TaskPair]) -> list[tuple[int, int]]:
    """For each task, a try of A and one of B that show the difference: the loser's worst and the winner's best."""

    def merit(line: Json) -> tuple[float, bool]:
        return line["return"] or 0, bool(line["success"])

    def chosen(lines: list[Json], task: TaskTally, is_best: bool) -> int:
        ended = [line for line in lines if line["status"] != "error"]
        return int((max if is_best else min)(ended, key=merit)["id"]) if ended else task.example

    of_a = listed_tries(db, a, [pair.a for pair in pairs])
    of_b = listed_tries(db, b, [pair.b for pair in pairs])
    return [
        (chosen(left, pair.a, pair.difference <= 0), chosen(right, pair.b, pair.difference >= 0))
        for pair, left, right in zip(pairs, of_a, of_b, strict=True)
    ]


def _tasks(db: Database, where: str, side: str) -> list[TaskTally]:
    refresh_for(db, where)
    if not (tasks := by_task(db, where)):
        raise RollbookError(f"No episode matches {side}, '{where}'. Change that filter.")
    return tasks


def _mean_return(task: TaskTally) -> float | None:
    return task.mean_return


def _success_rate(task: TaskTally) -> float | None:
    return task.wins / task.judged if task.judged else None


def _less(one: float, other: float) -> float:
    """The same returns in another order may add up a little differently."""
    return 0.0 if math.isclose(one, other, rel_tol=1e-12) else one - other


def _matched(first: list[TaskTally], second: list[TaskTally]) -> list[tuple[TaskTally, TaskTally]]:
    """Two imports may name their environment differently, and a run and an import share only a task's id."""
    keys: list[Callable[[TaskTally], Hashable]] = [
        lambda task: (task.env, task.seat, task.instance),
        lambda task: (task.seat, task.instance),
        lambda task: (task.seat, task.name) if task.name else id(task),
    ]
    for key in keys:
        left, right = ({key(task): task for task in side} for side in (first, second))
        is_one_to_one = len(left) == len(first) and len(right) == len(second)
        if is_one_to_one and (
            shared := [(task, right[name]) for name, task in left.items() if name in right]
        ):
            return shared
    return []
