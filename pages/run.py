"""Start a run, and watch it."""

from collections.abc import Callable
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.core.environment import has_one_game, takes_seed
from rollbook.backend.core.limits import MAX_EPISODES
from rollbook.backend.envs.profiles.apply import with_profile
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.openenv.missing_lines import missing_lines
from rollbook.backend.review.episodes import count_episodes, is_agent_run
from rollbook.backend.runs.plan import Plan, parse_lines
from rollbook.backend.runs.server_info import ServerInfo
from rollbook.backend.runs.supervisor import repeated_run, runs_under_way
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.db.episodes.imports import IMPORTED
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import Run, get_run, recent_runs, return_curve
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import Profile
from rollbook.db.statistics.training import RECORDED, has_learning_curve
from rollbook.pages.components import (
    analysis,
    charts,
    context,
    frame,
    grader_trust,
    inputs,
    pass_mark,
    prompt_preview,
    run_status,
    visits,
)
from rollbook.pages.components.agent_summary import AgentSummary
from rollbook.pages.components.charts import learning_curve
from rollbook.pages.components.forms import (
    env_picker,
    instructions_draft,
    model_form,
    profile_form,
    replay_form,
    run_form,
    task_form,
)
from rollbook.pages.components.forms.env_picker import Chosen
from rollbook.pages.components.forms.task_picker import A_FILE
from rollbook.pages.components.links import AGAIN
from rollbook.pages.components.text import plain, show_error, showing_errors

RUNS_LISTED = 200
PLAYS_OF_A_TASK = 5
COUNTED_EPISODES = 50_000


def render() -> None:
    left, right = st.columns([2, 3], gap="large")
    below = st.container()
    with left:
        st.subheader("New run", anchor=False)
        name = env_picker.choose_name(A_FILE, *BUILT_IN, AGAIN)
    if name in (A_FILE, *BUILT_IN, AGAIN):
        _tasks(name, left, right)
        return
    with left:
        chosen = env_picker.reach(name)
        show_preview = _form(chosen, below) if chosen else None
    with right:
        _watched_run()
        if chosen:
            env_picker.describe(chosen)
    # Last, since it waits for the server.
    if show_preview:
        show_preview()


def _tasks(name: str, left: DeltaGenerator, right: DeltaGenerator) -> None:
    """Only a run that was asked for is shown, since the latest of another would push the tasks out of sight."""
    with right.container():
        if inputs.given("run"):
            _watched_run()
    with left:
        if name == AGAIN:
            replay_form.render(right.container())
        else:
            task_form.render(name, right.container())


def _form(chosen: Chosen, below: DeltaGenerator) -> Callable[[], None] | None:
    """Returns what draws the preview of its prompt, if it has one."""
    spec, profile, fault, drafting = chosen.server.spec, None, None, None
    editor, preview = below.columns(2, gap="large")
    try:
        with st.container(gap="xxsmall"):
            start, known_fields = profile_form.choose(chosen.target, spec)
        in_the_form = st.container()
        if start:
            with editor:
                st.subheader("Profile", anchor=False)
                drafting = st.container()  # It is filled once the model is known.
                profile = profile_form.edit(start, known_fields, spec, in_the_form)
                spec = with_profile(spec, profile)
                profile_form.offer_saving(profile, start)
    except RollbookError as error:
        fault = error
        with preview:
            show_error(error)
    fields = _players(spec, chosen.server, profile)
    fields["profile"] = profile
    wants_model = any(map(run_form.needs_model, (fields["policy"], fields["opponent"])))
    with st.container():
        model = model_form.choose() if wants_model else None
    fields |= _amounts(spec)
    clicked = run_form.start_button(wants_model and not model)

    def make_plan() -> Plan:
        if fault:
            raise RollbookError("The run cannot start until the profile below is corrected.")
        if missing_lines(spec, for_a_model=wants_model):
            how = "Fill in 'Dialect, as TOML'" if profile else f"Choose '{profile_form.DRAFT}' as the Profile"
            raise RollbookError(f"The run cannot start until the server's dialect is stated. {how} above.")
        inputs.check()
        return _plan(chosen.target, fields, model)

    if drafting:
        with drafting:
            instructions_draft.offer(chosen.target, make_plan, model)
    with showing_errors():
        plan = make_plan()
        run_form.show_estimate(plan)
        run_form.start(clicked, plan, model)
        if takes_seed(spec) and (run := repeated_run(context.db(), plan)):
            unused = run.plan["seed"] + run.plan["episodes"]
            st.caption(f"Run {run.id} had this policy and seed. For other starts, set the seed to {unused}.")
        if profile or wants_model or is_url(chosen.target):
            return partial(_preview, plan, preview if profile else editor, st.container())
    return None


def _preview(plan: Plan, place: DeltaGenerator, warnings: DeltaGenerator) -> None:
    with place:
        st.subheader("Preview", anchor=False)
        for warning in prompt_preview.show(plan):
            warnings.warning(plain(warning), icon=":material/warning:")


def _players(spec: EnvSpec, server: ServerInfo, profile: Profile | None) -> Json:
    names = run_form.policy_choices(spec.name)
    fields: Json = {"opponent": None, "difficulty": None}
    with st.container(horizontal=True):
        for role, (name, seat) in zip(("opponent", "policy"), spec.seats.items(), strict=False):
            fields[role] = inputs.choice(plain(name[:1].upper() + name[1:]), role, names, seat.default_policy)
    with st.container(horizontal=True):
        if not spec.seats:
            fields["policy"] = inputs.choice(
                "Policy", "policy", names, run_form.A_MODEL if spec.dialect else None
            )
        elif spec.name == "code-duel":
            fields["difficulty"] = inputs.choice("Difficulty", "difficulty", ["1", "2", "3"])
        fields["task"] = env_picker.choose_task(server, profile, for_a_run=True)
    return fields


