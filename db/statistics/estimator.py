"""The one estimator behind every mean: each task counts once, with the mean of its own tries.

The sums are exact. In floats, a huge return would swallow the small ones, and taking it out again would not
bring them back.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Context, Decimal

ONE = 2**1074
"""Every float is a whole number of these parts of one."""
ENOUGH_EQUAL_TASKS = 30
"""Fewer tasks with equal means are no proof that all are equal, so they get no interval."""
# A variance, and even a margin, can be too large for a float.
_DECIMALS = Context(prec=20)
_NO_SPREAD = Decimal("1e-12")


def exact(value: float) -> int:
    """Returns the value in parts of `ONE`."""
    numerator, denominator = value.as_integer_ratio()
    return numerator << (ONE.bit_length() - denominator.bit_length())


def student_t95(degrees: int) -> float:
    """The two-sided 95% point of Student's t: exact up to 4 degrees, then a series good to 0.2%."""
    if degrees <= 4:
        return (12.706, 4.303, 3.182, 2.776)[degrees - 1]
    return 1.96 + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3


@dataclass(frozen=True)
class Mean:
    """The number of tasks, with the exact sums of their means and of the squares of those."""

    tasks: int = 0
    total: int = 0
    squares: int = 0

    @classmethod
    def of(cls, tasks_by_mean: Mapping[float, int]) -> "Mean":
        tasks = total = squares = 0
        for mean, count in tasks_by_mean.items():
            parts = exact(mean)
            tasks += count
            total += count * parts
            squares += count * parts * parts
        return cls(tasks, total, squares)

    @classmethod
    def of_tries(cls, tasks: Iterable[tuple[int, int]]) -> "Mean":
        """Each task is the number of its returns and their exact sum. One with none is passed over."""
        means: Counter[float] = Counter()
        for (number, total), count in Counter(tasks).items():
            if number:
                means[total / (number * ONE)] += count
        return cls.of(means)

    def __add__(self, other: "Mean") -> "Mean":
        return Mean(self.tasks + other.tasks, self.total + other.total, self.squares + other.squares)

    def __sub__(self, other: "Mean") -> "Mean":
        return Mean(self.tasks - other.tasks, self.total - other.total, self.squares - other.squares)

    @property
    def value(self) -> float | None:
        return self.total / (self.tasks * ONE) if self.tasks else None

    @property
    def standard_error(self) -> float | None:
        return _as_float(self._standard_error())

    @property
    def margin(self) -> float | None:
        """Half of the 95% interval, by Student's t."""
        return _as_float(self._margin())

    def describe(self) -> str:
        if self.value is None:
            return "no return"
        margin = self._margin()
        spread = "" if margin is None else f" ± {_readable(margin)}"
        return _readable(self.value, sign="+") + spread

    def _standard_error(self) -> Decimal | None:
        if self.tasks < 2:
            return None
        spread = self.tasks * self.squares - self.total**2
        return _DECIMALS.sqrt(_DECIMALS.divide(spread, (self.tasks * ONE) ** 2 * (self.tasks - 1)))

    def _margin(self) -> Decimal | None:
        error = self._standard_error()
        if error is None or (error < _NO_SPREAD and self.tasks < ENOUGH_EQUAL_TASKS):
            return None
        return _DECIMALS.multiply(error, Decimal(student_t95(self.tasks - 1)))


def _as_float(number: Decimal | None) -> float | None:
    return None if number is None else min(float(number), sys.float_info.max)


def _readable(number: float | Decimal, sign: str = "") -> str:
    return format(number, f"{sign}.3f" if abs(float(number)) < 1e12 else f"{sign}.3e")
