"""Widens an interval by the spread between a model's training seeds, which more tasks would never average out.

The margin for the tasks and that for the seeds are added in squares. Each has its own Student's t, since there
are many tasks and few seeds.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean, variance
from typing import Any, NamedTuple

from rollbook.backend.analysis.intervals import Estimate, p_value
from rollbook.db.database import Database
from rollbook.db.library import lineage
from rollbook.db.statistics.estimator import student_t95
from rollbook.db.statistics.grouping import TaskTally, by_task

Measure = Callable[[TaskTally], float | None]
_LARGEST = 1e150
"""The square of anything larger is no float."""


class SeedRate(NamedTuple):
    model: str
    seed: int
    rate: float | None


class Spread(NamedTuple):
    """What one model's seeds add to the variance of a mean."""

    variance: float
    degrees: int


def mean_return(task: TaskTally) -> float | None:
    return task.mean_return


def success_rate(task: TaskTally) -> float | None:
    return task.wins / task.judged if task.judged else None


def by_seed(db: Database, where: str, by: str | None = None) -> dict[Any, list[TaskTally]]:
    """Returns the tries by training seed of each group in which several seeds of one model played."""
    groups: dict[Any, list[TaskTally]] = defaultdict(list)
    for task in by_task(db, where, by, by_seed=True) if lineage.has_seeds(db) else ():
        groups[task.group].append(task)
    return {group: tasks for group, tasks in groups.items() if _models(tasks)}


def seed_rates(tasks: Sequence[TaskTally]) -> list[SeedRate]:
    rates = []
    for model, seeds in _models(tasks).items():
        for seed, own in sorted(seeds.items()):
            values = _values(own, success_rate)
            rates.append(SeedRate(model, seed, fmean(values.values()) if values else None))
    return rates


def seed_spreads(tasks: Sequence[TaskTally], measure: Measure) -> list[Spread]:
    spreads = []
    for seeds in _models(tasks).values():
        each = list(filter(None, (_values(own, measure) for own in seeds.values())))
        if len(each) < 2 or any(abs(value) > _LARGEST for values in each for value in values.values()):
            continue
        # A seed that has played only the easy tasks so far is no better for that.
        shared = set.intersection(*map(set, each))
        means = [fmean(values[key] for key in shared or values) for values in each]
        share = sum(map(len, seeds.values())) / len(tasks)
        spreads.append(Spread(share**2 * variance(means) / len(means), len(means) - 1))
    return spreads


def with_seeds(
    estimate: Estimate, spreads: Sequence[Spread], bounds: tuple[float, float] = (-math.inf, math.inf)
) -> Estimate:
    value, low, high, error = estimate
    total = _together(spreads)
    if low is None or high is None or not total.variance:
        return estimate
    margin = student_t95(total.degrees) * math.sqrt(total.variance)
    return Estimate(
        value,
        max(bounds[0], value - math.hypot(value - low, margin)),
        min(bounds[1], value + math.hypot(high - value, margin)),
        math.hypot(error or 0, math.sqrt(total.variance)),
    )


def p_with_seeds(estimate: Estimate, spreads: Sequence[Spread], p: float | None) -> float | None:
    """Takes a difference and its p before they were widened. Returns the level at which its interval reaches 0."""
    total, normal = _together(spreads), NormalDist()
    if estimate.high is None or not total.variance:
        return p
    of_tasks = (estimate.high - estimate.value) / normal.inv_cdf(0.975)
    low, high = 0.0, abs(estimate.value) / math.sqrt(total.variance)
    for _ in range(60):
        t = (low + high) / 2
        level = max(p_value(t, total.degrees), 1e-300)
        margin = math.hypot(normal.inv_cdf(level / 2) * of_tasks, t * math.sqrt(total.variance))
        low, high = (t, high) if margin < abs(estimate.value) else (low, t)
    return level


def _together(spreads: Sequence[Spread]) -> Spread:
    """The degrees of freedom are Welch's."""
    total = sum(spread.variance for spread in spreads)
    if not total:
        return Spread(0, 1)
    degrees = 1 / sum((spread.variance / total) ** 2 / spread.degrees for spread in spreads)
    return Spread(total, max(1, int(degrees + 1e-9)))


def _models(tasks: Sequence[TaskTally]) -> dict[str, dict[int, list[TaskTally]]]:
    """Returns the tries of each seed of each model that has several here."""
    found: dict[str, dict[int, list[TaskTally]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        model, _, seed = (task.seed or "").rpartition(" ")
        if seed.isdecimal():
            found[model][int(seed)].append(task)
    return {model: seeds for model, seeds in found.items() if len(seeds) > 1}


def _values(tasks: Sequence[TaskTally], measure: Measure) -> dict[tuple[str, str], float]:
    values = {(task.key, task.seat): measure(task) for task in tasks}
    return {key: value for key, value in values.items() if value is not None}
