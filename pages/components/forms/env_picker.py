"""Choosing a built-in environment or a server, and showing what it says about itself."""

from dataclasses import dataclass

import streamlit as st

from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.runs.server_info import ServerInfo, can_choose_task, look_up
from rollbook.backend.runs.tasks import ALL, EVERY_TASK
from rollbook.backend.system.urls import is_url
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text
from rollbook.db.records.profile import Profile, stated_dialect
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.text import plain, showing_errors

REMOTE = "A server's URL"
TASKS_SHOWN = 30
_NO_TASK = "(none)"


@dataclass
class Chosen:
    target: str
    server: ServerInfo


def choose_name(*others: str) -> str:
    return inputs.choice("Environment", "env", [*ENVIRONMENTS.names(), REMOTE, *others])


def reach(target: str) -> Chosen | None:
    """`target` is the name that was chosen. For a server, this asks for its URL."""
    with showing_errors():
        if target == REMOTE:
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
    with st.container(border=True, gap="xsmall"):
        badge = "green" if server.health in ("ok", "healthy") else "orange"
        st.markdown(
            f"**{plain(spec.name)}** :{badge}-badge[{plain(server.health)}] {plain(spec.description[:300])}"
        )
        more = f" and {len(spec.tasks) - TASKS_SHOWN:,} more" if len(spec.tasks) > TASKS_SHOWN else ""
        metrics = ", ".join(f"{name} {as_text(value)}" for name, value in server.metrics.items())
        st.caption(f"**Tasks:** {plain(', '.join(spec.tasks[:TASKS_SHOWN])) or 'none listed'}{more}")
        if not spec.dialect:
            st.caption(f"**Metrics:** {plain(metrics[:1000]) or 'none served'}")