def _amounts(spec: EnvSpec) -> Json:
    fields: Json = {}
    with st.container(horizontal=True):
        about = "Each has its own start."
        fields["episodes"] = inputs.whole(
            "Episodes", "episodes", _usual_episodes(spec), 1, MAX_EPISODES, help=about
        )
        about = "How often each start is played."
        fields["attempts"] = inputs.whole("Attempts", "attempts", 1, 1, 1000, help=about)
        fields["seed"] = inputs.whole("Seed", "seed", 0, 0, help="Start i has this seed plus i.")
    with inputs.fold("More options", "max-steps", "connections", "reset", "name", "max-wait"):
        fields |= run_form.choose_more(1 if has_one_game(spec) else 4, spec.name)
        fields["reset"] = inputs.text(
            "Reset arguments", "reset", area=True, placeholder="One KEY=VALUE a line"
        )
    return fields


def _usual_episodes(spec: EnvSpec) -> int:
    """A hand-written server has a few tasks, often with one game each, and only a model can play it."""
    return max(len(spec.tasks) * PLAYS_OF_A_TASK, 10) if spec.dialect else 100


def _plan(target: str, chosen: Json, model: ModelSettings | None) -> Plan:
    fields = dict(chosen)
    if difficulty := fields.pop("difficulty"):
        fields["reset"] = f"difficulty={difficulty}\n{fields['reset']}"
    fields["reset"] = parse_lines(fields["reset"])
    return Plan(env=target, **run_form.with_model(fields, model))


def _watched_run() -> None:
    asked = inputs.given("run") or ""
    is_id = asked.isdecimal() and len(asked) < 20
    with showing_errors():
        runs = [get_run(context.db(), int(asked))] if is_id else recent_runs(context.db(), 1)
        if not runs:
            st.info("Start a run, and its progress appears here. It goes on if you close this tab.")
        for run in runs:
            st.fragment(_progress, run_every=1 if run.active else None)(run.id, run.active)
            _other_runs(run.id)


def _show_run(run_id: int) -> None:
    visits.current().change("run", str(run_id))


def _other_runs(shown: int) -> None:
    with st.container(gap="xxsmall"):
        for run in runs_under_way(context.db()):
            if run.id != shown:
                label = plain(f"Also under way: run {run.id} · {run.name} · {run.policy}")
                show = partial(_show_run, run.id)
                st.button(
                    label, f"show-run-{run.id}", icon=":material/visibility:", type="tertiary", on_click=show
                )
    titles = {
        run.id: f"Run {run.id} · {run.name} · {run.policy} · {run.status}"
        for run in recent_runs(context.db(), RUNS_LISTED)
        if run.id != shown
    }
    inputs.menu("Another run", "other-run", titles, _show_run, "Show another run")


def _progress(run_id: int, was_active: bool) -> None:
    run = get_run(context.db(), run_id)
    if was_active and not run.active:
        st.rerun()
    with st.container(border=True):
        with frame.buttons_beside(run_status.title(run)):
            run_status.controls(run)
            run_status.review_link(run)
            if not run.active and st.button("Delete", icon=":material/delete:", type="tertiary"):
                run_status.confirm_delete(run)
        run_status.settings(run)
        run_status.progress(run)
        run_status.cost(run)
        run_status.message(run)
        with st.container():
            pass_mark.show(run)
        says_all = _how_agents_did(run)
        counted = not run.active and run.tally.episodes <= COUNTED_EPISODES
        if counted and (cut := count_episodes(context.db(), f"run:{run.id} status:truncated")):
            st.caption(f"Cut off at the {'time' if run.plan.get('agent') else 'step'} limit: {cut:,}.")
        if not run.active and run.tally.episodes:
            run_status.next_steps(run)
            if counted and run.plan.get("tasks"):
                with st.container(gap="xsmall"):
                    grader_trust.show(f"run:{run.id}")
            with st.container():
                run_status.reversed_returns(run)
            run_status.judge_again(run)
        if run.kind == RECORDED or (run.kind == IMPORTED and has_learning_curve(context.db(), run.id)):
            learning_curve.show(run)
        elif not says_all and (curve := return_curve(context.db(), run)):
            analysis.warn_of_seen(f"run:{run.id}", live=run.active)
            banded = run.tally.margin and run.tally.returns.tasks > charts.LEAST_STARTS_FOR_A_BAR
            band = " The band is the 95% interval." if banded else ""
            st.caption(f"Mean return {plain(run.tally.describe())}.{band} {plain(run.mean_caveat)}")
            charts.show(
                charts.running_mean(curve, run.policy), "curve", "Episodes", "Mean return so far", 220
            )


def _how_agents_did(run: Run) -> bool:
    """Gives whether that leaves nothing for the mean return to add."""
    if not (run.tally.episodes and is_agent_run(context.db(), run.id)):
        return False
    where = f"run:{run.id} seat:{quote(run.seat)}" if run.seat else f"run:{run.id}"
    summary = AgentSummary(
        where, run.tally.episodes, by=None if run.kind in run_status.PLANNED else "policy", live=run.active
    )
    if not summary.is_empty:
        summary.show()
    if summary.covers_returns and run.mean_caveat:
        st.caption(plain(run.mean_caveat))
    return summary.covers_returns
