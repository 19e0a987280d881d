"""Turns a grader's verdict, or its failure, into a score that can be stored."""

import math

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.scoring.graders.base import Attempt, Grader, GraderError
from rollbook.db.errors import describe
from rollbook.db.jsontext import scrub
from rollbook.db.records import Score

MAX_EXTRACTED = 2000
MAX_EXPLANATION = 2000


def score(grader: Grader, scorer: str, attempt: Attempt) -> Score:
    """A failure gives a score with no value. Faults that would hit every attempt are raised."""
    try:
        grade = grader.grade(attempt)
        if not math.isfinite(grade.value):
            raise GraderError(f"The grader gave {grade.value}, but a score must be a finite number.")
        return Score(
            value=float(grade.value),
            scorer=scorer,
            explanation=_clip(grade.explanation or "", MAX_EXPLANATION),
            extracted=None if grade.extracted is None else _clip(grade.extracted, MAX_EXTRACTED),
        )
    except CannotPlay:
        raise
    except (Exception, SystemExit) as error:  # A user's grader may call sys.exit().
        return Score(value=None, scorer=scorer, explanation=_clip(describe(error), MAX_EXPLANATION))


def _clip(value: object, most: int) -> str:
    text = scrub(str(value))
    return text if len(text) <= most else text[: most - 1] + "…"
