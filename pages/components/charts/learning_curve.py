"""A training run's learning curve. Each point leads to its episodes."""

import plotly.graph_objects as go
import streamlit as st

from rollbook.db.jobs.runs import Run, get_run
from rollbook.db.statistics.training import RECORDED, Stage, imported_curve, learning_curve
from rollbook.pages.components import charts, context


def show(run: Run) -> None:
    if run.kind != RECORDED:
        show_together([run.id])
    elif stages := learning_curve(context.db(), run.id):
        _chart(str(run.id), run.policy, stages)
    else:
        st.caption("The learning curve starts when the first episode ends.")


def show_together(run_ids: list[int]) -> None:
    """One curve for imported runs, if they have training steps."""
    if stages := imported_curve(context.db(), run_ids):
        _chart(",".join(map(str, run_ids)), get_run(context.db(), run_ids[0]).policy, stages)


def _chart(runs: str, policy: str, stages: list[Stage]) -> None:
    st.caption("Each point is a mean return with its 95% interval. Click one to review its episodes.")
    figure = go.Figure(layout={"showlegend": False}).add_scatter(
        x=[stage.last for stage in stages],
        y=[stage.tally.mean for stage in stages],
        error_y={"array": [stage.tally.margin for stage in stages], "thickness": 1, "width": 0},
        text=[f"{_steps(stage)}: {stage.tally.describe()}" for stage in stages],
        customdata=[[f"run:{runs} step:{stage.first}..{stage.last}"] for stage in stages],
        hoverinfo="text",
        mode="lines+markers",
        marker_size=7,
        line_color=charts.policy_colours()(policy),
    )
    if stages[-1].last - stages[0].last < 10:
        figure.update_xaxes(dtick=1)
    charts.show_linked(figure, f"learning-{runs}", "Training step", "Mean return", 260)


def _steps(stage: Stage) -> str:
    return f"Step {stage.last:,}" if stage.first == stage.last else f"Steps {stage.first:,} to {stage.last:,}"
