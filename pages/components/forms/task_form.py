"""Starting a run of tasks, after a check of their tools and graders."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.core.limits import MAX_EPISODES
from rollbook.backend.play.dashboard_tools import KeptTools
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.task_runs import MODEL_CONCURRENCY, calls_to_come, check_run, on_one_side
from rollbook.backend.scoring.graders.registry import GRADERS
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.trials import Check
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json
from rollbook.pages.components import inputs, prompt_preview
from rollbook.pages.components.advice import for_this_page, showing_advice
from rollbook.pages.components.forms import (
    holdout_form,
    model_form,
    run_form,
    task_picker,
    task_setup,
    user_form,
)
from rollbook.pages.components.forms.run_form import A_MODEL
from rollbook.pages.components.text import plain

_FOLDED = (
    *task_setup.FOLDED,
    *(
        "max-steps",
        "connections",
        "graders",
        "name",
        "max-wait",
        "seed",
        "skip-check",
        "second-opinion",
        "user-url",
    ),
)


def render(name: str, details: DeltaGenerator) -> None:
    """`details` gets the tasks, their tools and user, the check and the first prompt, so that the form stays short."""
    with details:
        picked = task_picker.choose(name)
    if picked is None:
        return
    with details:
        side = holdout_form.offer_for(picked.source)
    source, tasks, has_model_user = picked.source, picked.tasks, picked.tasks.user == A_MODEL
    with picked.about_user:
        user_name = user_form.choose_name() if has_model_user else ""
    players_place, model_place = st.container(), st.container()
    fields = _amounts(tasks, side)
    more = inputs.fold("More options", *_FOLDED)
    with more:
        task_setup.choose_limits(tasks)
        user_url = user_form.choose_endpoint() if has_model_user else ""
    tools = task_setup.load_tools(picked)
    with players_place, st.container(horizontal=True):
        usual = "scripted-careful" if name in BUILT_IN else A_MODEL
        fields["policy"] = inputs.choice("Policy", "policy", run_form.policy_choices(tasks.name), usual)
        task_setup.choose_grader(source, tasks, tools, players_place)
    with more:
        is_judged = A_MODEL in tasks.graders or (bool(tasks.graders) and _wants_second_opinion())
        fields |= _more(tasks)
        if name not in BUILT_IN:
            fields |= task_setup.choose_server_options()
        skip_check = inputs.switch("Start even if the check fails", "skip-check")
    is_played_by_model = run_form.needs_model(fields["policy"])
    wants_model = is_judged or is_played_by_model or (has_model_user and not user_url)
    with model_place:
        model = model_form.choose() if wants_model else None
        if is_judged:
            task_setup.choose_judge(tasks, model)
    lacks_model = wants_model and not model
    clicked = run_form.start_button(lacks_model)
    with showing_advice(), _refusal_announced(clicked):
        inputs.check()
        if tools is None:
            raise RollbookError("The run cannot start until its Tools are ready.")
        if has_model_user and lacks_model:
            tasks.user = "llm:"
        elif has_model_user:
            user_form.settle(tasks, user_name, user_url, model)
        if side:
            fields = on_one_side(holdout_form.sides(source), side, fields)
        plan, about_columns = task_setup.make_plan(source, tasks, run_form.with_model(fields, model))
        can_check = bool(model) or not is_judged
        check = _check(_as_checked(plan), tools.version, source, tools) if can_check else Check()
        for fault in check.faults:
            picked.for_notices.error(plain(for_this_page(fault)), icon=":material/error:")
        with details:
            _show_check(check, plan, about_columns)
        if check.faults and not skip_check:
            raise RollbookError("The check failed. Choose another grader or column, or see More options.")
        if can_check and not lacks_model:
            run_form.show_estimate(plan, source, tools)
        run_form.start(clicked, plan, model if is_played_by_model else None, source, tools)
        if can_check and not (has_model_user and lacks_model):
            with details:
                for warning in prompt_preview.show(plan, source, tools):
                    st.warning(plain(warning), icon=":material/warning:")


@contextmanager
def _refusal_announced(clicked: bool) -> Iterator[None]:
    """The reason stands below the button, which may be below the screen."""
    try:
        yield
    except RollbookError as error:
        if clicked:
            st.toast(plain(for_this_page(str(error))), icon=":material/error:", duration="long")
        raise


def _wants_second_opinion() -> bool:
    about = (
        "The grader's model, above, decides where a reply has rival answers, and where a short text fails."
    )
    return inputs.switch("Get a second opinion", "second-opinion", help=about)


def _amounts(tasks: TaskPlan, side: str) -> Json:
    with st.container(horizontal=True):
        about = "The first so many."
        episodes = inputs.whole(
            "Tasks",
            "first",
            None,
            1,
            MAX_EPISODES,
            placeholder="All" if side else f"All {tasks.size:,}",
            help=about,
        )
        attempts = inputs.whole("Attempts", "attempts", 1, 1, 1000, help="How often each task is tried.")
        about = "A task gets no more attempts once it has this many successes."
        until_wins = inputs.whole("Until wins", "until-wins", None, 1, 1000, placeholder="Off", help=about)
    return {"episodes": episodes, "attempts": attempts, "until_wins": until_wins}


def _more(tasks: TaskPlan) -> Json:
    fields = run_form.choose_more(MODEL_CONCURRENCY, tasks.name)
    fields["seed"] = inputs.whole("Seed", "seed", 0, 0, help="The policy's. Another gives other attempts.")
    more = inputs.several("More graders", "graders", GRADERS.names(), help="Each adds a named score.")
    tasks.graders += [name for name in more if name not in tasks.graders]
    return fields


def _show_check(check: Check, plan: Plan, about_columns: list[str]) -> None:
    with st.container(gap="xsmall"):
        st.markdown("**Check**")
        for warning in check.warnings:
            st.warning(plain(for_this_page(warning)), icon=":material/warning:")
        st.markdown(
            "\n".join(f"- {plain(fact)}" for fact in [*about_columns, *check.facts, calls_to_come(plan)])
        )


def _as_checked(plan: Plan) -> str:
    """Leaves out what the check does not depend on, since it may start servers."""
    return plan.model_dump_json(
        include={"env", "tasks", "episodes", "task"}, exclude={"tasks": {"user", "user_model", "max_turns"}}
    )


@st.cache_data(max_entries=20, show_spinner="Checking the tasks")
def _check(plan: str, version: str, _source: TaskSource, _tools: KeptTools) -> Check:
    return _tools.serve(lambda: check_run(Plan.model_validate_json(plan), _source))
