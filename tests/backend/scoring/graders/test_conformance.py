"""What every grader of answers must do."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from rollbook.backend.sandbox.runner import sandbox_problem
from rollbook.backend.scoring.graders.base import Attempt, Demonstrable, GraderError
from rollbook.backend.scoring.graders.registry import GRADERS, make_grader
from support.tools import lacking

EXAMPLES = {
    "exact": ("Paris", "Lyon"),
    "contains": ("Paris", "Lyon"),
    "number": ("9 * 2 = 18\n#### 18", "19"),
    "choice": ("B", "C"),
    "yes-no": ("Yes", "No"),
    "auto": ("18", "19"),
    "json": ({"a": [1, None]}, '{"a": [1]}'),
    "math": (r"\frac{\sqrt{2}}{2}", r"\sqrt{2}"),
    "tests": (["assert f() == 1"], "def f(): return 2"),
}


@pytest.fixture(params=[name for name in GRADERS.built_in if name not in ("state", "calls")])
def name(request):
    if request.param == "math":
        pytest.importorskip("math_verify")
    if request.param == "tests" and (problem := sandbox_problem()):
        lacking(problem)
    return request.param


def right_attempt(name):
    grader, attempt = make_grader(name), Attempt("", EXAMPLES[name][0], {"code": "def f(): return 1"})
    answer = grader.right_answer(attempt) if isinstance(grader, Demonstrable) else attempt.reference
    return replace(attempt, answer=answer)


def test_the_reference_passes_and_shows_what_was_judged(name):
    grade = make_grader(name).grade(right_attempt(name))
    assert grade.value == 1 and grade.extracted


def test_a_wrong_answer_fails_with_a_reason(name):
    grade = make_grader(name).grade(replace(right_attempt(name), answer=EXAMPLES[name][1]))
    assert grade.value == 0 and grade.extracted and grade.explanation


@pytest.mark.parametrize("reply", ["", " \n", "I do not know.", "\\boxed{}", "Answer:", "\ud800\0"])
def test_a_reply_with_no_answer_fails(name, reply):
    assert make_grader(name).grade(replace(right_attempt(name), answer=reply)).value == 0


@pytest.mark.parametrize("reference", [None, "", " ", float("nan")])
def test_a_missing_reference_is_an_error(name, reference):
    with pytest.raises(GraderError, match="no reference"):
        make_grader(name).grade(Attempt("1", reference))


def test_one_grader_serves_several_threads(name):
    grader, right = make_grader(name), right_attempt(name)
    with ThreadPoolExecutor(4) as pool:
        grades = pool.map(grader.grade, [right, replace(right, answer=EXAMPLES[name][1])] * 4)
    assert [grade.value for grade in grades] == [1, 0] * 4


@pytest.mark.parametrize("start", ["", "<answer>"])
def test_a_long_repetitive_reply_is_graded(name, start):
    """benchmarks/graders.py shows that the time is linear."""
    grader = make_grader(name)
    if not getattr(grader, "slow", False):
        for piece in [
            "9",
            "1,",
            " ",
            "\n",
            "*",
            "[",
            '{"',
            "#",
            "answer: ",
            "(1 ",
            "**1** ",
            "A ",
            "\\boxed{",
        ]:
            reply = f"{start}1{piece * 5000}2</answer>"
            assert grader.grade(replace(right_attempt(name), answer=reply)).value == 0
