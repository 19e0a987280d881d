"""Choosing a built-in environment or a server, and showing what it says about itself."""

from dataclasses import dataclass

import streamlit as st

from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.runs.server_info import ServerInfo, can_choose_task, look_up
from rollbook.backend.runs.tasks import ALL, EVERY_TASK
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_written
from rollbook.db.records.profile import Profile, stated_dialect
from rollbook.pages.components import context, inputs, linked_table, visits
from rollbook.pages.components.links import A_FILE, A_SERVER, AGAIN
from rollbook.pages.components.text import plain, showing_errors

_AN_EXAMPLE = "An example"
METRICS_SHOWN = 50
TASKS_SHOWN = 30
_NO_TASK = "(none)"


@dataclass
class Chosen:
    target: str
    server: ServerInfo


def choose_name(*, can_replay: bool) -> str:
    """Returns `A_FILE`, `A_SERVER`, `AGAIN` or an example's name. The URL holds any of them as `env`."""
    visit, examples = visits.current(), [*ENVIRONMENTS.names(), *BUILT_IN]
    kinds = [A_FILE, A_SERVER, *([AGAIN] if can_replay else []), _AN_EXAMPLE]
    visit.defaults["env"] = A_SERVER if "url" in visit.initial else A_FILE
    name = visit.values.get("env", visit.defaults["env"])
    if name not in (*kinds[:-1], *examples):
        st.warning(plain(f"There is no environment '{name[:80]}'. Choose what to play."))
        name = A_FILE
    key = visit.scoped("start-from")
    st.session_state[key] = _AN_EXAMPLE if name in examples else name

    def change() -> None:
        kind = st.session_state[key]
        visit.change("env", examples[0] if kind == _AN_EXAMPLE else kind)

    st.radio(
        "Start from", kinds, format_func=_title, key=key, on_change=change, horizontal=True, width="content"
    )
    if name in examples:
        key_of_example = visit.register("env", visit.defaults["env"])
        name = st.selectbox("Example", examples, examples.index(name), key=key_of_example, width=200)
    visit.store("env", name)
    return name


def _title(kind: str) -> str:
    return "A server" if kind == A_SERVER else kind


def reach(target: str) -> Chosen | None:
    """`target` is the name that was chosen. For a server, this asks for its URL."""
    with showing_errors():
        if target == A_SERVER:
            url = inputs.address("URL", "url", placeholder="http://localhost:8000, or a Space's page")
            if not url:
                return None
            if not is_url(url):
                raise RollbookError(f"'{url}' is not a URL. It should look like http://localhost:8000.")
            target = url
        with st.spinner("Asking the server"):
            return Chosen(target, _look_up(context.supervisor().address(target)))
    return None


def choose_task(server: ServerInfo, profile: Profile | None = None, *, for_a_run: bool = False) -> str | None:
    """A run can play all tasks, and on a hand-written server it does so unless told otherwise."""
    spec = server.spec
    if profile:
        stated = stated_dialect(profile)
        dialect = spec.dialect and spec.dialect.overruled_by(stated)
        spec = spec.model_copy(update={"tasks": spec.tasks or stated.task_ids, "dialect": dialect})
    # Another environment's task means nothing here.
    visit = visits.current()
    if visit.has_changed("tasks-of", spec.name):
        visit.change("task", None)
    tasks = [*(f"{split}{EVERY_TASK}" for split, size in server.splits.items() if size), *spec.tasks]
    labels, default = {}, None
    if for_a_run and len(spec.tasks) > 1 and ALL not in spec.tasks:
        labels = {ALL: f"All {len(spec.tasks):,} tasks"}
        if spec.dialect and can_choose_task(spec):
            labels[_NO_TASK], default = "The server's choice", ALL
    task = inputs.optional_choice(
        "Task",
        "task",
        [*labels, *tasks],
        default,
        format_func=lambda name: labels.get(name, name),
        placeholder="Default",
        accept_new_options=True,
    )
    return None if task == _NO_TASK else task


@st.cache_resource(ttl=5, show_spinner=False, max_entries=20)
def _look_up(url: str) -> ServerInfo:
    return look_up(url)


def describe(chosen: Chosen) -> None:
    server, spec = chosen.server, chosen.server.spec
    with st.container(gap="xsmall"):
        badge = "green" if server.health in ("ok", "healthy") else "orange"
        st.markdown(
            f"**{plain(spec.name)}** :{badge}-badge[{plain(server.health)}] {plain(spec.description[:300])}"
        )
        more = f" and {len(spec.tasks) - TASKS_SHOWN:,} more" if len(spec.tasks) > TASKS_SHOWN else ""
        if spec.tasks:
            st.caption(f"**Tasks:** {plain(', '.join(spec.tasks[:TASKS_SHOWN]))}{more}")
        if server.metrics and is_url(chosen.target):
            with st.expander("What the server counts"):
                rows = [
                    [name.replace("_", " ").capitalize(), as_written(value)]
                    for name, value in server.metrics.items()
                ]
                linked_table.show("Metrics", ["Figure", "Value"], rows[:METRICS_SHOWN], wide=1)
