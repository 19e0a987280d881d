"""A user's grader inside the child process that runs it. `isolated` is the other side."""

import inspect
import sys
from types import CodeType
from typing import Any

from rollbook.backend.core.policy import CannotPlay, Metered
from rollbook.backend.scoring.graders.base import Attempt, Demonstrable, GraderError
from rollbook.backend.scoring.graders.function import as_grader, load_function
from rollbook.backend.tools.awaiting import awaited
from rollbook.backend.tools.python_values import error_text
from rollbook.db.records import Json
from rollbook.db.records.calls import seems_to_read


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
        """`method` is "right_answer", "grade", or "grade_apart" outside the world that the attempt was played in."""
        try:
            if method == "right_answer":
                return {"result": _text(awaited(self._grader.right_answer(attempt)))}
            grade = awaited(self._grader.grade(attempt))
            # Only now, since the grader may import the tools as it runs.
            if method == "grade_apart":
                _refuse_tools_variables(self.found, attempt)
            return {"result": _fields_of(grade)}
        except BaseException as error:
            return {"error": error_text(error), "stops_the_run": isinstance(error, CannotPlay)}


def _refuse_tools_variables(grader: Any, attempt: Attempt) -> None:
    """Outside its attempt's world they are as at the import, and would make every attempt look idle."""
    writers = {call.tool for call in attempt.calls if not seems_to_read(call.tool)}
    code = getattr(inspect.unwrap(getattr(grader, "grade", grader)), "__code__", None)
    if not writers or code is None:
        return
    for module in list(sys.modules.values()):
        defined = getattr(module, "__dict__", {})
        if not all(inspect.isroutine(defined.get(name)) for name in writers):
            continue
        for name in _names_in(code) & defined.keys():
            if (
                isinstance(defined[name], dict | list | set)
                or name == "state"
                or _is_an_object(defined[name])
            ):
                raise GraderError(
                    f"The grader reads '{name}' of the tools, which holds an attempt's changes only during its "
                    "run. Give the tools a state(), and the grader a parameter `state`, or use `rollbook verify`."
                )


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def _is_an_object(value: Any) -> bool:
    """Returns whether it is an instance that may change, such as a connection."""
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    return not is_code and type(value).__module__ not in ("builtins", "re")


def _fields_of(grade: Any) -> Json:
    return {
        "value": float(grade.value),
        "extracted": _text(grade.extracted),
        "explanation": str(grade.explanation or ""),
        "doubt": str(grade.doubt or ""),
    }


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
