"""Starting a run of tasks, after a check of their tools and graders."""

import streamlit as st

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
from rollbook.pages.components.forms import (
    holdout_form,
    model_form,
    run_form,
    task_picker,
    task_setup,
    user_form,
)
from rollbook.pages.components.forms.run_form import A_MODEL
from rollbook.pages.components.forms.steps import Steps
from rollbook.pages.components.text import plain, showing_errors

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


def render(name: str, steps: Steps) -> None:
    with steps.what:
        picked = task_picker.choose(name)
        if picked is None:
            steps.wait_for("Choose the tasks first.")
            return
        side = holdout_form.offer_for(picked.source)
        source, tasks, has_model_user = picked.source, picked.tasks, picked.tasks.user == A_MODEL
        fields = _amounts(tasks, side)
    with picked.about_user:
        user_name = user_form.choose_name() if has_model_user else ""
    with steps.more:
        more = inputs.fold("More options", *_FOLDED)
    with more:
        task_setup.choose_limits(tasks)
        user_url = user_form.choose_endpoint() if has_model_user else ""
    tools = task_setup.load_tools(picked)
    with steps.who:
        usual = "scripted-careful" if name in BUILT_IN else A_MODEL
        fields["policy"] = inputs.choice("Policy", "policy", run_form.policy_choices(tasks.name), usual)
    grader_place = steps.judged.container()
    with grader_place:
        task_setup.choose_grader(source, tasks, tools, grader_place)
    with more:
        is_judged = A_MODEL in tasks.graders or (bool(tasks.graders) and _wants_second_opinion())
        fields |= _more(tasks)
        if name not in BUILT_IN:
            fields |= task_setup.choose_server_options()
        skip_check = inputs.switch("Start even if the check fails", "skip-check")
    is_played_by_model = run_form.needs_model(fields["policy"])
    wants_model = is_judged or is_played_by_model or (has_model_user and not user_url)
    with steps.who, st.container():
        model = model_form.choose() if wants_model else None
    with steps.judged, st.container():
        if is_judged:
            task_setup.choose_judge(tasks, model)
    lacks_model = wants_model and not model
    clicked = run_form.start_button(steps, lacks_model)
    with steps.answer, showing_errors():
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
        with steps.judged:
            check = _check(_as_checked(plan), tools.version, source, tools) if can_check else Check()
            _show_check(check, plan, about_columns)
        if check.faults and not skip_check:
            raise RollbookError(
                "The check under How it is judged failed. Choose another grader or column, or see More options."
            )
        run_form.start(clicked, plan, model if is_played_by_model else None, source, tools)
        with steps.prompt:
            if can_check and not (has_model_user and lacks_model):
                for warning in prompt_preview.show(plan, source, tools):
                    st.warning(plain(warning), icon=":material/warning:")
            if can_check and not lacks_model:
                run_form.show_estimate(plan, source, tools)


def _wants_second_opinion() -> bool:
    about = (
        "The grader's model, above, decides where a reply has rival answers, and where a short text fails."
    )
    return inputs.switch("Get a second opinion", "second-opinion", help=about)


def _amounts(tasks: TaskPlan, side: str) -> Json:
    with st.container(horizontal=True):
        episodes = run_form.choose_first("All" if side else f"All {tasks.size:,}")
        return {"episodes": episodes} | {
            name: inputs.field(Plan, name) for name in ("attempts", "until_wins")
        }


def _more(tasks: TaskPlan) -> Json:
    fields = run_form.choose_more(MODEL_CONCURRENCY, tasks.name)
    fields["seed"] = inputs.field(Plan, "seed", help="The policy's. Another gives other attempts.")
    more = inputs.several("More graders", "graders", GRADERS.names(), help="Each adds a named score.")
    tasks.graders += [name for name in more if name not in tasks.graders]
    return fields


def _show_check(check: Check, plan: Plan, about_columns: list[str]) -> None:
    with st.container(gap="xsmall"):
        for fault in check.faults:
            st.error(plain(fault), icon=":material/error:")
        for warning in check.warnings:
            st.warning(plain(warning), icon=":material/warning:")
        facts = [*about_columns, *check.facts, calls_to_come(plan)]
        st.markdown("\n".join(f"- {plain(fact)}" for fact in facts))


def _as_checked(plan: Plan) -> str:
    """Leaves out what the check does not depend on, since it may start servers."""
    return plan.model_dump_json(
        include={"env", "tasks", "episodes", "task"}, exclude={"tasks": {"user", "user_model", "max_turns"}}
    )


@st.cache_data(max_entries=20, show_spinner="Checking the tasks")
def _check(plan: str, version: str, _source: TaskSource, _tools: KeptTools) -> Check:
    return _tools.serve(lambda: check_run(Plan.model_validate_json(plan), _source))
