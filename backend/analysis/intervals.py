"""95% intervals in which each task counts once, however often it was tried."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rollbook.db.statistics.estimator import Mean, student_t95

ENOUGH_FOR_SYMMETRY = 20
"""With fewer wins or fewer losses than this, in effect, a rate's interval is Wilson's."""
_NORMAL_FROM = 2000


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None


def mean_of(values: Sequence[float]) -> Estimate:
    """Each value is one task's. There is no interval for one value, a few equal ones, or very large ones."""
    mean = Mean.of(Counter(values))
    value, margin = mean.value or 0.0, mean.margin
    if margin is None or not math.isfinite(abs(value) + margin):
        return Estimate(value, standard_error=mean.standard_error)
    return Estimate(value, value - margin, value + margin, mean.standard_error)


def rate_of(tasks: Sequence[tuple[int, int]]) -> Estimate:
    """The mean of the tasks' success rates. Each task is its wins and its tries."""
    rate, low, high, error = mean_of([wins / tries for wins, tries in tasks])
    if error is None:
        return Estimate(rate)
    # As many independent tries as would give this error. It is from one a task to all of them.
    worth = rate * (1 - rate) / error**2 if error > 1e-9 else 0
    worth = min(max(worth, len(tasks)), sum(tries for _, tries in tasks))
    if (
        error > 1e-9
        and low is not None
        and high is not None
        and worth * min(rate, 1 - rate) >= ENOUGH_FOR_SYMMETRY
    ):
        return Estimate(rate, max(low, 0), min(high, 1), error)
    return Estimate(rate, *wilson(rate, worth, student_t95(len(tasks) - 1)), error)


def wilson(rate: float, count: float, quantile: float = 1.96) -> tuple[float, float]:
    added = quantile**2 / count
    centre = (rate + added / 2) / (1 + added)
    margin = math.sqrt(added * (rate * (1 - rate) + added / 4)) / (1 + added)
    return max(0.0, min(centre - margin, rate)), min(1.0, max(centre + margin, rate))


def p_value(t: float, degrees: int) -> float:
    """Two-sided, from Student's distribution, whose tail is a finite sum for whole degrees of freedom."""
    if degrees >= _NORMAL_FROM:
        return math.erfc(abs(t) / math.sqrt(2))
    angle = math.atan(abs(t) / math.sqrt(degrees))
    is_odd = degrees % 2
    term, total = math.cos(angle) if is_odd else 1.0, 0.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total
    return max(0.0, 1 - inside)
