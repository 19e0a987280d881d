"""What is stored, and how well each policy does."""

from collections import defaultdict

import streamlit as st

from rollbook.backend.analysis.tasks import margins_with_seeds
from rollbook.backend.policies.registry import policy_names
from rollbook.backend.review.episodes import agent_envs, count_labels, deletion_notice
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.task_runs import plan_for
from rollbook.backend.tasks.built_in import SHOP, shop_tasks
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import Run, recent_runs
from rollbook.db.statistics import tallies
from rollbook.db.statistics.tallies import Tally
from rollbook.pages.components import analysis, charts, clicks, context, frame, run_status
from rollbook.pages.components.agent_summary import AgentSummary
from rollbook.pages.components.charts import strategy_chart
from rollbook.pages.components.forms.env_picker import REMOTE
from rollbook.pages.components.forms.task_picker import A_FILE
from rollbook.pages.components.text import plain

FIRST_BATCH_STARTS = 250
AGENT_BATCH_TASKS = 40
AGENT_BATCH_ATTEMPTS = 4
RUNS_SHOWN = 8
AGENT_ENVS_SHOWN = 8
VOID = "Tries that a fault of the server, the endpoint or a grader ended. They are in no rate or mean."


def render() -> None:
    if notice := deletion_notice(context.db()):
        st.warning(notice)
    runs = recent_runs(context.db(), RUNS_SHOWN)
    if runs or tallies.by_policy(context.db()):
        live = any(run.active for run in runs)
        st.fragment(_stored, run_every=1 if live else None)(live)
    else:
        _welcome()


def _welcome() -> None:
    policies = policy_names("blackjack")
    st.header("Run, review, export", anchor=False)
    st.write(
        f"Nothing is stored yet. Let {len(policies)} policies play the same {FIRST_BATCH_STARTS} hands of "
        "Blackjack. Then replay the hands, label the good ones and download them as training data."
    )
    st.write(
        f"Or let scripted agents of three levels of skill use tools to answer {AGENT_BATCH_TASKS} questions, "
        f"{AGENT_BATCH_ATTEMPTS} times each. Neither batch needs a model or a key."
    )
    with st.container(horizontal=True):
        plays_hands = st.button("Play a first batch", type="primary", icon=":material/play_arrow:")
        plays_tasks = st.button("Play an agent batch", icon=":material/build:")
    if plays_tasks:
        clicks.once("agent batch", _play_agent_batch, busy="Starting the agents")
    if plays_hands:
        clicks.once("first batch", _play_first_batch, busy="Starting the environment server")
    frame.link("run", "Or run a model on your own tasks", env=A_FILE)
    frame.link("run", "Or run against your own server", env=REMOTE)
    frame.link("record", "Or record your own agent")
    frame.link("import", "Or import the episodes that you have")


def _play_first_batch() -> None:
    policies = policy_names("blackjack")
    plans = [Plan(env="blackjack", policy=policy, episodes=FIRST_BATCH_STARTS) for policy in policies]
    context.supervisor().start(*plans)


def _play_agent_batch() -> None:
    source, tasks = shop_tasks()
    scripts = [policy for policy in policy_names(SHOP) if policy.startswith("scripted-")]
    plans = [
        plan_for(tasks, AGENT_BATCH_TASKS, policy=each, attempts=AGENT_BATCH_ATTEMPTS) for each in scripts
    ]
    context.supervisor().start(*plans, tasks=source)


def _stored(was_live: bool) -> None:
    runs = recent_runs(context.db(), RUNS_SHOWN)
    if was_live and not any(run.active for run in runs):
        st.rerun()
    stored, labels = tallies.by_policy(context.db()), count_labels(context.db())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.metric("Episodes", f"{sum(tally.episodes for tally in stored.values()):,}")
        st.metric("Labelled", f"{sum(labels.values()):,}")
        st.metric("Good", f"{labels.get('good', 0):,}")
        st.metric("Void", f"{sum(tally.void for tally in stored.values()):,}", help=VOID)
        # A link, since `st.switch_page` beside a fragment that reruns on a timer can leave a blank page.
        frame.main_link("review", "Review episodes", ":material/rate_review:")
    left, right = st.columns([4, 3], gap="large")
    with left:
        _results(stored, was_live)
    with right:
        _runs(runs)


def _results(stored: dict[tuple[str, str], Tally], live: bool) -> None:
    """Agents come first. Their mean returns are left out where they only repeat their success."""
    summaries = {}
    for env in agent_envs(context.db())[:AGENT_ENVS_SHOWN]:
        episodes = sum(tally.episodes for (place, _), tally in stored.items() if place.startswith(env))
        summary = AgentSummary(f"env:{quote(env)}", episodes, by="policy", live=live)
        if not summary.is_empty:
            summaries[env] = summary
    if summaries:
        st.subheader("Agents", anchor=False)
    rest = dict(stored)
    for env, summary in summaries.items():
        st.markdown(f"**{plain(env)}**")
        summary.show()
        if summary.covers_returns:
            for stats in summary.groups:
                rest.pop((env, stats.group), None)
    if not summaries or any(tally.scored for tally in rest.values()):
        _returns(rest, live)


def _returns(stored: dict[tuple[str, str], Tally], live: bool) -> None:
    st.subheader("Mean return by policy", anchor=False)
    by_env: dict[str, dict[str, Tally]] = defaultdict(dict)
    for (env, policy), tally in stored.items():
        if tally.scored:
            by_env[env][policy] = tally
    if not by_env:
        st.caption("No episode has a return yet.")
    for number, (env, by_policy) in enumerate(by_env.items()):
        st.markdown(f"**{plain(env)}**")
        if any("@" in policy for policy in by_policy):
            analysis.warn_of_seen(f"env:{quote(env)}", live=live)
        height = 80 + 52 * len(by_policy)
        figure = charts.means(by_policy, margins_with_seeds(context.db(), f"env:{quote(env)}"))
        charts.show(figure, f"means-{number}", "Mean return, with 95% interval", "Policy", height)
        if "blackjack" in env.lower():
            strategy_chart.show(env, list(by_policy), f"strategy-{number}")


def _runs(runs: list[Run]) -> None:
    st.subheader("Recent runs", anchor=False)
    for run in runs:
        with st.container(border=True, gap="xsmall"):
            with frame.buttons_beside(run_status.title(run)):
                run_status.review_link(run)
                frame.link("run", "Details", ":material/monitoring:", run=str(run.id))
            run_status.settings(run)
            if run.status != "finished" or run.tally.errors:
                with st.container(horizontal=True, vertical_alignment="center"):
                    run_status.progress(run)
                    run_status.controls(run)
                run_status.message(run)
