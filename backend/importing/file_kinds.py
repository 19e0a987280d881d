"""Tells what somebody has dropped: tasks to play, logs to import, or something that only sets a run up."""

import io
from itertools import chain
from pathlib import PurePath
from typing import Literal

from rollbook.backend.formats.reader import ReadResult
from rollbook.backend.importing.scan import Scan, UnknownFormat
from rollbook.backend.system.reading.results import is_about_encoding
from rollbook.backend.tasks.fields import ColumnError, Undecided
from rollbook.backend.tasks.file import TaskFile
from rollbook.db.errors import RollbookError

Kind = Literal["tasks", "logs", "tools", "server", "either"]
_CHATS = {"messages", "sharegpt"}
"""The formats in which a task's prompt may be written too."""
_SETS_OF_ROWS = {"table", "response-list"}
"""The formats whose columns may as well be a question and its right answer."""
_RIGHT_ANSWERS = ("answer", "answers", "solution", "targets")


def kind_of(content: bytes, name: str) -> Kind:
    """A file that neither reader takes counts as logs, since an import can best say what is wrong with it."""
    suffix = PurePath(name).suffix.lower()
    if suffix == ".py" or (suffix == ".json" and b'"mcpServers"' in content[:200]):
        return "tools"
    if PurePath(name).name.lower() in ("openenv.yaml", "openenv.yml"):
        return "server"
    scan, has_rows = Scan(io.BytesIO(content), name, skip_bad=True), False
    found = None
    try:
        found = next(chain.from_iterable(scan.files()), None)
    except UnknownFormat:
        has_rows = True
    except RollbookError:
        pass
    if found and _was_answered(found.result, next(iter(scan.summary.formats))):
        return "logs"
    try:
        TaskFile(io.BytesIO(content), name)
    except Undecided:
        return "tasks"
    except RollbookError as error:
        is_open = has_rows or isinstance(error, ColumnError) or is_about_encoding(str(error))
        return "either" if is_open else "logs"
    return "tasks"


def _was_answered(found: ReadResult, format: str) -> bool:
    """In a row, what an import would take for a reply may be the question's right answer."""
    if format in _CHATS:
        return any(episode.steps for episode in found.episodes)
    roles = {role: column for column, role in found.roles.items()}
    is_played = any(role in roles for role in ("policy", "reward", "success"))
    return (
        format not in _SETS_OF_ROWS
        or is_played
        or roles.get("response", "").strip().lower() not in _RIGHT_ANSWERS
    )
