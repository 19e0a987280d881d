"""What the duel says about itself, and the check that an action fits it."""

from rollbook.backend.core.environment import Refused
from rollbook.backend.envs.code_duel.catalogue import ARCHETYPES, PROBLEMS
from rollbook.db.records import EnvSpec, Json, Seat

MAX_CODE = 50_000
MAX_TESTS = 5
MAX_TEST = 20_000

_RUNNING = (
    "A program is Python 3 with the standard library. It reads standard input, writes standard output, "
    "and has 2 seconds and 256 MB for each test."
)
_CODE = {"type": "string", "contentMediaType": "text/x-python", "maxLength": MAX_CODE}
_TESTS = {
    "type": "array",
    "description": "Whole inputs, which join the hidden tests.",
    "items": {"type": "string", "maxLength": MAX_TEST},
    "maxItems": MAX_TESTS,
}
_SEATS = {
    "setter": Seat(
        instructions=(
            f"You are the setter in a code duel. Submit a program that solves the problem, and up to "
            f"{MAX_TESTS} test inputs of up to {MAX_TEST:,} characters each. Your inputs join the hidden "
            "tests, and you win if the solver's program fails any test. You lose at once if an input breaks "
            f"the statement or your own program fails a test. {_RUNNING}"
        ),
        action_schema={
            "type": "object",
            "properties": {"code": _CODE, "tests": _TESTS},
            "required": ["code", "tests"],
        },
        default_policy="sharp",
    ),
    "solver": Seat(
        instructions=(
            "You are the solver in a code duel. Submit a program that solves the problem. You win if it "
            f"passes every test, including hidden ones that your opponent chose. {_RUNNING}"
        ),
        action_schema={"type": "object", "properties": {"code": _CODE}, "required": ["code"]},
        default_policy="mixed",
    ),
}
_SEAT = {"type": "string", "enum": list(_SEATS)}
_REPORT = {
    "type": ["object", "null"],
    "properties": {
        "code": _CODE,
        "verdicts": {"type": "array", "items": {"type": "string"}},
        "first_failure": {"type": ["object", "null"]},
    },
}

SPEC = EnvSpec(
    name="code-duel",
    version="1",
    description="A setter writes tests to break a solver's program. Both programs really run.",
    instructions=(
        "A code duel has two turns. The setter submits a program and test inputs. The solver then submits "
        f"a program, and wins if it passes every test. {_RUNNING}"
    ),
    action_schema={"type": "object", "properties": {"code": _CODE, "tests": _TESTS}, "required": ["code"]},
    observation_schema={
        "type": "object",
        "properties": {
            "text": {"type": "string"},
            "problem": {
                "type": "object",
                "required": ["task", "title", "difficulty", "statement", "public_tests"],
            },
            "seat": _SEAT,
            "winner": _SEAT,
            "rewards": {"type": "object", "additionalProperties": {"type": ["number", "null"]}},
            "arena": {"type": "string"},
            "summary": {"type": "object"},
            "invalid_reason": {"type": ["string", "null"]},
            "test_origins": {"type": "array", "items": {"enum": ["public", "hidden", "setter"]}},
            "setter": _REPORT,
            "solver": _REPORT,
        },
        "required": ["text", "problem"],
    },
    tasks=[*PROBLEMS, *ARCHETYPES],
    text_field="text",
    hidden_chance=True,
    judges=True,
    seats=_SEATS,
)


def read_action(seat: str, action: Json) -> tuple[str, list[str]]:
    """The program and the test inputs."""
    fields = list(_SEATS[seat].action_schema["properties"])
    if unknown := sorted(action.keys() - {*fields, "metadata"}):
        raise Refused(f"The {seat}'s action has no field {unknown[0][:40]!r}. Send {' and '.join(fields)}.")
    tests = action.get("tests", [])
    if not isinstance(tests, list) or len(tests) > MAX_TESTS:
        raise Refused(f"'tests' must be a list of at most {MAX_TESTS} inputs.")
    code = _text(action.get("code"), "'code'", MAX_CODE)
    return code, [_text(test, f"Input {at} of 'tests'", MAX_TEST) for at, test in enumerate(tests, 1)]


def _text(value: object, name: str, longest: int) -> str:
    if not isinstance(value, str) or len(value) > longest:
        raise Refused(f"{name} must be a string of at most {longest:,} characters.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise Refused(f"{name} has a lone surrogate at character {error.start + 1}. Remove it.") from None
    return value
