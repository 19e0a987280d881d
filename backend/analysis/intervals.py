"""95% intervals in which each task counts once, however often it was tried."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rollbook.db.derived.tallies import student_t95

ENOUGH_FOR_SYMMETRY = 20
"""With fewer wins or fewer losses than this, in effect, a rate's interval is Wilson's."""
_NORMAL_FROM = 2000


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None


def mean_of(values: Sequence[float]) -> Estimate:
    """With Student's interval. One value has none, and nor have values that are too large to subtract."""
    count = len(values)
    mean = math.fsum(value / count for value in values) if all(map(math.isfinite, values)) else math.nan
    if count < 2:
        return Estimate(mean)
    error = math.hypot(*(value - mean for value in values)) / math.sqrt(count * (count - 1))
    margin = student_t95(count - 1) * error
    if not math.isfinite(abs(mean) + margin):
        return Estimate(mean)
    return Estimate(mean, mean - margin, mean + margin, error)


def rate_of(tasks: Sequence[tuple[int, int]]) -> Estimate:
    """The mean of the tasks' success rates. Each task is its wins and its tries."""
    estimate = mean_of([wins / tries for wins, tries in tasks])
    rate, error = min(estimate.value, 1.0), estimate.standard_error
    if error is None or estimate.low is None or estimate.high is None:
        return Estimate(rate)
    # As many independent tries as would give this error. It is from one a task to all of them.
    worth = rate * (1 - rate) / error**2 if error > 1e-9 else 0
    worth = min(max(worth, len(tasks)), sum(tries for _, tries in tasks))
    if error > 1e-9 and worth * min(rate, 1 - rate) >= ENOUGH_FOR_SYMMETRY:
        return Estimate(rate, max(estimate.low, 0), min(estimate.high, 1), error)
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
