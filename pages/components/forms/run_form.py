"""What the forms for an environment and for tasks share."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from rollbook.backend.core.environment import ServerFull
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.llm.trial import try_before_a_run
from rollbook.backend.models.saved import all_models
from rollbook.backend.play.dashboard_tools import KeptTools
from rollbook.backend.policies.registry import policy_names
from rollbook.backend.runs.costs import estimate, has_price
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.preview import first_request
from rollbook.backend.runs.supervisor import run_playing
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.jsontext import digest
from rollbook.db.library.specialists import all_specialists
from rollbook.db.records import Json
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.forms.steps import Steps
from rollbook.pages.components.text import plain

A_MODEL = "A language model"
STARTED = "started-run"


def policy_choices(env: str) -> list[str]:
    specialists = [f"specialist:{specialist.name}" for specialist in all_specialists(context.db())]
    return [*policy_names(env), A_MODEL, *specialists]


def needs_model(policy: str | None) -> bool:
    return policy == A_MODEL or (policy or "").startswith("specialist:")


def with_model(fields: Json, model: ModelSettings | None) -> Json:
    """The fields of a plan, with the model's name in each seat that it takes."""
    named = f"llm:{model.name if model else ''}"
    fields = fields | {role: named for role in ("policy", "opponent") if fields.get(role) == A_MODEL}
    return fields | {"model": model}


def choose_more(connections: int, name: str) -> Json:
    """Draws the seldom needed options of every run. `name` is what it is stored under by default."""
    with st.container(horizontal=True):
        return {
            "max_steps": inputs.field(Plan, "max_steps"),
            "concurrency": inputs.field(Plan, "concurrency", "connections", default=connections),
            "max_wait": inputs.field(Plan, "max_wait"),
            "env_name": inputs.field(Plan, "env_name", "name", placeholder=name),
        }


def choose_first(placeholder: str) -> int | None:
    """Returns how many of the tasks are played, or None for all."""
    looks = {"label": "Tasks", "default": None, "placeholder": placeholder, "help": "The first so many."}
    first: int | None = inputs.field(Plan, "episodes", "first", **looks)
    return first


def start_button(steps: Steps, lacks_model: bool) -> bool:
    clicked = steps.start_button(disabled=lacks_model)
    with steps.answer.container():
        if lacks_model and not visits.current().faults:
            has_saved = bool(all_models(context.db()))
            st.caption("Choose a model." if has_saved else "Give the model's endpoint and its name.")
    return clicked and not lacks_model


def show_estimate(plan: Plan, tasks: TaskSource | None = None, tools: KeptTools | None = None) -> None:
    with st.container():
        if not plan.all_model_settings():
            st.caption("No model is called, so it costs nothing.")
            return
        if not has_price(plan):
            st.caption(
                "The cost is not known, since the model has no price. "
                "Give one under Sampling and budget, or save the model with one."
            )
            return
        work = partial(estimate, context.db(), plan, context.supervisor().address(plan.env), tasks)
        # It may start a game, which is too slow for every click.
        asked = digest([plan.model_dump_json(), [run.id for run in recent_runs(context.db(), 1)]])
        if said := _estimate(context.db().identity(), asked, partial(tools.serve, work) if tools else work):
            st.markdown(plain(said))


def follow(run_id: int) -> None:
    """Puts the card of a run that has just been started below its button."""
    visit = visits.current()
    visit.change("run", str(run_id))
    st.session_state[visit.scoped(STARTED)] = run_id


@st.cache_data(max_entries=20, ttl=60, show_spinner="Estimating the cost")
def _estimate(database: str, asked: str, _work: Callable[[], str]) -> str:
    return _work()


def start(
    clicked: bool,
    plan: Plan,
    model: ModelSettings | None,
    tasks: TaskSource | None = None,
    tools: KeptTools | None = None,
) -> None:
    """Start the run if its button was clicked. While an equal run is under way, that takes another button."""
    button, place = "start run", st.container()
    if twin := run_playing(context.db(), plan):
        said = (
            "is already playing this, so no other was started"
            if clicked
            else "is playing with these settings"
        )
        with place, st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"Run {twin.id} {said}.", width="content")
            button, clicked = "start another", st.button("Start another like it")
    if not clicked:
        return

    def try_and_start() -> tuple[int, str]:
        # A trial would load a served model only to end it again.
        answer = _try_first_request(plan, model, tasks) if model and not model.served else ""
        run_id, *others = context.supervisor().start(plan, tasks=tasks)
        if others:
            answer = (
                f"The model has {len(others) + 1} seeds, and each plays a run of its own, one after another."
            )
        return run_id, answer

    def show(started: tuple[int, str]) -> str:
        run_id, answer = started
        follow(run_id)
        if tasks is not None:
            visits.current().change("tasks", tasks.task_set.key)  # A reload loses a dropped file.
        return f"Started run {run_id}. {answer}".strip()

    with place:
        act = partial(tools.serve, try_and_start) if tools else try_and_start
        clicks.once((button, plan), act, show, "Trying one call" if model else "Starting")


def _try_first_request(plan: Plan, model: ModelSettings, tasks: TaskSource | None) -> str:
    try:
        request = first_request(plan, context.supervisor().address(plan.env), context.db(), tasks)
    except ServerFull:
        return "It waits for a slot on the server, so there was no trial call."
    return try_before_a_run(model, request.messages, request.tools, request.seed)
