"""Draws made from `random()` alone, the one method whose sequence Python promises to keep."""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Chance:
    def __init__(self, key: str) -> None:
        self._next = random.Random(key).random

    def happens(self, probability: float) -> bool:
        return self._next() < probability

    def between(self, low: int, high: int) -> int:
        """Both ends are included."""
        return low + int(self._next() * (high - low + 1))

    def many(self, count: int, low: int, high: int) -> list[int]:
        draw, span = self._next, high - low + 1
        return [low + int(draw() * span) for _ in range(count)]

    def pick(self, items: Sequence[T]) -> T:
        return items[self.between(0, len(items) - 1)]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._next())
