"""A run's progress, and the buttons that stop and resume it."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import streamlit as st

from rollbook.backend.analysis import reversals
from rollbook.backend.core.limits import DEFAULT_MAX_TURNS
from rollbook.backend.core.wording import plural
from rollbook.backend.holdout.sides import ABOUT_A_SIDE
from rollbook.backend.review.episodes import (
    apply_return_rule,
    count_episodes,
    delete_run,
    doomed_by,
    find_episodes,
    judge_by_rule,
    summaries,
)
from rollbook.backend.runs.amendments import resume_command
from rollbook.backend.runs.costs import spent
from rollbook.backend.runs.plan import as_list
from rollbook.backend.runs.tasks import ALL
from rollbook.backend.system.urls import MCP_URL, is_url
from rollbook.backend.tasks.built_in import OWN_TOOLS
from rollbook.db.episodes.imports import IMPORTED
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import Run
from rollbook.db.jsontext import as_text
from rollbook.db.recorded import PROXY, count_calls
from rollbook.db.recorded.attempts import AGENT
from rollbook.db.records import Json
from rollbook.db.records.profile import Profile
from rollbook.db.records.rules import default_return_rule
from rollbook.db.statistics.training import RECORDED
from rollbook.pages.components import analysis, clicks, context, frame, inputs, job_status, links, visits
from rollbook.pages.components.downloads import DownloadButton
from rollbook.pages.components.forms.profile_form import RETURN_HELP
from rollbook.pages.components.text import plain, show_error

SETTINGS_SHOWN = 600
PLANNED = ("play", AGENT)
"""The kinds of run that have a plan, and can go on with it."""
_JUDGE_AGAIN = "Change the success rule or the return"
_BADGES = {
    "queued": ":gray-badge[starting]",
    "running": ":blue-badge[running]",
    "stopping": ":orange-badge[stopping]",
    "stopped": ":orange-badge[stopped]",
    "interrupted": ":orange-badge[interrupted]",
    "failed": ":red-badge[failed]",
    "finished": ":green-badge[finished]",
}


def title(run: Run) -> str:
    badge, tally = _BADGES[run.status], run.tally
    if run.status == "finished" and tally.errors:
        every = tally.errors == tally.episodes
        badge = ":red-badge[all ended in error]" if every else ":orange-badge[finished with errors]"
    return f"**Run {run.id}** · {plain(run.name)} · {plain(run.policy)} {badge}"


def settings(run: Run) -> None:
    """What the run was asked to play."""
    if run.kind not in PLANNED:
        return
    plan, facts = run.plan, []
    if agent := plan.get("agent"):
        facts.append(f"{agent['program']} at {agent['upstream']}, for up to {agent['time_limit']:g} s each")
    if is_url(plan["env"]):
        facts.append(plan["env"])
    if plan.get("profile"):
        facts.append(f"profile {Profile.model_validate(plan['profile']).title}")
    if plan.get("about"):
        facts.append(plan["about"])
    elif plan.get("task"):
        facts.append("all tasks" if plan["task"] == ALL else f"task {', '.join(as_list(plan['task']))}")
    last_seed = plan["seed"] + plan["episodes"] - 1
    if tasks := plan.get("tasks"):
        facts.append(f"{plan['episodes']:,} of {plural(tasks['size'], 'task')}")
        facts.append(f"graded by {', '.join(tasks['graders'])}" if tasks["graders"] else "no grader")
        if tasks.get("second_opinion"):
            facts.append(f"second opinion by {tasks['second_opinion']}")
        facts += _tools_and_user(tasks)
    elif plan.get("starts"):
        facts.append(plural(plan["episodes"], "start"))
    elif plan.get("task") == ALL or len(as_list(plan.get("task"))) > 1:
        facts.append(f"seeds from {plan['seed']}")  # Each task has the same ones.
    else:
        facts.append(f"seed {last_seed}" if plan["episodes"] == 1 else f"seeds {plan['seed']} to {last_seed}")
    if wins := plan.get("until_wins"):
        facts.append(f"until {plural(wins, 'win')}, in at most {plan['attempts']:,} attempts each")
    elif plan["attempts"] > 1:
        facts.append(f"{plan['attempts']:,} attempts each")
    if run.seat:
        facts.append(f"as {run.seat} against {_opponent(run)}")
    if plan.get("ladder"):
        facts.append("rising difficulty")
    facts += [f"{name} {as_text(value)}" for name, value in plan["reset"].items()]
    if plan.get("max_steps"):
        facts.append(f"step limit {plan['max_steps']:,}")
    if model := plan.get("model"):
        facts.append(_model(model))
    st.caption(plain(" · ".join(facts)[:SETTINGS_SHOWN]))


def _model(model: Json) -> str:
    served = model.get("served")
    if not served:
        return f"{model.get('model') or 'model'} at {model['base_url']}"
    seed = "" if served["seed"] is None else f", of training seed {served['seed']}"
    return f"{model['saved']}{seed}, served for this run"


def _tools_and_user(tasks: Json) -> list[str]:
    facts = []
    if tasks["tools"] in OWN_TOOLS:
        facts.append("the shop's tools")
    elif tasks["tools"]:
        facts.append(f"tools of {tasks['tools'].removeprefix(MCP_URL)}")
    if tasks.get("user"):
        place = (
            f" at {tasks['user_model']['base_url']}"
            if (tasks.get("user_model") or {}).get("base_url")
            else ""
        )
        turns = plural(tasks.get("max_turns") or DEFAULT_MAX_TURNS, "turn")
        facts.append(f"simulated user {tasks['user']}{place}, for up to {turns}")
    return facts


def _opponent(run: Run) -> str:
    if named := run.plan.get("opponent"):
        return str(named)
    other_seat = list(summaries(context.db(), f"run:{run.id} -seat:{quote(run.seat)}", limit=1))
    return other_seat[0]["policy"] if other_seat else "the default policy"


def message(run: Run) -> None:
    job_status.waiting(run.job)
    job_status.notices(run.job)
    if run.kind in (PROXY, AGENT) and (remarks := run.job.result.get("remarks")):
        (st.error if run.job.result["lost"] else st.warning)(plain("\n".join(remarks)))
    if run.seed_warning:
        st.warning(plain(run.seed_warning))
    if run.message:
        went_wrong = run.status == "failed" or (run.tally.errors and run.tally.errors == run.tally.episodes)
        (st.error if went_wrong else st.info if run.active else st.warning)(plain(run.message))


def recorded_calls(run: Run) -> int:
    """Its job has the count, but that of a recorder which was killed is out of date."""
    if run.status == "interrupted":
        return count_calls(context.db(), run.id)
    return int(run.job.result.get("calls", 0))


def progress(run: Run) -> None:
    if run.kind == PROXY:
        st.caption(f"Recorded calls: {recorded_calls(run):,}. Ended episodes: {run.tally.episodes:,}.")
        return
    if run.kind == RECORDED:
        rate = f" · {run.job.rate:,.1f} a second" if run.active and run.job.rate else ""
        st.caption(f"Episodes recorded from training: {run.tally.episodes:,}{rate}")
        return
    if run.kind == IMPORTED:
        st.caption(f"Imported episodes: {run.total:,}")
        return
    errors = f"{run.tally.errors:,} ended in error" if run.tally.errors else ""
    job_status.bar(run.job, "episodes", after=errors)


def review_link(run: Run) -> None:
    if run.tally.episodes or (run.kind == PROXY and run.job.result.get("calls")):
        frame.link("review", "Review", q=f"run:{run.id}")


def cost(run: Run) -> None:
    """While it runs, its progress bar has the cost so far."""
    with st.container():
        if run.job.cost and not run.active:
            st.caption(plain(spent(context.db(), run)))


def next_steps(run: Run) -> None:
    wins, failures = (f"run:{run.id} success:{verdict} -split:held-out" for verdict in ("true", "false"))
    download = None
    with st.container(horizontal=True, vertical_alignment="center"):
        if any(summaries(context.db(), wins, limit=1)):
            about = "As JSONL, without any that you have labelled bad."
            download = DownloadButton("Download the wins", f"wins-{run.id}", type="primary", help=about)
        if run.plan.get("tasks") and run.tally.scored:
            if run.plan.get("about") != ABOUT_A_SIDE["held-out"]:
                options = {"where": f"run:{run.id} success:true", "per-instance": "1"}
                frame.link("export", "Export the best attempt at each task", ":material/download:", **options)
            # More attempts at a held-out task would be in no training file.
            if count_episodes(context.db(), failures):
                links.play_again(failures, "Play its failures again")
    with st.container():
        if download:
            download.serve(options={"where": f"run:{run.id} success:true -label:bad"})


def reversed_returns(run: Run) -> None:
    for found in _reversals(run.id, run.env, analysis.version()):
        way_out = (
            f"If every try is paid, open '{_JUDGE_AGAIN}', and set Return to last for every episode of "
            f"{found.env}. Otherwise check the success rule."
        )
        st.warning(plain(f"{reversals.describe(found)} {way_out}"))
        frame.link("review", "Review those two", q=f"id:{found.loss.episode},{found.win.episode}")


@st.cache_resource(max_entries=8, show_spinner=False)
def _reversals(run_id: int, env: str, version: analysis.Version) -> list[reversals.Reversal]:
    return reversals.in_run(context.db(), run_id, env)


def judge_again(run: Run) -> None:
    with st.expander(_JUDGE_AGAIN):
        about = "A filter that the successes match. With none, the run's first verdicts come back."
        _rule_form(run, "Success rule", "final.status:win", about, _apply_success_rule)
        _rule_form(run, "Return", _usual_return(run), RETURN_HELP, _apply_return_rule)
        about = "Episodes are matched and paired only where their returns are made alike."
        st.checkbox(
            plain(f"Make the return so for every episode of {run.env}"), key=f"all-{run.id}", help=about
        )


def _rule_form(run: Run, label: str, example: str, about: str, apply: Callable[[Run, str], str]) -> None:
    key, answer_key = f"{label}-{run.id}", f"{label}-{run.id}-answer"

    # As a callback it runs before the card is drawn, so the figures above the form are new.
    def submit() -> None:
        try:
            st.session_state[answer_key] = apply(run, st.session_state[key].strip())
        except RollbookError as error:
            st.session_state[answer_key] = error

    with st.form(f"{key}-form", border=False):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            with inputs.completing(key) if apply is _apply_success_rule else nullcontext():
                st.text_input(label, key=key, placeholder=example, help=about)
            st.form_submit_button("Apply", on_click=submit)
        answer = st.session_state.pop(answer_key, None)
        if isinstance(answer, RollbookError):
            show_error(answer)
        elif answer:
            st.success(plain(answer))


def _apply_success_rule(run: Run, rule: str) -> str:
    return judge_by_rule(context.db(), rule or None, f"run:{run.id}")


def _usual_return(run: Run) -> str:
    first = next(find_episodes(context.db(), f"run:{run.id}"), None)
    return default_return_rule(first.env_spec) if first else "sum"


def _apply_return_rule(run: Run, rule: str) -> str:
    rule = rule or _usual_return(run)
    where = f"env:{quote(run.env)}" if st.session_state[f"all-{run.id}"] else f"run:{run.id}"
    return str(apply_return_rule(context.db(), rule, where))


def controls(run: Run) -> None:
    """Only its own program can stop or continue a training loop."""
    if run.active and run.kind in (*PLANNED, PROXY):
        job_status.stop_button(run.job)
    if run.active or run.kind not in PLANNED:
        return
    if run.kind == AGENT:
        _what_to_type(run)
        return
    if run.status != "finished":
        clicked = st.button("Resume", key=f"resume-{run.id}", icon=":material/play_arrow:")
    else:
        clicked = run.tally.errors > run.tally.unanswered and st.button(
            "Retry errors", key=f"retry-{run.id}", icon=":material/replay:"
        )
    if clicked:
        resume = partial(context.supervisor().resume, run.id, retry_errors=run.status == "finished")
        clicks.once(("resume", run.id, run.status, run.tally.episodes), resume, busy="Starting")


def _what_to_type(run: Run) -> None:
    is_retry = run.status == "finished"
    if is_retry and run.tally.errors <= run.tally.unanswered:
        return
    with st.popover("Retry errors" if is_retry else "Resume", icon=":material/terminal:"):
        st.write("A page cannot start your agent. Type this in a terminal, with the same command at its end:")
        st.code(resume_command(run, *(["--retry-errors"] if is_retry else [])), "bash", wrap_lines=True)


@st.dialog("Delete this run?")
def confirm_delete(run: Run) -> None:
    count = len(doomed_by(context.db(), f"run:{run.id}").ids)
    st.markdown(title(run))
    st.write("This cannot be undone. Its labels and matches go too. Frozen datasets stay whole.")
    st.write("`rollbook compact` takes the last of its text out of the file.")
    if not st.button(f"Delete {plural(count, 'episode')}", type="primary"):
        return

    def show(deleted: int) -> str:
        visits.current().change("run", None)
        return f"Deleted run {run.id}, with {plural(deleted, 'episode')}."

    clicks.once(("delete run", run.id), lambda: delete_run(context.db(), run.id, count), show, "Deleting")
