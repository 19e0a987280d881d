"""Making graders, a user's own among them, and scoring with them."""

import sys

import pytest

from rollbook.backend.scoring.graders.base import Attempt
from rollbook.backend.scoring.graders.registry import make_grader, score_name
from rollbook.backend.scoring.graders.suggestion import suggest_grader
from rollbook.backend.scoring.grading import MAX_EXPLANATION, NamedGrader
from rollbook.db.errors import RollbookError

OWN = """
import numpy
from rollbook.backend.scoring.graders.base import Grade

def one(reply): return len(reply)
def two(reply, gold): return reply == gold
def named(answer, task, *, reference, messages): return task["n"] + len(messages) + len(reference)
def array(answer): return numpy.bool_(True)
def graded(answer): return Grade(0.5, "x", "y" * 99999)
class Own:
    def grade(self, attempt): return Grade(3)
instance = Own()

def nothing(answer): pass
def infinite(answer): return float("inf")
def broken(answer): return 1 / 0
def leaves(answer): raise SystemExit(2)
def three(answer, reference, other): return 1
async def later(answer): return 1
"""


@pytest.fixture(autouse=True)
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_graders.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_graders", None)


def scored(function):
    name = f"python:own_graders:{function}"
    return NamedGrader(name, name, make_grader(name)).score(Attempt("ab", "ab", {"n": 5}))


@pytest.mark.parametrize(
    ("function", "value"),
    [
        ("one", 2),
        ("later", 1),
        ("two", 1),
        ("named", 7),
        ("array", 1),
        ("graded", 0.5),
        ("Own", 3),
        ("instance", 3),
    ],
)
def test_a_function_is_given_what_it_asks_for(function, value):
    result = scored(function)
    assert result.value == value and len(result.explanation) <= MAX_EXPLANATION


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("nothing", "NoneType"),
        ("infinite", "finite"),
        ("broken", "ZeroDivisionError"),
        ("leaves", "SystemExit"),
    ],
)
def test_a_failure_is_no_zero(function, cause):
    result = scored(function)
    assert result.value is None and cause in result.explanation


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("numbr", "Did you mean 'number'"),
        ("llm:judge", "needs an endpoint"),
        ("python:own_graders", "python:module:function"),
        ("python:own_graders:absent", "Cannot load"),
        ("python:own_graders:numpy", "is no grader"),
        ("python:own_graders:three", "Cannot call"),
    ],
)
def test_a_grader_that_cannot_work_is_refused_at_once(name, message):
    with pytest.raises(RollbookError, match=message):
        make_grader(name)


def test_scores_have_short_names():
    assert [*map(score_name, ["number", "llm:a/b:c", "python:my.checks:valid"])] == ["number", "llm", "valid"]


@pytest.mark.parametrize(
    ("references", "name"),
    [
        (["A", "c"], "choice"),
        ([["assert f() == 1"], '[{"input": "", "output": "1"}]'], "tests"),
        ([18, "$1,200.50", "9 * 2\n#### 18", None], "number"),
        (["18", "So it is $\\boxed{2\\sqrt{3}}$."], "math"),
        (["18", "3,5"], "number"),
        (["18", "19", "20", "Paris", "n/a", "n/a", "n/a"], "number"),
        (["Yes", "no", True, "False."], "yes-no"),
        (["Apollo 11", True, ["Paris", "Lyon"]], "contains"),
        (["Paris", "Lyon", "1969", "2001-09-11"], "contains"),
        (["A", "B", "18", "19", "Yes"], "auto"),
        (["9 (apples)", "4 (boxes)"], "number"),
        (["2, 5", "x^2+1", "3"], "math"),
        ([{"a": 1}, '{"b": 2}'], "json"),
        (["A long explanation, which no two writers would put in the same words."], None),
        ([None, ""], None),
        ([], None),
    ],
)
def test_a_grader_is_suggested_from_the_references(references, name):
    assert suggest_grader([Attempt("", reference) for reference in references]) == name
