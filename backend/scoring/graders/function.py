"""The grader `python:module:function`."""

import inspect
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any, cast

from rollbook.backend.core.registry import load_object
from rollbook.backend.scoring.graders.base import Attempt, Grade, Grader, GraderError
from rollbook.backend.scoring.graders.reading import marked_or_whole
from rollbook.backend.tools.awaiting import awaited
from rollbook.db.errors import RollbookError, describe

_KEYWORDS = ("task", "messages", "state")


def load_function(scorer: str) -> Any:
    """Imports what `python:module:function` names."""
    path = scorer.removeprefix("python:")
    if ":" not in path:
        raise RollbookError("Name a grader of your own as python:module:function.")
    try:
        return load_object(path)
    except SystemExit as error:
        raise RollbookError(f"Cannot load '{path}' ({describe(error)}). Its import must not exit.") from None


def as_grader(found: Any, name: str) -> Grader:
    """A class or object with `grade` is used as it is. Any other callable is a function of the answer."""
    if inspect.isclass(found) and hasattr(found, "grade"):
        try:
            found = found()
        except RollbookError:
            raise
        except Exception as error:
            raise RollbookError(
                f"Cannot make the grader '{name}' ({describe(error)}). It is called with no arguments."
            ) from error
    if hasattr(found, "grade"):
        return cast(Grader, found)
    if inspect.isclass(found) or not callable(found):
        raise RollbookError(f"'{name}' is no grader. Name a function, or a class with the method grade.")
    return FunctionGrader(found, name)


class FunctionGrader:
    """Passes the answer and the reference as far as it takes them, and `task`, `messages` and `state` by name."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = function, name
        try:
            signature = inspect.signature(function)
            self._keywords = [keyword for keyword in _KEYWORDS if keyword in signature.parameters]
            self._positional = _positional_count(signature)
            if "reference" in list(signature.parameters)[self._positional :]:
                self._keywords.append("reference")
            signature.bind(*[None] * self._positional, **dict.fromkeys(self._keywords))
        except (TypeError, ValueError) as error:
            raise RollbookError(
                f"Cannot call '{name}' ({error}). It may take (answer, reference), and task, messages and state by name."
            ) from None

    def grade(self, attempt: Attempt) -> Grade:
        arguments = (attempt.answer, attempt.reference)[: self._positional]
        named = {name: getattr(attempt, name) for name in self._keywords}
        result = awaited(self._function(*arguments, **named))
        if isinstance(result, Grade):
            return result
        if getattr(result, "shape", None) == ():
            result = result.item()  # NumPy's booleans are no numbers to Python.
        if not isinstance(result, Real | Decimal):
            raise GraderError(
                f"'{self._name}' returned {type(result).__name__}. Return True, False, a number or a Grade."
            )
        return Grade(float(result), marked_or_whole(attempt.answer) or None)


def _positional_count(signature: inspect.Signature) -> int:
    count = 0
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            return 2
        if parameter.name in _KEYWORDS or parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            break
        count += 1
    return min(count, 2)
