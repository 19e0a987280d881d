"""A run's card: its progress while it plays, and its results afterwards."""

import streamlit as st

from rollbook.backend.review.episodes import count_episodes, is_agent_run
from rollbook.db.episodes.imports import IMPORTED
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import Run, get_run, return_curve
from rollbook.db.statistics.training import RECORDED, has_learning_curve
from rollbook.pages.components import (
    analysis,
    charts,
    context,
    frame,
    grader_trust,
    pass_mark,
    run_status,
)
from rollbook.pages.components.agent_summary import AgentSummary
from rollbook.pages.components.charts import learning_curve
from rollbook.pages.components.text import plain

COUNTED_EPISODES = 50_000


def show(run: Run) -> None:
    st.fragment(_progress, run_every=1 if run.active else None)(run.id, run.active)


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
