"""A user's grader inside the child process that runs it. `isolated` is the other side."""

from typing import Any

from rollbook.backend.core.policy import CannotPlay, Metered
from rollbook.backend.scoring.graders.base import Attempt, Demonstrable
from rollbook.backend.scoring.graders.function import as_grader, load_function
from rollbook.backend.tools.awaiting import awaited
from rollbook.backend.tools.python_values import error_text
from rollbook.db.records import Json


class ServedGrader:
    def __init__(self, scorer: str) -> None:
        self.found = load_function(scorer)
        self._grader: Any = as_grader(self.found, scorer)
        self.traits = {
            "is_paid": isinstance(self._grader, Metered),
            "is_demonstrable": isinstance(self._grader, Demonstrable),
            "judges_deeds": bool(getattr(self._grader, "judges_deeds", False)),
        }

    def answer(self, method: str, attempt: Attempt) -> Json:
        try:
            result = awaited(getattr(self._grader, method)(attempt))
            return {"result": _fields_of(result) if method == "grade" else _text(result)}
        except BaseException as error:
            return {"error": error_text(error), "stops_the_run": isinstance(error, CannotPlay)}


def _fields_of(grade: Any) -> Json:
    return {
        "value": float(grade.value),
        "extracted": _text(grade.extracted),
        "explanation": str(grade.explanation or ""),
        "doubt": str(grade.doubt or ""),
    }


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
