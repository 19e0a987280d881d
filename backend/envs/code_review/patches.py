"""Judges a patch by hidden tests. The sandbox gives values, and they are compared out here."""

import ast
import difflib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from rollbook.backend.envs.code_review.variant import HiddenTest, Variant
from rollbook.backend.sandbox.outcome import Outcome
from rollbook.backend.sandbox.runner import run_program

_GONE = "gone: "
_HARNESS = Path(__file__).with_name("harness.py").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Patch:
    diff: str
    fixed: frozenset[int] = frozenset()
    """The indices of the faults that it fixes."""
    problem: str = ""


def judge_patch(variant: Variant, code: str) -> Patch:
    diff = _diff(variant.code, code)
    if not (tidy := _without_comments(code)):
        return Patch(diff, problem="It is not a Python file.")
    failed = {test.fault for test in failing_tests(variant, code, tidy)}
    if None in failed:
        return Patch(diff, problem="It breaks behaviour that was right.")
    return Patch(diff, frozenset(range(len(variant.faults))) - failed)


def failing_tests(variant: Variant, code: str, tidy: str) -> list[HiddenTest]:
    static = [test for test in variant.tests if test.text.startswith(_GONE)]
    running = [test for test in variant.tests if test not in static]
    outcomes = run_program(
        _program(code),
        [test.text.rpartition(" => ")[0] for test in running],
        shipped=(_program(variant.code), _program(variant.fixed_code)),
    )
    left = [test for test in static if re.search(test.text.removeprefix(_GONE), tidy)]
    return left + [
        test for test, outcome in zip(running, outcomes, strict=True) if not _passes(test, outcome)
    ]


def _passes(test: HiddenTest, outcome: Outcome) -> bool:
    expected = ast.literal_eval(test.text.rpartition(" => ")[2])
    try:
        return outcome.status == "ok" and bool(json.loads(outcome.stdout) == expected)
    except (ValueError, RecursionError):
        return False


def _without_comments(code: str) -> str:
    """Empty for anything that does not parse."""
    try:
        return ast.unparse(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ""


def _diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm="")
    return "\n".join(list(lines)[2:])


def _program(code: str) -> str:
    return f"{_HARNESS}\nmain({code!a})\n"
