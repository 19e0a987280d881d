"""Starting a run of the tasks that some episodes, or a dataset's validation split, had."""

from functools import partial

import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.runs import replays
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.replays import Replay, Replays
from rollbook.backend.runs.supervisor import refuse_code
from rollbook.backend.runs.task_runs import MODEL_CONCURRENCY, share_budget
from rollbook.backend.tasks.built_in import OWN_TOOLS
from rollbook.db.filters.syntax import quote
from rollbook.pages.components import clicks, context, frame, inputs, prompt_preview, visits
from rollbook.pages.components.forms import holdout_form, model_form, run_form
from rollbook.pages.components.forms.steps import Steps
from rollbook.pages.components.text import plain, showing_errors


def render(steps: Steps) -> None:
    with steps.what:
        found = _choose_tasks()
        if found is None:
            steps.wait_for("Choose the tasks first.")
            return
        with st.container(horizontal=True):
            most = run_form.choose_first(f"All {found.tasks:,}")
            attempts = inputs.field(Plan, "attempts")
        found = found.first(most) if most else found
        _describe(found)
    first = found.runs[0]
    with steps.who:
        names = run_form.policy_choices(first.tasks.name if first.tasks else first.fields["env"])
        policy = inputs.choice("Policy", "policy", names, run_form.A_MODEL)
        with st.container():
            model = model_form.choose() if run_form.needs_model(policy) else None
        with st.container():
            if model and f"policy:{quote(f'llm:{model.name}')}" in (inputs.given("where") or "").split():
                st.info("This is the model that played them before. For a teacher, choose a stronger one.")
    steps.judged.caption("As these tasks were before: by the same graders, profile or environment.")
    with steps.more, inputs.fold("More options", "connections"):
        connections = inputs.field(Plan, "concurrency", "connections", default=MODEL_CONCURRENCY)
    lacks_model = run_form.needs_model(policy) and not model
    clicked = run_form.start_button(steps, lacks_model)
    with steps.answer, showing_errors():
        inputs.check()
        if lacks_model:
            steps.prompt.caption("This comes once there is a model.")
            return
        fields = run_form.with_model(
            {"policy": policy, "attempts": attempts, "concurrency": connections}, model
        )
        plans = [_plan(replay, found.tasks, model, fields) for replay in found.runs]
        for plan in plans:
            refuse_code(plan)
        if len(plans) == 1:
            run_form.start(clicked, plans[0], model, first.source)
        elif clicked:
            clicks.once(("start again", plans), partial(_start, plans, found.runs), _show, "Starting")
        with steps.prompt:
            _preview(plans[0], first)
            for plan, replay in zip(plans, found.runs, strict=True):
                run_form.show_estimate(plan, replay.source)


def _preview(plan: Plan, replay: Replay) -> None:
    """A link alone must not call a server or start the user's tools, so those wait for a click."""
    calls_out = bool(plan.url) or bool(plan.tasks and plan.tasks.tools not in ("", *OWN_TOOLS))
    with st.container():
        if not calls_out or st.toggle("Show the first prompt, which starts the tasks' server or tools"):
            prompt_preview.show(plan, replay.source)


def _choose_tasks() -> Replays | None:
    """A link may name a dataset, or a run whose file is to be played, in the filter's place."""
    dataset, like, db = inputs.given("dataset"), inputs.given("like") or "", context.db()
    if dataset:
        _name_the_tasks(f"The validation tasks of {dataset}")
        find = partial(replays.of_dataset, db, dataset, "validation")
    elif like.isdecimal() and len(like) < 19:
        _name_the_tasks(f"The task file of run {like}")
        find = partial(replays.of_run, db, int(like), holdout_form.choose_side())
    else:
        about = "The tasks of these episodes are played once more, with the tools and graders that they had."
        where = inputs.filter_box(
            "Filter", "where", placeholder="Such as run:3 success:false", help=about
        ).strip()
        if not where:
            st.info("Give a filter, or press 'Play these again' beside a list of episodes.")
            return None
        find = partial(replays.of_episodes, db, where)
    key = visits.current().scoped(f"replays-{find.args[1:]}")
    with showing_errors(), st.spinner("Finding the tasks"):
        # Once a visit, so that a run which has started does not change the tasks that the form stands for.
        if key not in st.session_state:
            st.session_state[key] = find()
    found: Replays | None = st.session_state.get(key)
    return found


def _name_the_tasks(title: str) -> None:
    with frame.buttons_beside(plain(title)):
        st.button("Choose by a filter", type="tertiary", on_click=_forget_the_link)


def _forget_the_link() -> None:
    for name in ("dataset", "like", "split"):
        visits.current().change(name, None)


def _describe(found: Replays) -> None:
    st.markdown("\n".join(f"- {plain(replay.describe())}" for replay in found.runs))
    for note in found.notes():
        st.warning(plain(note), icon=":material/warning:")


def _plan(replay: Replay, all_tasks: int, model: ModelSettings | None, fields: dict[str, object]) -> Plan:
    """Several runs share a budget by their numbers of tasks."""
    plan = replay.plan(**fields).model_copy(deep=True)
    if plan.tasks:
        share_budget(plan.tasks, model.budget if model else None)
    if model and model.budget:
        plan.limit_cost(model.budget * len(replay.chosen) / all_tasks)
    return plan


def _start(plans: list[Plan], runs: list[Replay]) -> list[int]:
    start = context.supervisor().start
    return [start(plan, tasks=replay.source)[0] for plan, replay in zip(plans, runs, strict=True)]


def _show(run_ids: list[int]) -> str:
    run_form.follow(run_ids[0])
    return f"Started {plural(len(run_ids), 'run')}."
