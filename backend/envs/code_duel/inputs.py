"""Making and reading test inputs."""

import re
from collections.abc import Iterable

BILLION = 10**9
# Stricter than `int`, which takes "1_0" and "+1": a setter must not win by tripping a solver's parser.
_INTEGER = "(?:0|-?[1-9][0-9]{0,17})"
_INTEGERS = re.compile(f"{_INTEGER}(?: {_INTEGER})*")


class BadInput(ValueError):
    """An input breaks the problem's statement."""


def as_lines(*rows: Iterable[int]) -> str:
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def tidy(text: str) -> str:
    """The text with single spaces, no blank lines around it, and a final newline."""
    return "".join(" ".join(line.split()) + "\n" for line in text.strip().split("\n"))


class Reader:
    """Reads a tidy input line by line, and raises `BadInput` at the first thing out of place."""

    def __init__(self, text: str) -> None:
        self._lines = text.removesuffix("\n").split("\n")
        self._read = 0

    def require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise BadInput(f"line {self._read}: {rule}")

    def fields(self, **bounds: tuple[int, int]) -> list[int]:
        """A line of named integers, each within its own bounds."""
        values = self._integers(len(bounds))
        for value, (name, (low, high)) in zip(values, bounds.items(), strict=True):
            if not low <= value <= high:
                raise BadInput(f"line {self._read}: {name} must be from {low} to {high}, not {value}")
        return values

    def row(self, count: int, low: int, high: int) -> list[int]:
        values = self._integers(count)
        self.require(low <= min(values) and max(values) <= high, f"each value must be from {low} to {high}")
        return values

    def word(self, alphabet: str, longest: int) -> str:
        line = self._next()
        self.require(1 <= len(line) <= longest, f"expected 1 to {longest} characters")
        self.require(set(line) <= set(alphabet), f"expected only characters from {alphabet}")
        return line

    def end(self) -> None:
        self.require(self._read == len(self._lines), "the input should end after this line")

    def _next(self) -> str:
        self._read += 1
        self.require(self._read <= len(self._lines), "the line is missing")
        return self._lines[self._read - 1]

    def _integers(self, count: int) -> list[int]:
        line = self._next()
        if line.count(" ") != count - 1 or not _INTEGERS.fullmatch(line):
            raise BadInput(f"line {self._read}: expected {count} plain integer{'s' * (count > 1)}")
        return list(map(int, line.split()))
