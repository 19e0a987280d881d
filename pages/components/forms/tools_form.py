"""Choosing the tools of a task file, and showing what they offer."""

import os
from contextlib import suppress

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.core.wording import plural
from rollbook.backend.envs.profiles.library import named_profile
from rollbook.backend.play.dashboard_tools import KeptTools, offered_tools
from rollbook.backend.system.urls import MCP_URL, is_url
from rollbook.backend.tasks.built_in import OWN_TOOLS
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.toolsets import resolve_tools
from rollbook.db.errors import RollbookError
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.links import A_SERVER
from rollbook.pages.components.text import plain, showing_errors

NO_TOOLS = "None"
TOOLS_NAMED = 30
TOOLSETS_KEPT = 4
_HELP = (
    "An OpenEnv or MCP server by its URL, or your own tools. For a Python file or an MCP config to be listed "
    "here, start the dashboard with `rollbook ui --tools FILE`."
)


def choose() -> str | None:
    """Returns them as a plan names them, or None while they cannot be used."""
    visit, offered = visits.current(), offered_tools()
    usual = A_SERVER if "tools" in visit.initial else NO_TOOLS
    # One that is not offered stays on show, so that the tasks are not played without tools unnoticed.
    choices = list(dict.fromkeys([NO_TOOLS, *offered, A_SERVER, visit.initial.get("toolset") or NO_TOOLS]))
    chosen = inputs.choice("Tools", "toolset", choices, usual, help=_HELP)
    if chosen == NO_TOOLS:
        return ""
    if chosen in offered:
        return offered[chosen] if inputs.is_agreed("toolset", chosen, "Use these tools") else None
    with showing_errors():
        if chosen != A_SERVER:
            raise RollbookError(f"This dashboard was not started with '{chosen[:80]}'. Choose other tools.")
        url = inputs.address("Server's URL", "tools", "Use this server", placeholder="http://localhost:8000")
        if url and not is_url(url.removeprefix(MCP_URL)):
            raise RollbookError(f"'{url}' is not a URL. It should look like http://localhost:8000.")
        return _resolved(url, inputs.given("profile")) if url else None
    return None


def load(tasks: TaskPlan, for_notices: DeltaGenerator) -> KeptTools | None:
    """Shows the tools that were found and their notices, or else why there are none."""
    changed_at = 0.0
    with suppress(OSError):
        changed_at = os.path.getmtime(tasks.tools)
    asked = tasks.tools, tasks.tool_timeout, changed_at
    loaded = _loaded(*asked)
    toolset = None if isinstance(loaded, RollbookError) else loaded.toolset
    with st.container(gap="xxsmall"):
        if toolset:
            names = [tool.name for tool in toolset.tools]
            more = f" and {len(names) - TOOLS_NAMED:,} more" if len(names) > TOOLS_NAMED else ""
            st.caption(f"**{plural(len(names), 'tool')}:** {plain(', '.join(names[:TOOLS_NAMED]))}{more}")
        if tasks.tools not in ("", *OWN_TOOLS) and not is_url(tasks.tools):
            label, icon = "Load the tools again", ":material/refresh:"
            st.button(label, icon=icon, type="tertiary", on_click=_loaded.clear, args=asked)
    if isinstance(loaded, RollbookError):
        st.error(plain(str(loaded)), icon=":material/error:")
        return None
    if toolset and toolset.notices:
        for_notices.info(plain("\n".join(toolset.notices)), icon=":material/info:")
    return loaded


@st.cache_data(ttl=600, max_entries=20, show_spinner="Asking the server")
def _resolved(url: str, profile: str | None) -> str:
    """Some servers are known for what they are only by the dialect that a profile states."""
    return resolve_tools(url, 15, named_profile(context.db(), profile) if profile else None)


@st.cache_resource(max_entries=TOOLSETS_KEPT, show_spinner="Starting the tools")
def _loaded(tools: str, timeout: float, changed_at: float) -> KeptTools | RollbookError:
    """A failure is kept too, or every change on the page would start the servers again."""
    try:
        return KeptTools(TaskPlan(key="", name="", size=0, tools=tools, tool_timeout=timeout))
    except RollbookError as error:
        return error
