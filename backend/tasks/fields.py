"""The user's own choice of a task file's columns, as `--field` takes it."""

import re
import shlex
from collections.abc import Mapping, Sequence

from rollbook.backend.core.options import worded
from rollbook.backend.system.reading.tables import place_name
from rollbook.backend.tasks.cells import plain
from rollbook.db.errors import RollbookError, suggest

ROLES = ("prompt", "reference", "id", "system", "choices", "image", "scenario")
IGNORE = "ignore"
"""The field that names the columns which are no part of the question."""
ALL_OTHERS = "*"
JOIN = " + "
"""Between the columns that share a role."""

Roles = dict[str, list[str]]

_ALIASES = {
    **dict.fromkeys(("messages", "input", "question"), "prompt"),
    **dict.fromkeys(("answer", "target"), "reference"),
    "task": "id",
    "options": "choices",
    "images": "image",
}
_PLACES = re.compile(r"(?:column[ _]?)?([0-9]{1,4})(?:-([0-9]{1,4}))?", re.IGNORECASE)
_SHOWN = 40


class ColumnError(RollbookError):
    """A column is missing or doubtful. `roles` has those that could be settled."""

    def __init__(self, message: str, columns: Sequence[str] = (), roles: Mapping[str, str] | None = None):
        super().__init__(message)
        self.columns, self.roles = list(columns), dict(roles or {})


class Undecided(ColumnError):
    """The file can be read, once the user has chosen a way. Each of `ways` has a title and its fields."""

    def __init__(
        self, problem: str, ways: Mapping[str, Roles], columns: Sequence[str], roles: Roles, prompt: str = ""
    ) -> None:
        lines = [problem, *(f"    {line}".rstrip() for line in prompt.splitlines())]
        lines += [f"{title}: {choices_of(fields)}" for title, fields in ways.items()]
        super().__init__("\n".join(lines), columns, joined(roles))
        self.problem, self.ways, self.prompt = problem, dict(ways), prompt


def read_fields(fields: Mapping[str, str]) -> dict[str, str]:
    """The user's choice of columns, under the roles' own names."""
    chosen: dict[str, str] = {}
    for given, column in fields.items():
        role = _ALIASES.get(plain(given), plain(given))
        if role not in (*ROLES, IGNORE):
            raise RollbookError(f"'{given}' is not a field of a task. {suggest(given, (*ROLES, IGNORE))}")
        if chosen.setdefault(role, column.strip()) != column.strip():
            raise RollbookError(f"Both '{chosen[role]}' and '{column}' are given as the {role}. Keep one.")
    return chosen


def is_none(given: str) -> bool:
    return given.lower() in ("", "none")


def places_in(given: str) -> list[int]:
    """Returns the places that a field such as `2+3` or `2-5` names. One with a name in it gives none."""
    places: list[int] = []
    for part in given.split("+"):
        found = _PLACES.fullmatch(part.strip())
        if not found:
            return []
        places += range(int(found[1]), int(found[2] or found[1]) + 1)
    return places


def at_place(place: int, columns: Sequence[str]) -> str:
    """Returns the column of a table that is at a place, or nothing."""
    if place_name(place) in columns:
        return place_name(place)
    return columns[place - 1] if 0 < place <= len(columns) else ""


def joined(roles: Roles) -> dict[str, str]:
    """Each role's columns as `--field` takes them."""
    return {role: JOIN.join(roles[role]) for role in ROLES if role in roles}


def column_label(role: str) -> str:
    return "Ignored columns" if role == IGNORE else f"{role.capitalize()} column"


def choice_of(role: str, columns: str = "COLUMN") -> str:
    """Returns how a message says that a role gets these columns: as an option for a shell, or as a page's box."""
    box = f"the box '{column_label(role)}'"
    flag = f"--field {shlex.quote(f'{role}={columns}')}"
    return worded(flag, box if columns == "COLUMN" else f"{columns} in {box}")


def choices_of(fields: Roles) -> str:
    return " ".join(choice_of(role, "+".join(columns).replace(" ", "_")) for role, columns in fields.items())


def add_a_user() -> str:
    return worded("Add --user llm:MODEL.", "Choose 'A language model' as the Simulated user.")


def listed(columns: Sequence[str]) -> str:
    more = f" and {len(columns) - _SHOWN:,} more" if len(columns) > _SHOWN else ""
    return ", ".join(columns[:_SHOWN]) + more
