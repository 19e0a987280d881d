"""Finds the answer in a conversation, whose last reply is often only a farewell."""

import re
from dataclasses import replace

from rollbook.backend.core.final_answer import last_mark
from rollbook.backend.scoring.graders.base import Attempt, Grade, Grader

_TAKES_BACK = re.compile(
    r"\b(?:sorry|apolog\w+|actually|correction|mistake\w*|wrong|incorrect|I meant|instead|you(?:'re| are) right)\b",
    re.IGNORECASE,
)


def grade_replies(grader: Grader, attempt: Attempt) -> Grade:
    """The latest right reply counts, unless a later one takes it back or states another answer as such."""
    later: list[tuple[str, Grade]] = []
    for reply in [attempt.answer, *reversed(attempt.earlier_replies)]:
        grade = grader.grade(replace(attempt, answer=reply, earlier_replies=()))
        if grade.value >= 1:
            return _beside_later(grade, later)
        if grade.extracted is not None:
            later.append((reply, grade))
    if later:
        return next((grade for reply, grade in later if _commits(reply)), later[0][1])
    return grade


def _beside_later(right: Grade, later: list[tuple[str, Grade]]) -> Grade:
    for reply, grade in later:
        if _commits(reply):
            return replace(grade, doubt="An earlier reply was right, and this one seems to take it back.")
    # A grader of texts takes any sentence for an answer, so only a bare one is a rival.
    rivals = [grade.extracted for _, grade in later if len((grade.extracted or "").split()) == 1]
    if rivals and not right.doubt:
        return replace(right, doubt=f"A later reply may give another answer: {rivals[0]}")
    return right


def _commits(reply: str) -> bool:
    return bool(last_mark(reply) or _TAKES_BACK.search(reply))
