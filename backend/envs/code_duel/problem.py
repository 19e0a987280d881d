"""What a problem is made of, and the tests that it gives for a seed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Literal

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_duel.inputs import Reader

DIFFICULTIES = (1, 2, 3)
PUBLIC_TESTS = 2
HIDDEN_TESTS = 8
_PUBLIC_SIZE = 6

Origin = Literal["public", "hidden", "setter"]


@dataclass(frozen=True, slots=True)
class Case:
    origin: Origin
    input: str
    expected: str


def same_words(given: str, expected: str, actual: str) -> bool:
    return actual.split() == expected.split()


@dataclass(frozen=True)
class Problem:
    title: str
    statement: str
    """`{limit}` stands for the largest size at the difficulty."""
    limits: tuple[int, int, int]
    """The largest size at each difficulty. The brute force copes with the first two, and not the third."""
    generate: Callable[[Chance, int], str]
    """Makes an input of a size, which is at least 4."""
    read: Callable[[Reader, int], None]
    """The validator: reads a whole input, given the largest size."""
    reference: str
    brute_force: str
    wrong: str
    sharp_tests: tuple[str, ...]
    """Inputs, valid at every difficulty, that `wrong` gets wrong."""
    accepts: Callable[[str, str, str], bool] = same_words
    """The checker: takes the input, the reference's output and a program's output."""

    def statement_at(self, difficulty: int) -> str:
        return self.statement.format(limit=f"{self.limits[difficulty - 1]:,}")

    def validate(self, text: str, difficulty: int) -> None:
        reader = Reader(text)
        self.read(reader, self.limits[difficulty - 1])
        reader.end()

    def case(self, origin: Origin, text: str) -> Case:
        return Case(origin, text, run_shipped(self.reference, text))

    def cases(self, chance: Chance, difficulty: int) -> list[Case]:
        """The public tests, then the hidden ones. Only the last is of full size, which keeps duels cheap."""
        modest = self.limits[min(difficulty, 2) - 1]
        sizes = [*chance.many(HIDDEN_TESTS - 1, modest // 2, modest), self.limits[difficulty - 1]]
        public = [self.case("public", self.generate(chance, _PUBLIC_SIZE)) for _ in range(PUBLIC_TESTS)]
        return public + [self.case("hidden", self.generate(chance, size)) for size in sizes]


def run_shipped(source: str, text: str) -> str:
    """Run one of a problem's own programs in this process. Never pass it submitted code.

    They read with `input` and write with `print`, so no stream is swapped and threads cannot collide.
    """
    printed: list[str] = []
    names = {
        "input": iter(text.splitlines()).__next__,
        "print": lambda *values: printed.append(" ".join(map(str, values)) + "\n"),
    }
    exec(_compiled(source), names)
    return "".join(printed)


@cache
def _compiled(source: str) -> CodeType:
    return compile(source, "<shipped program>", "exec")
