"""What is stored, and how well each policy does."""

from collections import defaultdict

import streamlit as st

from rollbook.backend.analysis.tasks import margins_with_seeds
from rollbook.backend.review.episodes import (
    agent_envs,
    as_listed,
    count_episodes,
    count_labels,
    deletion_notice,
)
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import Run, recent_runs
from rollbook.db.statistics import tallies
from rollbook.db.statistics.grouping import TRIES
from rollbook.db.statistics.tallies import Tally
from rollbook.pages.components import (
    analysis,
    charts,
    context,
    examples,
    frame,
    linked_table,
    next_steps,
    run_status,
    ways_in,
)
from rollbook.pages.components.agent_summary import ALWAYS_FRESH, AgentSummary
from rollbook.pages.components.charts import strategy_chart
from rollbook.pages.components.linked_table import count_cell
from rollbook.pages.components.text import plain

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
    st.header("From your tasks to a better model", anchor=False)
    st.write(
        "Rollbook collects an agent's episodes, lets you review them, and turns the good ones into training data."
    )
    st.subheader("What do you have?", anchor=False)
    ways_in.show()


def _stored(was_live: bool) -> None:
    runs = recent_runs(context.db(), RUNS_SHOWN)
    if was_live and not any(run.active for run in runs):
        st.rerun()
    stored = tallies.by_policy(context.db())
    to_do = st.container(gap="xsmall")
    left, right = st.columns([4, 3], gap="large")
    with right:
        _figures(stored)
        _runs(runs)
    with left:
        _results(stored, was_live)
    # Last, since in a large database it takes longest.
    with to_do:
        next_steps.show(is_busy=was_live and sum(tally.episodes for tally in stored.values()) > ALWAYS_FRESH)


def _figures(stored: dict[tuple[str, str], Tally]) -> None:
    labels = count_labels(context.db())
    figures = {
        "Episodes": count_cell(count_episodes(context.db(), as_listed(context.db(), ""))),
        "Labelled": count_cell(sum(labels.values()), "label:good,bad,unsure root:none"),
        "Good": count_cell(labels.get("good", 0), "label:good root:none"),
        "Void": count_cell(sum(tally.void for tally in stored.values()), TRIES, "outcome:void")._replace(
            title=VOID
        ),
    }
    with st.container(key="figures"):
        linked_table.show("Stored", list(figures), [list(figures.values())])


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
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Recent runs", anchor=False)
        frame.link("collect", "Collect more", ":material/add:")
    examples.show()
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
