import subprocess
import sys

import psutil
import pytest

from rollbook.backend.scoring.graders import math_expression
from rollbook.backend.scoring.graders.base import Attempt
from rollbook.backend.scoring.graders.registry import make_grader
from rollbook.db.errors import RollbookError
from support.tools import wait_until

pytest.importorskip("math_verify")


@pytest.mark.parametrize(
    ("reply", "reference", "value"),
    [
        ("So it is $\\boxed{0.5}$.", "\\frac{1}{2}", 1),
        ("The answer is $\\frac{1}{\\sqrt{2}}$.", "Thus $\\boxed{\\frac{\\sqrt2}{2}}$.", 1),
        ("Final answer: (x+1)^2", "x^2+2x+1", 1),
        ("She makes 18 dollars.", "9*2\n#### 18", 1),
        ("\\boxed{(3, \\pi/2)}", "\\left( 3, \\frac{\\pi}{2} \\right)", 1),
        ("\\boxed{\\text{Evelyn}}", "\\text{Evelyn}", 1),
        ("\\boxed{90}", "90^\\circ", 1),
        ("\\boxed{-2, 1}", "1,-2", 1),
        ("\\boxed{2}", [1, 2], 1),
        ("\\boxed{2\\sqrt{3}}", "2", 0),
        ("\\boxed{2 xy + 3}", "3", 0),
        ("\\boxed{(1, 2]}", "(1, 2)", 0),
    ],
)
def test_equal_expressions_pass(reply, reference, value):
    assert make_grader("math").grade(Attempt(reply, reference)).value == value


def test_an_endless_answer_fails_and_the_next_is_graded(monkeypatch):
    grader = make_grader("math")
    with monkeypatch.context() as patch:
        patch.setattr(math_expression, "SECONDS", 1)
        grade = grader.grade(Attempt("\\boxed{9^{9^{9^9}}}", "1"))
    assert grade.value == 0 and "1 seconds" in grade.explanation
    assert grader.grade(Attempt("1", "1")).value == 1


def test_the_child_ends_with_a_killed_parent():
    code = (
        "from rollbook import Attempt; from rollbook.backend.scoring.graders.registry import make_grader\n"
        "print(make_grader('math').grade(Attempt('1', '1')).value, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        assert parent.stdout.readline().strip() == b"1"
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended)


def test_a_missing_extra_is_refused_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(RollbookError, match='-m pip install "math-verify'):
        make_grader("math")
