"""Which column of a task file holds the prompt, the reference and the rest."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import ascii_lowercase

from rollbook.db.errors import RollbookError, suggest

ROLES = ("prompt", "reference", "id", "system", "choices")
JOIN = " + "
"""Between the columns that make one prompt, or one list of choices."""

_ALIASES = {
    **dict.fromkeys(("messages", "input", "question"), "prompt"),
    **dict.fromkeys(("answer", "target"), "reference"),
    "task": "id",
}
TEST_NAMES = ("test_list", "tests", "test")
USUAL_NAMES = {
    "prompt": ("prompt", "question", "input", "problem", "instruction", "query", "messages", "conversations"),
    "reference": (
        "answer",
        "target",
        "reference",
        "expected",
        "expected_answer",
        "expected_output",
        "ground_truth",
        "reward_model.ground_truth",
        "gold",
        "ideal",
        "correct_answer",
        "final_answer",
        "answerKey",
        *TEST_NAMES,
    ),
    "id": ("id", "task_id", "unique_id", "uid", "question_id", "problem_id"),
    "system": ("system", "system_prompt"),
    "choices": ("choices", "options"),
}
WEAK_NAMES = {
    "prompt": ("text", "task"),
    "reference": ("solution", "output", "label", "response", "completion"),
}
"""These often mean something else, so they count only where no usual name is found."""
BACKGROUND = ("context", "passage", "article", "story")
"""A prompt may make no sense without these."""
_SHOWN = 40


class ColumnError(RollbookError):
    """A column is missing or doubtful. `roles` has those that could be settled."""

    def __init__(self, message: str, columns: Sequence[str] = (), roles: Mapping[str, str] | None = None):
        super().__init__(message)
        self.columns, self.roles = list(columns), dict(roles or {})


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).lower()


def read_fields(fields: Mapping[str, str]) -> dict[str, str]:
    """The user's choice of columns, under the roles' own names."""
    chosen: dict[str, str] = {}
    for given, column in fields.items():
        role = _ALIASES.get(plain(given), plain(given))
        if role not in ROLES:
            raise RollbookError(f"'{given}' is not a field of a task. {suggest(given, ROLES)}")
        if chosen.setdefault(role, column.strip()) != column.strip():
            raise RollbookError(f"Both '{chosen[role]}' and '{column}' are given as the {role}. Keep one.")
    return chosen


def prompt_names(fields: Mapping[str, str], *, weak: bool = True) -> set[str]:
    """The plain names of the columns in which a prompt would be looked for."""
    if given := fields.get("prompt"):
        return {plain(name) for name in (given, *(part.split(".")[0] for part in given.split("+")))}
    return set(map(plain, USUAL_NAMES["prompt"] + (WEAK_NAMES["prompt"] if weak else ())))


def settle(
    name: str, columns: list[str], nested: list[str], fields: Mapping[str, str], needs_prompt: bool = True
) -> dict[str, list[str]]:
    """The columns of each role. `nested` has the dotted paths into columns that hold objects."""
    known: dict[str, list[str]] = {}
    for column in columns + nested:
        known.setdefault(plain(column), []).append(column)
    roles: dict[str, list[str]] = {}
    faults = []
    for role, given in fields.items():
        if given.lower() not in ("", "none"):
            parts = (
                given.split("+") if role in ("prompt", "choices") and plain(given) not in known else [given]
            )
            found = [_named(part.strip(), known) for part in parts]
            if all(found):
                roles[role] = found
            else:
                faults.append(f"there is no column '{given}'. Name another with --field {role}=COLUMN.")
    taken = {plain(column) for found in roles.values() for column in found}
    free = {key: found for key, found in known.items() if key not in taken}
    for role in ROLES:
        if role not in fields:
            candidates = _candidates(role, free)
            if len(candidates) == 1:
                roles[role] = candidates[0]
            elif candidates:
                names = " or ".join(f"'{JOIN.join(found)}'" for found in candidates)
                faults.append(f"the {role} could be in {names}. Choose with --field {role}=COLUMN.")
    if needs_prompt and "prompt" not in roles and not any("--field prompt=" in fault for fault in faults):
        faults.insert(0, "no column is named like a prompt. Name one with --field prompt=COLUMN.")
    if faults:
        listed = ", ".join(columns[:_SHOWN]) + (", …" if len(columns) > _SHOWN else "")
        text = " ".join([faults[0], *(fault[0].upper() + fault[1:] for fault in faults[1:])])
        raise ColumnError(
            f"{name}: {text} The columns found are: {listed or 'none'}.", columns, joined(roles)
        )
    return roles


def joined(roles: Mapping[str, list[str]]) -> dict[str, str]:
    """Each role's columns as `--field` takes them."""
    return {role: JOIN.join(roles[role]) for role in ROLES if role in roles}


def _named(given: str, known: dict[str, list[str]]) -> str:
    found = known.get(plain(given), [""])
    return given.lower() if given.lower() in found else found[0]


def _candidates(role: str, free: dict[str, list[str]]) -> list[list[str]]:
    def among(names: Sequence[str]) -> list[list[str]]:
        return [[column] for name in names for column in free.get(plain(name), [])]

    usual = among(USUAL_NAMES[role])
    if role == "prompt" and usual == [["input"], ["instruction"]]:  # Alpaca's two halves of a prompt.
        return [["instruction", "input"]]
    if role == "choices" and not usual:
        return _lettered(free)
    return usual or among(WEAK_NAMES.get(role, ()))


def _lettered(free: dict[str, list[str]]) -> list[list[str]]:
    # Columns `a` and `b` alone are more often the operands of a sum than choices.
    for prefix, least in (("", 3), ("option", 2), ("choice", 2)):
        found = []
        for letter in ascii_lowercase:
            if prefix + letter not in free:
                break
            found.append(free[prefix + letter][0])
        if len(found) >= least:
            return [found]
    return []
