"""Choosing tasks: a dropped file with its columns' roles, or a set that is already stored."""

import io
import re

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rollbook.backend.core.wording import plural
from rollbook.backend.tasks.built_in import shop_tasks
from rollbook.backend.tasks.columns import ROLES, ColumnError
from rollbook.backend.tasks.file import TaskFile
from rollbook.backend.tasks.sources import StoredTasks, TaskSource
from rollbook.db.errors import RollbookError
from rollbook.db.library.tasks import all_sets
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.text import plain, show_error

NO_COLUMN = "None"
READINGS_KEPT = 4
_FIELD_OPTION = re.compile(r"--field (\w+)=([\w+.]*\w)")
_RESET_OPTION = re.compile(r"--reset '([^']*)'")


def choose(details: DeltaGenerator, for_server: bool) -> TaskSource | None:
    """All of it is drawn in `details`, so that the form beside it stays short."""
    with details:
        label = "Tasks, as JSONL, JSON, CSV, xlsx or Parquet"
        upload = st.file_uploader(label, key="task-file", on_change=_forget_last_file)
        with st.container():
            stored = None if upload else _stored()
        if upload:
            return _dropped(upload, for_server)
        if stored is None:
            st.info(
                "Drop a file with a column of prompts and, for grading, one of right answers. "
                "Nothing is stored until you start the run."
            )
    return stored


def has_file() -> bool:
    return st.session_state.get("task-file") is not None


def _forget_last_file() -> None:
    """Its columns and grader mean nothing for another, and its run would push that one out of sight."""
    for name in ("run", "grader", *(f"{role}-column" for role in ROLES)):
        visits.current().change(name, None)


def _stored() -> TaskSource | None:
    shop = shop_tasks()[0].task_set.key
    titles = {
        each.key: f"{each.name} · {plural(each.size, 'task')} · {each.key[:6]}"
        for each in all_sets(context.db())
        if each.key != shop
    }
    if not titles:
        return None
    key = inputs.optional_choice("Or tasks of an earlier run", "tasks", list(titles), format_func=titles.get)
    return StoredTasks(context.db(), key) if key else None


def _dropped(upload: UploadedFile, for_server: bool) -> TaskFile | None:
    read = _read(upload.file_id, upload, {}, for_server)
    columns, found = (read.columns, read.roles) if isinstance(read, TaskFile | ColumnError) else ([], {})
    fields = {}
    # A dataset's validation file has no columns to choose from.
    places = st.columns(len(ROLES)) if columns or not isinstance(read, TaskFile) else []
    for role, place in zip(ROLES, places, strict=False):
        usual = found.get(role) or NO_COLUMN
        choices = list(dict.fromkeys([usual, *columns, NO_COLUMN]))
        with place:
            chosen = inputs.choice(
                f"{role.capitalize()} column", f"{role}-column", choices, accept_new_options=True
            )
        if chosen != usual:
            fields[role] = "" if chosen == NO_COLUMN else chosen
    read = _read(upload.file_id, upload, fields, for_server)
    if isinstance(read, RollbookError):
        show_error(RollbookError(for_this_page(str(read))))
        return None
    size = f"{plural(read.task_set.size, 'task')} in {upload.name}."
    st.caption(plain(" ".join([size, *map(for_this_page, read.notes)])))
    return read


def for_this_page(advice: str) -> str:
    """The boxes above take what `--field` and `--reset` take."""

    def box(option: re.Match[str]) -> str:
        name = "its box" if option[1] == "ROLE" else f"the box '{option[1].capitalize()} column'"
        return name if option[2] == "COLUMN" else f"{option[2]} in {name}"

    return _RESET_OPTION.sub(r"\1 in the box 'Reset arguments'", _FIELD_OPTION.sub(box, advice))


@st.cache_resource(max_entries=READINGS_KEPT, show_spinner="Reading the tasks", scope="session")
def _read(
    file_id: str, _upload: UploadedFile, fields: dict[str, str], for_server: bool
) -> TaskFile | RollbookError:
    try:
        return TaskFile(
            io.BytesIO(_upload.getvalue()), _upload.name, fields, db=context.db(), for_server=for_server
        )
    except RollbookError as error:
        return error
