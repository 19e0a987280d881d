"""Start a run, and watch it."""

import streamlit as st
from pydantic import ValidationError

from rollbook.backend.policies.registry import policy_names
from rollbook.backend.runs.plan import MAX_CONCURRENCY, MAX_EPISODES, MAX_STEPS, Plan, parse_pairs
from rollbook.db.errors import RollbookError
from rollbook.db.queries import count_episodes
from rollbook.db.records import EnvSpec
from rollbook.db.runs import get_run, recent_runs, return_curve
from rollbook.db.specialists import all_specialists
from rollbook.db.training import RECORDED
from rollbook.pages.components import charts, context, env_picker, learning_curve, model_form, run_status
from rollbook.pages.components.text import plain, show_error

A_MODEL = "A language model"
RUNS_LISTED = 200
COUNTED_EPISODES = 50_000


def render() -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("New run", anchor=False)
        if chosen := env_picker.choose():
            _form(chosen.target, chosen.server.spec)
    with right:
        _watched_run()
        if chosen:
            env_picker.describe(chosen)


def _form(target: str, spec: EnvSpec) -> None:
    first, second = st.columns(2)
    specialists = [f"specialist:{specialist.name}" for specialist in all_specialists(context.db())]
    names = [*policy_names(spec.name), A_MODEL, *specialists]
    policy: str | None
    opponent, extra = None, []
    if spec.seats:
        opponent, policy = (
            column.selectbox(plain(name.capitalize()), names, _place(seat.default_policy, names))
            for column, (name, seat) in zip((first, second), spec.seats.items(), strict=False)
        )
        first, second = st.columns(2)
        if spec.name == "code-duel":
            extra.append(f"difficulty={first.selectbox('Difficulty', [1, 2, 3])}")
    else:
        policy = first.selectbox("Policy", names)
    task = second.selectbox("Task", spec.tasks, index=None, placeholder="Default", accept_new_options=True)
    wants_model = bool({A_MODEL, *specialists} & {policy, opponent})
    model = model_form.choose() if wants_model else None
    first, second, third = st.columns(3)
    episodes = first.number_input("Episodes", 1, MAX_EPISODES, 100, help="Each has its own start.")
    attempts = second.number_input("Attempts", 1, 1000, 1, help="How often each start is played.")
    seed = third.number_input("Seed", 0, value=0, help="Start i has this seed plus i.")
    with st.expander("More options"):
        first, second = st.columns(2)
        max_steps = first.number_input("Step limit", 1, MAX_STEPS, None, placeholder="Default")
        concurrency = second.number_input("Connections", 1, MAX_CONCURRENCY, 4)
        reset = st.text_area("Reset arguments", placeholder="One KEY=VALUE a line")
        env_name = st.text_input("Store under the name", placeholder=spec.name)
    _mention_repeats(target, policy, task, seed)
    if st.button(
        "Start run", type="primary", icon=":material/play_arrow:", disabled=wants_model and not model
    ):
        try:
            if model:
                st.caption(plain(f"The model answers: {model.try_call().content[:80]}"))
                policy, opponent = (
                    f"llm:{model.name}" if name == A_MODEL else name for name in (policy, opponent)
                )
            plan = Plan(
                env=target,
                policy=policy,
                opponent=opponent,
                model=model.settings.model_copy(update={"model": model.name}) if model else None,
                task=task,
                episodes=episodes,
                attempts=attempts,
                seed=seed,
                max_steps=max_steps,
                concurrency=concurrency,
                reset=parse_pairs(line for line in extra + reset.splitlines() if line.strip()),
                env_name=env_name.strip() or None,
            )
            st.query_params["run"] = str(context.workers().start(plan)[0])
        except (RollbookError, ValidationError) as error:
            show_error(error)


def _mention_repeats(env: str, policy: str | None, task: str | None, seed: int) -> None:
    for run in recent_runs(context.db(), RUNS_LISTED):
        plan = run.plan
        same = (plan.get("env"), run.policy, plan.get("task")) == (env, policy, task)
        if same and plan["seed"] <= seed < (unused := plan["seed"] + plan["episodes"]):
            st.caption(f"Run {run.id} had this policy and seed. For other starts, set the seed to {unused}.")
            return


def _place(name: str, names: list[str]) -> int:
    return names.index(name) if name in names else 0


def _watched_run() -> None:
    asked = st.query_params.get("run", "")
    try:
        runs = [get_run(context.db(), int(asked))] if asked.isdecimal() else recent_runs(context.db(), 1)
    except RollbookError as error:
        show_error(error)
        return
    if not runs:
        st.info("Start a run, and its progress appears here. It goes on if you close this tab.")
    for run in runs:
        st.fragment(_progress, run_every=1 if run.active else None)(run.id, run.active)
        _other_runs(run.id)


def _other_runs(shown: int) -> None:
    def show_chosen() -> None:
        st.query_params["run"], st.session_state["other-run"] = str(st.session_state["other-run"]), None

    titles = {
        run.id: f"Run {run.id} · {run.env} · {run.policy} · {run.status}"
        for run in recent_runs(context.db(), RUNS_LISTED)
        if run.id != shown
    }
    if titles:
        st.selectbox(
            "Another run",
            list(titles),
            None,
            titles.__getitem__,
            key="other-run",
            on_change=show_chosen,
            placeholder="Show another run",
            label_visibility="collapsed",
        )


def _progress(run_id: int, was_active: bool) -> None:
    run = get_run(context.db(), run_id)
    if was_active and not run.active:
        st.rerun()
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(run_status.title(run), width="stretch")
            run_status.controls(run)
            run_status.review_link(run)
            if not run.active and st.button("Delete", icon=":material/delete:", type="tertiary"):
                run_status.confirm_delete(run)
        run_status.progress(run)
        if run.message:
            (st.error if run.status == "failed" else st.info)(plain(run.message))
        counted = not run.active and run.tally.episodes <= COUNTED_EPISODES
        if counted and (cut := count_episodes(context.db(), f"run:{run.id} status:truncated")):
            st.caption(f"Cut off at the step limit: {cut:,}.")
        if run.kind == RECORDED:
            learning_curve.show(run)
        elif curve := return_curve(context.db(), run):
            banded = run.tally.margin and run.tally.scored_starts > charts.LEAST_STARTS_FOR_A_BAR
            band = " The band is the 95% interval." if banded else ""
            st.caption(f"Mean return {plain(run.tally.describe())}.{band}")
            charts.show(
                charts.running_mean(curve, run.policy), "curve", "Episodes", "Mean return so far", 220
            )
