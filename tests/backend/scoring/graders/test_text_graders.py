"""exact, contains, choice and json."""

import pytest

from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.registry import make_grader


@pytest.mark.parametrize(
    ("name", "reply", "reference", "value"),
    [
        ("exact", '  **"new   YORK".** ', "New York", 1),
        ("exact", "Let me think.\n**Final answer:** Paris.", "Paris", 1),
        ("exact", "The answer is **Paris**.", ["Lyon", "Paris"], 1),
        ("exact", "<answer>Paris</answer>", "It is on the Seine.\n#### Paris", 1),
        ("exact", "true", True, 1),
        ("exact", "False", False, 1),
        ("exact", "18", 18.0, 1),
        ("exact", "Paris or Lyon", "Paris", 0),
        ("exact", "5", ".5", 0),
        ("exact", "", "*", 0),
        ("contains", "It is in PARIS, France.", "Paris", 1),
        ("contains", "There are 4.", 4, 1),
        ("contains", "I use C++ daily", "c++", 1),
        ("contains", "首都是北京市", "北京", 1),
        ("contains", "A comparison", "Paris", 0),
        ("contains", "14, 4.5, 0.4, 4,000 and -4", 4, 0),
        (
            "json",
            'First {"a": 0}, then:\n```json\n{"b": [1.0], "a": true}\n```\nSee [1].',
            {"a": True, "b": [1]},
            1,
        ),
        ("json", 'It is {"a": "}"} I think', '{"a": "}"}', 1),
        ("json", "Answer: 3", 3, 1),
        ("json", "[]", [], 1),
        ("json", '{"a": 1}', {"a": True}, 0),
        ("json", '{"a": 1, "b": 2}', {"a": 1}, 0),
        ("json", "[2, 1]", [1, 2], 0),
        ("json", "1", [1, 2], 0),
        ("json", '{"broken" 1, "x": {"a": 1}}', {"a": 1}, 0),
    ],
)
def test_replies_are_scored(name, reply, reference, value):
    assert make_grader(name).grade(Attempt(reply, reference)).value == value


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("b", "B"),
        ("(B).", "B"),
        ("**B. New York**", "B"),
        ("A: York", "A"),
        ("A: B", "B"),
        ("\\boxed{\\text{B}}", "B"),
        ("A good guess is B.", "B"),
        ("A city, I think.", None),
        ("The answer is a city.", None),
        ("The answer is A because it is old.", "A"),
        ("The answer is B, not A.", "B"),
        ("A is wrong. C is incorrect. The correct option is B.", "B"),
        ("A) no\nB) yes\nC) no\n\nAnswer: B", "B"),
        ("A) no\nB) yes\nC) no\n\nSo I pick (B).", "B"),
        ("B\n\nOption A fails.", "B"),
        ("B) New York\n\nOption A fails.", "B"),
        ("It is New York.", "B"),
        ("Answer: vitamin C", "D"),
        ("D) Vitamin C", "D"),
        ("You need Vitamin C.", "D"),
        ("A or B", "A, B"),
        ("Answer: (A) or (B)", "A, B"),
        ("A) York\nB) New York", "A, B"),
        ("Either Rome or New York", "B, C"),
        ("E", None),
    ],
)
def test_the_chosen_option_is_read(reply, chosen):
    attempt = Attempt(reply, "B", {"choices": ["York", "New York", "Rome", "Vitamin C"]})
    grade = make_grader("choice").grade(attempt)
    assert (grade.extracted, grade.value) == (chosen, chosen == "B")


@pytest.mark.parametrize(
    ("name", "reference", "cause"),
    [("choice", "C", "A to B"), ("json", "{broken", "not JSON"), ("exact", {"a": 1}, "Grade with json")],
)
def test_an_unreadable_reference_is_an_error(name, reference, cause):
    with pytest.raises(GraderError, match=cause):
        make_grader(name).grade(Attempt("A", reference, {"choices": ["x", "y"]}))


def test_json_says_where_the_values_differ():
    assert (
        make_grader("json").grade(Attempt('{"a": [1, 3]}', {"a": [1, 2]})).explanation.startswith("$.a[1] is")
    )
