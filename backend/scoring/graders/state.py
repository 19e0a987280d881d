"""The grader `state`."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from rollbook.backend.scoring.graders.base import Attempt, Grade, GraderError
from rollbook.backend.scoring.graders.expectation import EXPECTED_STATE, expectation_of, with_words_checked
from rollbook.db.jsontext import as_text, canonical
from rollbook.db.records.states import Path, Places, leaves_of, value_at

DIFFERENCES_SHOWN = 5


class _Difference(NamedTuple):
    path: Path
    wanted: Any
    found: Any
    is_unasked: bool

    def __str__(self) -> str:
        place = ".".join(self.path) or "The state"
        should = "should have stayed" if self.is_unasked else "should be"
        return f"{place} is {_shown(self.found)}, and {should} {_shown(self.wanted)}."


class StateGrader:
    """The tools' state must be as the task expects, and what it does not name must be as it was."""

    judges_deeds = True

    def grade(self, attempt: Attempt) -> Grade:
        expected = expectation_of(attempt.task, attempt.reference)
        if attempt.state is None:
            raise GraderError(
                "The tools tell no state. Give their module a function state(), or use the grader calls."
            )
        if expected.state is None:
            raise GraderError(f"The task expects no state. Give it one in a column {EXPECTED_STATE}.")
        if isinstance(attempt.state, dict) and not isinstance(expected.state, dict):
            raise GraderError(
                f"The state is an object, and the expected one is not: {_shown(expected.state)}"
            )
        differences = list(_differences(expected.state, attempt))
        if not differences:
            return with_words_checked(Grade(1, explanation="The state is as expected."), expected, attempt)
        said = [str(each) for each in differences[:DIFFERENCES_SHOWN]]
        if len(differences) > len(said):
            said.append(f"And {len(differences) - len(said):,} more.")
        is_close = all(_loose(each.wanted) == _loose(each.found) for each in differences)
        doubt = "It differs only in the order of a list, or in white space." if is_close else ""
        return Grade(0, explanation=" ".join(said), doubt=doubt)


def _differences(patch: Any, attempt: Attempt) -> Iterator[_Difference]:
    named = dict(leaves_of(patch))
    for path, wanted in named.items():
        found = value_at(attempt.state, path)
        if not is_same(wanted, found):
            yield _Difference(path, wanted, found, is_unasked=False)
    places = Places(named)
    for change in attempt.changes:
        path = tuple(change.path)
        if path not in places and not is_same(change.before, change.after):
            yield _Difference(path, change.before, change.after, is_unasked=True)


def is_same(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(is_same(wanted.get(key), found.get(key)) for key in wanted | found)
    if isinstance(wanted, list) and isinstance(found, list):
        return len(wanted) == len(found) and all(map(is_same, wanted, found))
    if isinstance(wanted, bool) or isinstance(found, bool):
        return wanted is found
    if isinstance(found, float) and isinstance(wanted, int | float):
        # Sums of money in another order differ in their last digits.
        return math.isclose(wanted, found, rel_tol=1e-12, abs_tol=1e-12)
    return bool(wanted == found)


def _loose(value: Any) -> Any:
    if isinstance(value, list):
        return sorted(as_text(_loose(item)) for item in value)
    return " ".join(value.split()) if isinstance(value, str) else canonical(value).decode()


def _shown(value: Any) -> str:
    text = "absent" if value is None else as_text(value)
    return text if len(text) <= 160 else f"{text[:159]}…"
