"""Choosing tasks with their tools and user: a built-in set, a dropped file with its columns' roles, or stored ones."""

import io
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rollbook.backend.core.wording import plural
from rollbook.backend.system.reading.results import is_about_encoding
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.built_in import BUILT_IN, DESK, SHOP
from rollbook.backend.tasks.fields import IGNORE, JOIN, ROLES, ColumnError, Roles, Undecided, column_label
from rollbook.backend.tasks.file import TaskFile
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import StoredTasks, TaskSource
from rollbook.db.errors import RollbookError
from rollbook.db.library.tasks import all_sets
from rollbook.pages.components import context, dropped, inputs, visits
from rollbook.pages.components.forms import tools_form, user_form
from rollbook.pages.components.forms.import_form import ENCODINGS
from rollbook.pages.components.forms.run_form import A_MODEL
from rollbook.pages.components.text import plain, show_error

NO_COLUMN = "None"
READINGS_KEPT = 4
_FIELDS = (*ROLES, IGNORE)
_ABOUT = {
    SHOP: "Questions about a wholesaler's orders. Each takes several tool calls to answer.",
    DESK: "A customer wants an order changed, and must be asked for the details. The orders' state is graded.",
}


class Picked(NamedTuple):
    source: TaskSource
    tasks: TaskPlan
    """Its user is `A_MODEL` until that model is known."""
    has_tools_ready: bool
    about_tools: DeltaGenerator
    """The place below the choice of tools."""
    about_user: DeltaGenerator
    for_notices: DeltaGenerator
    """The place above the columns, for what must not be missed."""


def choose(name: str, *, narrow: bool = False, unstored: TaskSource | None = None) -> Picked | None:
    """`name` is `A_FILE` or a built-in set. `unstored` are tasks that a link may name, though they are not stored."""
    if name in BUILT_IN:
        return _built_in(name, narrow)
    label = "Tasks, as JSONL, JSON, CSV, xlsx or Parquet"
    upload = next(iter(dropped.files(label, "task-file", several=False, on_change=_forget_last_file)), None)
    about_file = st.container(gap="xsmall")
    with about_file:
        source = None if upload else _stored(unstored)
        encoding = _choose_encoding(upload) if upload else None
    tools_place, user_place, for_notices = _places(narrow)
    with tools_place:
        tools = tools_form.choose()
    # A server that does not answer may need a profile, which can be chosen only once the file is read.
    for_server = is_url((inputs.given("tools") or "") if tools is None else tools)
    if upload:
        as_it_is = _read(upload.file_id, upload, encoding, {}, for_server=for_server, for_user=False)
        source = as_it_is if isinstance(as_it_is, TaskFile) else None
    with user_place:
        has_scenarios = _scenario_column() or (source and _has_scenarios(source.task_set.key, source))
        user = user_form.choose(A_MODEL if has_scenarios else "")
    with about_file:
        if upload:
            read = partial(
                _read, upload.file_id, upload, encoding, for_server=for_server, for_user=bool(user)
            )
            source = _dropped(upload, read, narrow)
        elif source is None:
            st.caption(
                "It needs a column of prompts, or of scenarios for a simulated user, and for grading one of "
                "right answers. Nothing is stored until it is played."
            )
    if source is None:
        return None
    tasks = TaskPlan(**source.task_set._asdict(), tools=tools or "", user=user)
    return Picked(source, tasks, tools is not None, tools_place, user_place, for_notices)


def _places(narrow: bool) -> tuple[DeltaGenerator, DeltaGenerator, DeltaGenerator]:
    """Returns those of the tools, of the user, and of the tools' notices."""
    if narrow:
        return st.container(), st.container(), st.container()
    tools, user = st.columns(2)
    return tools, user, st.container()


def _built_in(name: str, narrow: bool) -> Picked:
    source, tasks = _built_in_tasks(name)
    tasks = tasks.model_copy(deep=True)
    st.caption(_ABOUT[name])
    about_tools, about_user = st.container(), st.container() if narrow else st.container(horizontal=True)
    if tasks.user:
        with about_user:
            tasks.user = user_form.choose(tasks.user)
    return Picked(source, tasks, True, about_tools, about_user, about_tools)


@st.cache_resource(show_spinner=False)
def _built_in_tasks(name: str) -> tuple[TaskSource, TaskPlan]:
    return BUILT_IN[name]()


@st.cache_data(max_entries=20, show_spinner=False)
def _has_scenarios(key: str, _source: TaskSource) -> bool:
    return user_form.has_scenarios(_source)


def _forget_last_file() -> None:
    """Its columns, user and grader mean nothing for another, and its run would push that one out of sight."""
    for name in ("run", "grader", "user", "task", "encoding", *(f"{role}-column" for role in _FIELDS)):
        visits.current().change(name, None)


