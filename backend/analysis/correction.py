"""A judge's mean, corrected for its errors by people's answers on a random sample.

This is prediction-powered inference with power tuning (Angelopoulos, Duchi and Zrnic, 2023).
"""

import math
from collections.abc import Sequence
from statistics import covariance, fmean
from typing import NamedTuple

from rollbook.backend.analysis.intervals import ENOUGH_FOR_SYMMETRY, Estimate, wilson
from rollbook.db.statistics.estimator import student_t95

SMALLEST_SAMPLE = 10


class Stratum(NamedTuple):
    """The answers about episodes that all had the same chance of being drawn."""

    people: Sequence[float]
    judge: Sequence[float]
    """The judge's answers on the same episodes as people's, in the same order."""
    rest: Sequence[float]
    """The judge's answers on the others."""

    @property
    def size(self) -> int:
        return len(self.people) + len(self.rest)


def is_sufficient(checked: int, others: int) -> bool:
    """Whether people have answered enough of a stratum for a figure: `SMALLEST_SAMPLE`, or else all of it."""
    return checked >= SMALLEST_SAMPLE or (checked > 0 and others == 0)


def _variance(values: Sequence[float]) -> float:
    """`statistics.variance` is exact, and a hundred times as slow."""
    return math.dist(values, [fmean(values)] * len(values)) ** 2 / (len(values) - 1)


def corrected_mean(people: Sequence[float], judge: Sequence[float], rest: Sequence[float]) -> Estimate:
    """`people` and `judge` are the answers on the sample, in one order. `rest` are the judge's on the others."""
    weight = 0.0
    if len(rest) > 1 and (spread := _variance([*judge, *rest])) > 1e-18:
        # A judge that says nothing about people's answers gets no weight.
        weight = covariance(people, judge) / (spread * (1 + len(people) / len(rest)))
        weight = min(max(weight, 0.0), 1.0)
    errors = [truth - weight * guess for truth, guess in zip(people, judge, strict=True)]
    mean, squared_error = fmean(errors), _variance(errors) / len(errors)
    if weight:
        mean += weight * fmean(rest)
        squared_error += weight**2 * _variance(rest) / len(rest)
    error = math.sqrt(squared_error)
    margin = student_t95(len(people) - 2) * error
    return Estimate(mean, mean - margin, mean + margin, error)


def stratified_mean(strata: Sequence[Stratum]) -> Estimate:
    """The mean over strata that are each sufficient, and have `SMALLEST_SAMPLE` answers between them."""
    mean, error, degrees = _combine(strata, _estimates(strata))
    margin = student_t95(degrees) * error
    return Estimate(mean, mean - margin, mean + margin, error)


def stratified_rate(strata: Sequence[Stratum]) -> Estimate:
    """The same for answers that are 0 or 1."""
    estimates = _estimates(strata)
    # A judge that was never seen to err may still do so, about once in every sample of this size.
    cautious = [
        (mean, max(error, 1 / len(stratum.people)) if stratum.rest else error)
        for stratum, (mean, error) in zip(strata, estimates, strict=True)
    ]
    mean, error, _ = _combine(strata, estimates)
    _, cautious_error, degrees = _combine(strata, cautious)
    rate, quantile = min(max(mean, 0.0), 1.0), student_t95(degrees)
    # As many plain answers as would tell as much.
    answers = sum(each.size for each in strata) ** 2 / sum(each.size**2 / len(each.people) for each in strata)
    worth = max(answers, rate * (1 - rate) / cautious_error**2 if cautious_error else 0)
    if worth * min(rate, 1 - rate) >= ENOUGH_FOR_SYMMETRY:
        margin = quantile * cautious_error
        return Estimate(rate, max(rate - margin, 0), min(rate + margin, 1), error)
    return Estimate(rate, *wilson(rate, worth, quantile), error)


def _estimates(strata: Sequence[Stratum]) -> list[tuple[float, float]]:
    """Each stratum's mean and standard error. One that is too small for its own spread takes that of all."""
    spread = _variance([answer for stratum in strata for answer in stratum.people])
    estimates = []
    for stratum in strata:
        if len(stratum.people) < SMALLEST_SAMPLE:
            estimates.append((fmean(stratum.people), math.sqrt(spread / len(stratum.people))))
        else:
            estimate = corrected_mean(*stratum)
            estimates.append((estimate.value, estimate.standard_error or 0.0))
    return estimates


def _combine(strata: Sequence[Stratum], estimates: Sequence[tuple[float, float]]) -> tuple[float, float, int]:
    """The mean weighted by size, its standard error, and Satterthwaite's degrees of freedom."""
    total = sum(stratum.size for stratum in strata)
    shares = [stratum.size / total for stratum in strata]
    mean = sum(share * mean for share, (mean, _) in zip(shares, estimates, strict=True))
    errors = [share * error for share, (_, error) in zip(shares, estimates, strict=True)]
    error = math.hypot(*errors)
    if not 0 < error < math.inf:
        return mean, error, sum(len(stratum.people) for stratum in strata) - 2
    unsteadiness = sum(
        (its / error) ** 4 / (max(len(stratum.people), SMALLEST_SAMPLE) - 2)
        for its, stratum in zip(errors, strata, strict=True)
    )
    return mean, error, round(1 / unsteadiness)
