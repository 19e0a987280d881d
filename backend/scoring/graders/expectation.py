"""What a task expects to be done: the calls to make, the state to leave, and what to tell the user."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from rollbook.backend.scoring.graders.base import Attempt, Grade, GraderError
from rollbook.backend.tools.mcp_folder import STAND_IN
from rollbook.db.jsontext import as_text, as_written, decode
from rollbook.db.records import Json

EXPECTED_STATE = "expected_state"
STATE_COLUMNS = (EXPECTED_STATE, "expected_final_state")
CALL_COLUMNS = ("expected_calls", "expected_tool_calls", "expected_actions")
CRITERIA = "evaluation_criteria"
"""Where tau2-bench keeps all of it."""
COLUMNS = (*STATE_COLUMNS, *CALL_COLUMNS, CRITERIA)
_WORKED_OUT = "expectation"
_NAMES = ("name", "tool_name", "tool")
_ARGUMENTS = ("arguments", "args", "kwargs", "parameters", "input")
_PARTS = {"state", "actions", "outputs", "assertions"}


class Expectation(NamedTuple):
    state: Any = None
    """The parts of the state that must be so. All others must stay as they were."""
    actions: list[Json] | None = None
    """Each has a `name` and `arguments`, and may have `compare_args`."""
    outputs: Sequence[str] = ()
    """Texts that the agent must say."""
    assertions: Sequence[str] = ()
    """What must hold besides, in words that only a model can judge."""

    def as_reference(self) -> Json | None:
        """Returns it as reviewers are shown it, and as `expectation_of` reads it back."""
        parts = {
            "state": self.state,
            "actions": None if self.actions is None else compared(self.actions),
            "outputs": list(self.outputs) or None,
            "assertions": list(self.assertions) or None,
        }
        return {name: part for name, part in parts.items() if part is not None} or None


def expectation_of(columns: Json, reference: Any = None) -> Expectation:
    """The columns come first, and the reference fills their gaps. Raises `GraderError` for what cannot be read."""
    if isinstance(columns.get(_WORKED_OUT), Expectation):
        return cast(Expectation, columns[_WORKED_OUT])
    own_names = {name.replace("_", ""): name for name in COLUMNS}
    named = {own_names.get(re.sub(r"[\s_-]", "", name)): value for name, value in columns.items()}
    found = _in_reference(reference)
    if isinstance(named.get(CRITERIA), dict):
        # A played episode's reference has the same assertions, and any that its run added.
        added = {"assertions": found["assertions"]} if "assertions" in found else {}
        found |= _in_criteria(named[CRITERIA]) | added
    for part, names in (("state", STATE_COLUMNS), ("actions", CALL_COLUMNS)):
        given = [named[name] for name in names if named.get(name) is not None]
        if given:
            found[part] = given[0]
    actions = found.get("actions")
    return Expectation(
        _within_the_folder(found.get("state")),
        None if actions is None else [_action(each) for each in _listed(actions)],
        [as_written(text) for text in _listed(found.get("outputs") or [])] or (),
        [as_written(text) for text in _listed(found.get("assertions") or [])] or (),
    )


def with_expectation(columns: Json, expected: Expectation) -> Json:
    """Returns a task's columns with what was worked out from its expected calls, for `expectation_of` to read."""
    return columns | {_WORKED_OUT: expected}


def compared(actions: list[Json]) -> list[Json]:
    """Returns the calls with only those arguments that must match."""
    calls = []
    for action in actions:
        names = action["compare_args" if "compare_args" in action else "arguments"]
        arguments = {name: value for name, value in action["arguments"].items() if name in names}
        calls.append({"name": action["name"], "arguments": arguments})
    return calls


def with_words_checked(grade: Grade, expected: Expectation, attempt: Attempt) -> Grade:
    """A pass holds only if the agent also said what it had to."""
    if grade.value < 1:
        return grade
    replies = [said.content for said in attempt.messages if said.role == "assistant" and not said.masked]
    spoken = _plain(" ".join([*replies, attempt.answer]))
    for text in expected.outputs:
        # A 4 is not told by a 1400 or a 4.5, but is by a 4.00.
        whole = rf"(?<![0-9])(?<![0-9]\.){re.escape(_plain(text))}(?![0-9])(?!\.0*[1-9])"
        if not re.search(whole, spoken):
            return Grade(0, explanation=f"{grade.explanation} But it never said {as_text(text)}.")
    if expected.assertions:
        doubt = f"Only a model or a person can check this: {' '.join(expected.assertions)}"
        return Grade(grade.value, explanation=grade.explanation, doubt=f"{grade.doubt} {doubt}".strip())
    return grade


def _within_the_folder(state: Any) -> Any:
    """A task may name a file as its prompt does, whereas the state has it by its path in the attempt's folder."""
    if not isinstance(state, dict):
        return state
    return {name.removeprefix(f"{STAND_IN}/"): part for name, part in state.items()}


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace(",", "").split())


def _in_reference(reference: Any) -> Json:
    if isinstance(reference, list) and reference and all(map(_is_a_call, reference)):
        return {"actions": reference}
    if not isinstance(reference, dict):
        return {}
    is_whole = "actions" in reference or isinstance(reference.get("state"), dict)
    return dict(reference) if is_whole and reference.keys() <= _PARTS else {"state": reference}


def _in_criteria(criteria: Json) -> Json:
    basis = criteria.get("reward_basis") or ["DB", "COMMUNICATE"]
    actions = _listed(criteria.get("actions") or [])
    by_the_user = any(isinstance(each, dict) and each.get("requestor") == "user" for each in actions)
    if by_the_user or ("ENV_ASSERTION" in basis and criteria.get("env_assertions")):
        raise GraderError(
            f"Its {CRITERIA} need the user's own tools, or env_assertions, which no built-in grader has. "
            "Grade it with a function of your own."
        )
    judged = {"COMMUNICATE", "NL_ASSERTION"}.intersection(basis)
    return {
        "actions": actions,
        "outputs": criteria.get("communicate_info") if judged else None,
        "assertions": criteria.get("nl_assertions") if "NL_ASSERTION" in basis else None,
    }


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_a_call(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return "function" in value or bool(value.keys() & _NAMES and value.keys() & _ARGUMENTS)


def _action(given: Any) -> Json:
    call = given.get("function", given) if isinstance(given, dict) else {"name": given}
    call = call if isinstance(call, dict) else given | {"name": call}
    name = next((call[key] for key in _NAMES if key in call), None)
    arguments: Any = next((call[key] for key in _ARGUMENTS if call.get(key) is not None), {})
    try:
        arguments = decode(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        arguments = None
    # Arguments that stand beside the name would go unchecked.
    has_strays = not call.keys() & _ARGUMENTS and call.keys() - {*_NAMES, "function", "id", "type"}
    is_name = isinstance(name, str) and re.fullmatch(r"[\w./-]+", name)
    if not is_name or not isinstance(arguments, dict) or has_strays:
        raise GraderError(
            f'{as_text(given)[:200]} is no expected call. Write each as {{"name": TOOL, "arguments": {{…}}}}.'
        )
    # A table of calls gives each of them the arguments of all the others, as nulls.
    action = {
        "name": name,
        "arguments": {key: value for key, value in arguments.items() if value is not None},
    }
    if isinstance(call.get("compare_args"), list):
        action["compare_args"] = call["compare_args"]
    return action
