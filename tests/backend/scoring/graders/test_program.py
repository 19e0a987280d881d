import json

import pytest

from rollbook.backend.sandbox.runner import OPT_OUT, sandbox_problem
from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.registry import make_grader
from rollbook.db.errors import RollbookError
from support.tools import lacking

ASSERTS = ["assert double(0) == 0", "assert double(2) == 4", "assert double(3) == 6"]
DOUBLE = "def double(n):\n    return 2 * n"
CHECK = "META = {}\n\ndef check(candidate):\n    assert candidate(4) == 2\n    assert candidate(10) == 3\n"
HEAD = {"prompt": 'import math\n\ndef root(n):\n    """Rounded down."""\n', "entry_point": "root"}


@pytest.fixture
def grade():
    if problem := sandbox_problem():
        lacking(problem)
    return lambda *given: make_grader("tests").grade(Attempt(*given))


@pytest.mark.parametrize(
    "reference",
    [ASSERTS, json.dumps(ASSERTS), repr(ASSERTS), "\n".join(ASSERTS), f"def test_it():\n  {ASSERTS[1]}"],
)
def test_asserts_run_on_the_solution_and_not_its_example(grade, reference):
    reply = f"Here:\n```python\n{DOUBLE}\nif __name__ == '__main__': input()\n```\nUse:\n```python\ndouble(1)\n```"
    assert grade(reply, reference).value == 1
    assert grade("def double(n): return 1", reference).value == 0


def test_the_count_and_the_first_failure_are_explained(grade):
    result = grade("def double(n): return n * n", ASSERTS)
    assert result.value == 0
    assert result.explanation.startswith("2 of 3 passed. Test 3 failed with AssertionError")
    assert ASSERTS[2] in result.explanation


@pytest.mark.parametrize(
    "code", ["import sys; sys.exit(0)", "import os; os._exit(0)", "def double(n): raise SystemExit", "def ("]
)
def test_a_program_that_ends_early_fails(grade, code):
    assert grade(code, ASSERTS).explanation.startswith("0 of 3 passed")


def test_an_endless_program_fails(grade):
    assert "ran out of time" in grade("while True: pass", ASSERTS).explanation


def test_imports_and_setup_code_are_run(grade):
    task = {"test_imports": ["import math"], "test_setup_code": "four = double(2)"}
    assert grade(DOUBLE, ["assert math.isclose(four, 4)"], task).value == 1


@pytest.mark.parametrize(
    "reply",
    [
        "    r = math.isqrt(n)\n    return r\n",
        "r = math.isqrt(n)\n    return r",
        "r = math.isqrt(n)\nreturn r",
        "```py\ndef root(n):\n    return math.isqrt(n)\n```",
        "from __future__ import annotations\ndef root(n):\n    return int(n ** 0.5)",
    ],
)
def test_the_prompt_is_the_head_of_the_code(grade, reply):
    assert grade(reply, CHECK, HEAD).value == 1


def test_the_failing_line_of_a_check_is_shown(grade):
    assert grade("return n // 2", CHECK, HEAD).explanation.endswith("assert candidate(10) == 3")


@pytest.mark.parametrize(
    "reference",
    [
        [{"input": "1 2", "output": "3"}],
        {"inputs": ["1 2\n"], "outputs": ["3 \n"]},
        '[{"input": "1 2", "output": 3}]',
    ],
)
def test_output_is_compared(grade, reference):
    assert grade("print(sum(map(int, input().split())))", reference).value == 1
    assert "printed '4', not '3'" in grade("print(4)", reference).explanation


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("Paris", "no tests"),
        (["assert f(("], "not valid Python"),
        (CHECK, "entry_point"),
        ("def helper():\n    assert False", "never runs"),
        ({"inputs": [], "outputs": []}, "same length"),
    ],
)
def test_tests_that_cannot_run_are_an_error(grade, reference, cause):
    with pytest.raises(GraderError, match=cause):
        grade(DOUBLE, reference)


def test_a_missing_sandbox_is_refused_at_once(monkeypatch, tmp_path):
    monkeypatch.delenv(OPT_OUT, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RollbookError, match="bubblewrap"):
        make_grader("tests")
