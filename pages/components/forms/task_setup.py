"""What the Run and Play pages share between the choice of tasks and their plan."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.envs.profiles.library import named_profile, profile_titles
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.play.dashboard_tools import KeptTools
from rollbook.backend.runs.plan import Plan, parse_lines
from rollbook.backend.runs.task_runs import need_user_for, plan_for, settle_reset
from rollbook.backend.scoring.graders.registry import GRADERS
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.built_in import OWN_TOOLS
from rollbook.backend.tasks.check import NO_RULE_FITS, fitting_grader, has_references
from rollbook.backend.tasks.environment import server_spec
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components import context, inputs, visits
from rollbook.pages.components.forms import model_form, tools_form
from rollbook.pages.components.forms.run_form import A_MODEL
from rollbook.pages.components.forms.task_picker import Picked

NO_GRADER = "None"
FOLDED = ("max-turns", "tool-timeout", "reset")
"""The options of these functions that belong under More options."""


def choose_limits(tasks: TaskPlan) -> None:
    with st.container(horizontal=True):
        if tasks.user:
            tasks.max_turns = inputs.field(TaskPlan, "max_turns")
        if tasks.tools not in ("", *OWN_TOOLS) and not is_url(tasks.tools):
            tasks.tool_timeout = inputs.field(TaskPlan, "tool_timeout")


def load_tools(picked: Picked) -> KeptTools | None:
    """Returns None while the tools cannot be used. Their own place says why."""
    if not picked.has_tools_ready:
        return None
    with picked.about_tools:
        return tools_form.load(picked.tasks, picked.for_notices)


def choose_grader(
    source: TaskSource, tasks: TaskPlan, tools: KeptTools | None, below: DeltaGenerator
) -> None:
    fitting = next(iter(tasks.graders), None)
    if not fitting:
        fitting = _fitting_grader(tasks.key, bool(tasks.tools), tools.version if tools else "", source, tools)
    about = "It gives each attempt its return, and says whether that is a success."
    grader = inputs.choice("Grader", "grader", [NO_GRADER, *GRADERS.names(), A_MODEL], fitting, help=about)
    tasks.graders = [] if grader == NO_GRADER else [grader]
    if grader == NO_GRADER and not fitting and has_references(source):
        below.warning(f"{NO_RULE_FITS} Choose '{A_MODEL}' as the grader.", icon=":material/warning:")


def choose_judge(tasks: TaskPlan, model: ModelSettings | None) -> None:
    """Unless it is a saved model, it is at the player's endpoint, and is sent none of the player's sampling."""
    name = model_form.choose_helper("Grader's model", "grader-model", model.name if model else "")
    usual = "By default: does the answer agree with the reference?"
    tasks.rubric = inputs.text("Rubric", "rubric", area=True, placeholder=usual).strip()
    judge = "llm:"
    try:
        judge, tasks.model = model_form.helper(name, model)
    except RollbookError as error:
        visits.current().faults.append(str(error))
    if A_MODEL in tasks.graders:
        tasks.graders[0] = judge
    else:
        tasks.second_opinion = judge


def choose_server_options() -> Json:
    profile = inputs.optional_choice("Profile", "profile", profile_titles(context.db()), placeholder="None")
    about = "For an OpenEnv server. A line such as `context={{ context }}` sends each task's value of that column."
    reset = inputs.text("Reset arguments", "reset", area=True, placeholder="One KEY=VALUE a line", help=about)
    return {"profile": profile, "reset": reset}


def make_plan(source: TaskSource, tasks: TaskPlan, chosen: Json) -> tuple[Plan, list[str]]:
    """Returns the plan, and what to say of the columns that its server's reset is sent."""
    need_user_for(tasks, source)
    fields: Json = chosen | {"reset": parse_lines(chosen.get("reset", ""))}
    if fields.get("profile"):
        fields["profile"] = named_profile(context.db(), fields["profile"])
    plan = plan_for(tasks, **fields)
    if not is_url(tasks.tools):
        return plan, []
    plan.reset, notes = _settled(plan.model_dump_json(include={"env", "tasks", "reset", "profile"}), source)
    return plan, notes


@st.cache_data(max_entries=20, show_spinner=False)
def _fitting_grader(
    key: str, has_tools: bool, version: str, _source: TaskSource, _tools: KeptTools | None
) -> str | None:
    return fitting_grader(_source, _tools.toolset if _tools else None, has_tools)


@st.cache_data(max_entries=20, ttl=600, show_spinner="Asking the server")
def _settled(plan: str, _source: TaskSource) -> tuple[Json, list[str]]:
    planned = Plan.model_validate_json(plan)
    return settle_reset(planned, _source, server_spec(planned.url, timeout=15, profile=planned.profile))
