"""Plotly figures. A policy has the same colour in all of them."""

import html
import sys
from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from rollbook.db.statistics import tallies
from rollbook.db.statistics.tallies import Tally
from rollbook.pages.components import context, frame
from rollbook.pages.components.charts import axes
from rollbook.pages.components.linked_table import review_url
from rollbook.pages.components.text import chart_text

# Mid-tones that stand out on both themes.
GREY = "#7d8590"
PALETTE = (
    *("#3b82f6", "#e8830c", "#12a37f", "#d6589f", "#8b6cf0", "#b59410"),
    *("#1aa6c4", "#e5534b", GREY, "#6a9f1e", "#a5683a", "#b04fd0"),
)
DIVERGING = [[0, "#f0a04b"], [0.5, "#e6e6e6"], [1, "#6ea8fe"]]
POINTS_LISTED = 500
LEAST_STARTS_FOR_A_BAR = 5
"""With fewer, an interval is so wide that drawing it would flatten the rest. The text still gives it."""


def policy_colours() -> Callable[[str], str]:
    """Call this once for a chart. A policy whose own colour is taken there gets one that is not."""
    places = {policy: place for place, policy in enumerate(tallies.policies_by_age(context.db()))}
    given: dict[str, str] = {}

    def colour(policy: str) -> str:
        if policy not in given:
            own = PALETTE[places.setdefault(policy, len(places)) % len(PALETTE)]
            given[policy] = next((each for each in (own, *PALETTE) if each not in given.values()), own)
        return given[policy]

    return colour


def show(figure: go.Figure, key: str, x: str, y: str, height: int = 260, **options: Any) -> Any:
    axes.fit(figure, "y")
    figure.update_layout(height=height, xaxis_title=x, yaxis_title=y)
    return place(figure, key, **options)


def place(figure: go.Figure, key: str, top: int = 10, **options: Any) -> Any:
    """Shows a figure that has labelled its own axes."""
    figure.update_layout(margin={"l": 0, "r": 10, "t": top, "b": 0})
    return st.plotly_chart(figure, key=key, config={"displayModeBar": False}, **options)


def show_linked(figure: go.Figure, key: str, x: str, y: str, height: int = 260) -> None:
    """A chart whose points lead to the Review page. Each point's `customdata` is a list of one filter."""
    points = show(figure, key, x, y, height, on_select="rerun", selection_mode="points").selection.points
    frame.mount("point_links", f"{key}-points", links=_links_of(figure, x)[:POINTS_LISTED])
    for point in points:
        if where := point["customdata"][0]:
            # A page load: `st.switch_page` from a fragment that reruns on a timer can leave a blank page.
            frame.mount("navigate", f"{key}-navigate", href=review_url(where))
            return


def _links_of(figure: go.Figure, x: str) -> list[tuple[str, str]]:
    """A keyboard cannot click a point, so each is a link too. The latest come first."""
    links = [
        (" · ".join(filter(None, [html.unescape(trace.name or ""), f"{x} {at}"])), review_url(where))
        for trace in figure.data
        for at, (where,) in zip(trace.x, trace.customdata, strict=True)
        if where
    ]
    return links[::-1]


def means(by_policy: dict[str, Tally], with_seeds: dict[str, float]) -> go.Figure:
    """Mean returns with their 95% intervals, best on top. `with_seeds` has the wider margins of trained models."""
    colour, figure = policy_colours(), go.Figure(layout={"showlegend": False, "yaxis_type": "category"})
    for policy, tally in sorted(by_policy.items(), key=lambda item: item[1].mean or 0):
        margin = with_seeds.get(policy, tally.margin)
        figure.add_scatter(
            x=[tally.mean],
            y=[chart_text(policy)],
            error_x={"array": [margin if tally.returns.tasks >= LEAST_STARTS_FOR_A_BAR else None]},
            marker={"color": colour(policy), "size": 11},
            mode="markers+text",
            text=[
                f"{tally.mean:+.3f} ± {margin:.3f}, with its seeds"
                if policy in with_seeds
                else tally.describe()
            ],
            textposition="top center",
            hoverinfo="y+text",
            cliponaxis=False,
        )
    axes.fit(figure, "x")
    _turn_texts_inwards(figure)
    return figure.update_yaxes(range=[-0.5, len(by_policy) - 0.3])


def _turn_texts_inwards(figure: go.Figure) -> None:
    """Half of a text that is centred on a point near an edge would be cut off."""
    points = [(trace, trace.x[0] or 0, trace.error_x.array[0] or 0) for trace in figure.data]
    low = min((mean - margin for _, mean, margin in points), default=0)
    high = max((mean + margin for _, mean, margin in points), default=0)
    edge = (high - low) / 8
    for trace, mean, _ in points:
        if mean > high - edge:
            trace.textposition = "top left"
        elif mean < low + edge:
            trace.textposition = "top right"


def running_mean(curve: list[Tally], policy: str) -> go.Figure:
    colour, figure = policy_colours()(policy), go.Figure(layout={"showlegend": False})
    if curve[-1].scored < 10:
        figure.update_xaxes(dtick=1)
    sure = [
        (t.scored, t.mean, t.margin)
        for t in curve
        if t.mean is not None and t.margin and t.returns.tasks >= LEAST_STARTS_FOR_A_BAR
    ]
    figure.add_scatter(
        x=[n for n, _, _ in sure + sure[::-1]],
        y=[min(mean + margin, sys.float_info.max) for _, mean, margin in sure]
        + [max(mean - margin, -sys.float_info.max) for _, mean, margin in sure[::-1]],
        fill="toself",
        fillcolor=colour,
        opacity=0.18,
        mode="none",
        hoverinfo="skip",
    )
    return figure.add_scatter(
        x=[tally.scored for tally in curve],
        y=[tally.mean for tally in curve],
        text=[tally.describe() for tally in curve],
        hoverinfo="text",
        mode="lines" if len(curve) > 1 else "markers",
        line_color=colour,
    )
