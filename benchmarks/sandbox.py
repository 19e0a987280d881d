"""Judging a correct program on ten small tests should cost at most four starts of the interpreter."""

import subprocess
import sys
from functools import partial

from benchmarks.measure import compare
from rollbook.backend.sandbox.runner import Outcome, run_program, sandbox_problem
from rollbook.backend.sandbox.runtime import INTERPRETER

PROGRAM = "print(sum(map(int, input().split())))"
IMPORTS = "import heapq, sys\nfrom collections import deque\n"


def start_interpreter() -> None:
    """Outside the virtual environment, whose start-up hooks would flatter the ratio."""
    subprocess.run([INTERPRETER, "-I", "-c", "pass"], check=True)


def judge(source: str, tests: int) -> None:
    outcomes = run_program(source, [f"{n} 1 2\n" for n in range(tests)])
    assert outcomes == [Outcome("ok", f"{n + 3}\n") for n in range(tests)]


if __name__ == "__main__":
    if problem := sandbox_problem():
        sys.exit(problem)
    compare(
        {
            "bare interpreter start": start_interpreter,
            "one test": partial(judge, PROGRAM, 1),
            "ten tests": partial(judge, PROGRAM, 10),
            "ten tests, with imports": partial(judge, IMPORTS + PROGRAM, 10),
        },
        rounds=50,
    )