def _stored(unstored: TaskSource | None) -> TaskSource | None:
    built_in = {_built_in_tasks(name)[0].task_set.key for name in BUILT_IN}
    stored = [each for each in all_sets(context.db()) if each.key not in built_in]
    sets = [*stored, unstored.task_set] if unstored else stored
    titles = {each.key: f"{each.name} · {plural(each.size, 'task')} · {each.key[:6]}" for each in sets}
    if not titles:
        return None
    key = inputs.optional_choice(
        "Or tasks that were played before", "tasks", list(titles), format_func=titles.get
    )
    if any(each.key == key for each in stored):
        return StoredTasks(context.db(), str(key))
    return unstored if key else None


def _choose_encoding(upload: UploadedFile) -> str | None:
    """The box is there only for a file that is not UTF-8."""
    as_it_is = _read(upload.file_id, upload, None, {}, for_server=False, for_user=False)
    if isinstance(as_it_is, TaskFile) or not is_about_encoding(str(as_it_is)):
        return None
    about = "Excel's plain CSV is cp1252 in western Europe and the Americas."
    return inputs.optional_choice(
        "Encoding",
        "encoding",
        ENCODINGS,
        placeholder="Choose one",
        accept_new_options=True,
        help=about,
        width=220,
    )


def _dropped(
    upload: UploadedFile, read_with: Callable[[dict[str, str]], TaskFile | RollbookError], narrow: bool
) -> TaskFile | None:
    read = read_with({})
    columns, found = (read.columns, read.roles) if isinstance(read, TaskFile | ColumnError) else ([], {})
    said, fields = st.container(gap="xsmall"), {}
    # A dataset's validation file has no columns to choose from.
    if columns:
        is_open = isinstance(read, RollbookError) or any(
            name.endswith("-column") for name in visits.current().initial
        )
        with st.expander("Columns", is_open):
            fields = _choose_columns(columns, found, in_a_row=2 if narrow else 4)
    read = read_with(fields)
    with said:
        if isinstance(read, Undecided):
            _offer_ways(read)
        elif isinstance(read, RollbookError):
            show_error(read)
        else:
            roles = ", ".join(f"the {role} in '{column}'" for role, column in read.roles.items())
            size = (
                f"{plural(read.task_set.size, 'task')} in {upload.name}{f', with {roles}' if roles else ''}."
            )
            st.caption(plain(" ".join([size, *read.notes])))
        if not isinstance(read, TaskFile) and dropped.kind(upload) in ("logs", "either"):
            dropped.offer_other_page("logs", upload)
    return read if isinstance(read, TaskFile) else None


def _choose_columns(columns: list[str], found: dict[str, str], in_a_row: int) -> dict[str, str]:
    """Draws a box for each field, and returns those that the user has changed."""
    places = [place for _ in range(0, len(_FIELDS), in_a_row) for place in st.columns(in_a_row)]
    fields = {}
    for role, place in zip(_FIELDS, places, strict=False):
        usual = found.get(role) or NO_COLUMN
        if role == "prompt" and usual == _scenario_column():
            usual = NO_COLUMN  # The agent is not shown a column that was named as the scenario.
        choices = list(dict.fromkeys([usual, *columns, NO_COLUMN]))
        with place:
            chosen = inputs.choice(column_label(role), f"{role}-column", choices, accept_new_options=True)
        if chosen != usual:
            fields[role] = "" if chosen == NO_COLUMN else chosen
    return fields


def _scenario_column() -> str:
    """Returns the one that the user has chosen, if any."""
    chosen = inputs.given("scenario-column")
    return chosen if chosen and chosen != NO_COLUMN else ""


def _offer_ways(stop: Undecided) -> None:
    """Shows why the file is not read yet, with a button for each way on."""
    show_error(RollbookError(stop.problem))
    st.code(stop.prompt, language=None, wrap_lines=True)
    with st.container(horizontal=True):
        for title, fields in stop.ways.items():
            st.button(title, on_click=_fill_boxes, args=(fields,))


def _fill_boxes(fields: Roles) -> None:
    for role, columns in fields.items():
        visits.current().change(f"{role}-column", JOIN.join(columns))
    if "scenario" in fields:
        visits.current().change("user", A_MODEL)


@st.cache_resource(max_entries=READINGS_KEPT, show_spinner="Reading the tasks", scope="session")
def _read(
    file_id: str,
    _upload: UploadedFile,
    encoding: str | None,
    fields: dict[str, str],
    *,
    for_server: bool,
    for_user: bool,
) -> TaskFile | RollbookError:
    try:
        return TaskFile(
            io.BytesIO(_upload.getvalue()),
            _upload.name,
            fields,
            encoding,
            db=context.db(),
            for_server=for_server,
            for_user=for_user,
        )
    except RollbookError as error:
        return error
