"""The first request of a run, exactly as a model gets it."""

import streamlit as st

from rollbook.backend.core.environment import ServerFull
from rollbook.backend.core.wording import plural
from rollbook.backend.play.dashboard_tools import KeptTools
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.preview import FirstRequest, first_request
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.errors import RollbookError
from rollbook.pages.components import context, frame
from rollbook.pages.components.text import plain, show_error

CHARACTERS_SHOWN = 50_000
_DECIDE_THE_PROMPT = {
    "env",
    "policy",
    "opponent",
    "seat",
    "episodes",
    "seed",
    "task",
    "reset",
    "max_steps",
    "profile",
    "env_name",
    "tasks",
}


def show(plan: Plan, tasks: TaskSource | None = None, tools: KeptTools | None = None) -> list[str]:
    """Returns what is wrong with the prompt."""
    asked = plan.model_dump_json(include=_DECIDE_THE_PROMPT)
    try:
        if tools and tools.toolset:
            request = _first_request_with_tools(asked, tools.version, tasks, tools)
        else:
            request = _first_request(asked, context.supervisor().address(plan.env), tasks)
    except ServerFull:
        st.info("The preview needs a slot on the server, and none is free. It comes back when a slot does.")
        return []
    except RollbookError as error:
        show_error(error)
        return []
    if request.dialect:
        st.caption(plain(request.dialect))
    seat = f" for {plain(request.seat)}" if request.seat else ""
    size = plural(request.tokens, "token")
    if images := sum(len(said.images) for said in request.messages):
        size += f" and {plural(images, 'image')}"
    st.caption(f"The first prompt{seat}, about {size}. It follows an edit when you leave the box.")
    messages = [
        said.model_dump(include={"role", "images"})
        | {"content": said.content[:CHARACTERS_SHOWN], "more": max(0, len(said.content) - CHARACTERS_SHOWN)}
        for said in request.messages
    ]
    frame.mount(
        "prompt",
        "first-prompt",
        messages=messages,
        tools=request.tools,
        observation=request.observation if request.tokens < CHARACTERS_SHOWN and not plan.tasks else None,
    )
    return request.warnings


@st.cache_resource(ttl=60, show_spinner="Starting a game for the preview", max_entries=20)
def _first_request(plan: str, address: str, _tasks: TaskSource | None) -> FirstRequest:
    return first_request(
        Plan.model_validate_json(plan).model_copy(update={"timeout": 15}), address, context.db(), _tasks
    )


@st.cache_resource(show_spinner="Starting the tools for the preview", max_entries=20)
def _first_request_with_tools(
    plan: str, version: str, _tasks: TaskSource | None, _tools: KeptTools
) -> FirstRequest:
    """It does not expire, since each one may start a server."""
    return _tools.serve(lambda: first_request(Plan.model_validate_json(plan), None, context.db(), _tasks))
