"""A recorded run's learning curve. Each point leads to its episodes."""

import plotly.graph_objects as go
import streamlit as st

from rollbook.db.runs import Run
from rollbook.db.training import Stage, learning_curve
from rollbook.pages.components import charts, context


def show(run: Run) -> None:
    if not (stages := learning_curve(context.db(), run.id)):
        st.caption("The learning curve starts when the first episode ends.")
        return
    st.caption("Each point is a mean return with its 95% interval. Click one to review its episodes.")
    charts.show_linked(_figure(run, stages), f"learning-{run.id}", "Training step", "Mean return", 260)


def _figure(run: Run, stages: list[Stage]) -> go.Figure:
    return go.Figure(layout={"showlegend": False}).add_scatter(
        x=[stage.last for stage in stages],
        y=[stage.tally.mean for stage in stages],
        error_y={"array": [stage.tally.margin for stage in stages], "thickness": 1, "width": 0},
        text=[f"Steps {s.first:,} to {s.last:,}: {s.tally.describe()}" for s in stages],
        customdata=[[f"run:{run.id} step:{stage.first}..{stage.last}"] for stage in stages],
        hoverinfo="text",
        mode="lines+markers",
        marker_size=7,
        line_color=charts.policy_colours()(run.policy),
    )
