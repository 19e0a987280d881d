"""The backend's advice about tasks names flags. A page names its own controls in their place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rollbook.backend.tasks.fields import IGNORE
from rollbook.db.errors import RollbookError
from rollbook.pages.components.text import showing_errors

_FIELD_OPTION = re.compile(r"--field (')?(\w+)=((?(1)[^']*|[\w+.%@:/-]*\w))(?(1)')")
_RESET_OPTION = re.compile(r"--reset '([^']*)'")
_CONTROLS = {
    "Add --user llm:MODEL": "Choose 'A language model' as the Simulated user",
    "--user llm:MODEL": "the box 'Simulated user'",
    "--user-url": "the box 'User's endpoint'",
    "--max-turns": "the 'Turn limit' under More options",
    "--tool-timeout": "the 'Tool time limit' under More options",
    "--tools": "the box 'Tools'",
}
# A whole command, such as `rollbook ui --tools FILE`, is advice that still holds.
_FLAG = re.compile(rf"`rollbook [^`]*`|{'|'.join(map(re.escape, _CONTROLS))}")


def column_label(role: str) -> str:
    return "Ignored columns" if role == IGNORE else f"{role.capitalize()} column"


def for_this_page(advice: str) -> str:
    def box(option: re.Match[str]) -> str:
        _, role, columns = option.groups()
        name = "its box" if role == "ROLE" else f"the box '{column_label(role)}'"
        return name if columns == "COLUMN" else f"{columns} in {name}"

    def control(flag: re.Match[str]) -> str:
        name, before = _CONTROLS.get(flag[0], flag[0]), flag.string[: flag.start()]
        return name[0].upper() + name[1:] if not before or before.endswith(". ") else name

    advice = _RESET_OPTION.sub(r"\1 in the box 'Reset arguments'", _FIELD_OPTION.sub(box, advice))
    return _FLAG.sub(control, advice)


@contextmanager
def rewording_errors() -> Iterator[None]:
    try:
        yield
    except RollbookError as error:
        reworded = for_this_page(str(error))
        if reworded == str(error):
            raise
        raise RollbookError(reworded) from None


@contextmanager
def showing_advice() -> Iterator[None]:
    """As `showing_errors`, in the page's own words."""
    with showing_errors(), rewording_errors():
        yield
