"""The grader `calls`."""

from rollbook.backend.scoring.graders.base import Attempt, Grade, GraderError
from rollbook.backend.scoring.graders.expectation import (
    CALL_COLUMNS,
    compared,
    expectation_of,
    with_words_checked,
)
from rollbook.db.jsontext import as_text
from rollbook.db.records.calls import Call, seems_to_read
from rollbook.db.records.findings import match_calls

CALLS_SHOWN = 3


class CallsGrader:
    """Each expected call must have been made, in any order, and must not have failed. Further lookups are free."""

    judges_deeds = True

    def grade(self, attempt: Attempt) -> Grade:
        expected = expectation_of(attempt.task, attempt.reference)
        if expected.actions is None:
            raise GraderError(f"The task expects no calls. List them in a column {CALL_COLUMNS[0]}.")
        wanted = [(action["name"], action["arguments"]) for action in compared(expected.actions)]
        # A task may expect a lookup that finds nothing, as when its user first gives a wrong id.
        calls = [call._replace(failed=False) if seems_to_read(call.tool) else call for call in attempt.calls]
        matches = match_calls(wanted, calls)
        missed = [call for call, match in zip(wanted, matches, strict=True) if match is None]
        if missed:
            failed = [call._replace(failed=False) for call in calls if call.failed]
            doubt = "It made that call, and the tool refused it." if all(match_calls(missed, failed)) else ""
            return Grade(0, explanation=f"Not made as expected: {_listed(missed)}.", doubt=doubt)
        matched = set(map(id, matches))
        further = [call for call in calls if id(call) not in matched and _may_have_written(call)]
        # To refund every order would otherwise pass a task that asks for one.
        asked_for = {name for name, _ in wanted}
        too_many = [(call.tool, call.arguments) for call in further if call.tool in asked_for or not wanted]
        if too_many:
            return Grade(0, explanation=f"Made, and not expected: {_listed(too_many)}.")
        others = ", ".join(dict.fromkeys(call.tool for call in further))
        doubt = others and f"It also called {others}, which may have changed something."
        grade = Grade(1, explanation="The calls are as expected.", doubt=doubt)
        return with_words_checked(grade, expected, attempt)


def _may_have_written(call: Call) -> bool:
    return not call.failed and not seems_to_read(call.tool)


def _listed(calls: list[tuple[str, object]]) -> str:
    shown = "; ".join(f"{name} {as_text(arguments)[:300]}" for name, arguments in calls[:CALLS_SHOWN])
    return shown + (f"; and {len(calls) - CALLS_SHOWN:,} more" if len(calls) > CALLS_SHOWN else "")
