"""How many episodes have each return, by task, with a line at the pass mark."""

import math
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollbook.backend.core.wording import plural
from rollbook.backend.review.pass_marks import Spread, number_text
from rollbook.pages.components import charts
from rollbook.pages.components.text import chart_text

MOST_BARS = 50
ROW_HEIGHT, NAME_HEIGHT, MARGINS_HEIGHT = 58, 24, 90
_UNMARKED, _PASS, _FAIL = "Episodes", "Pass", "Do not pass"
_LOOKS = {
    _UNMARKED: {"color": "#7d8590"},
    _FAIL: {"color": "#7d8590", "pattern": {"shape": "/", "fillmode": "overlay", "size": 5}},
    _PASS: {"color": "#12a37f"},
}
_LINE = "#e8830c"


class Bar(NamedTuple):
    middle: float
    about: str


def show(spread: Spread, mark: float | None, key: str) -> None:
    # The legend has its room before there is a mark, so that the bars do not move.
    charts.place(draw(spread, mark), key, top=40)


def draw(spread: Spread, mark: float | None) -> go.Figure:
    bars, width = _bars(sorted({group.value for group in spread.groups}))
    counts = _counts(spread, mark, bars)
    tasks = sorted(counts)
    inner_height = max(100, ROW_HEIGHT * len(tasks))
    gap = NAME_HEIGHT / inner_height
    figure = make_subplots(len(tasks), shared_xaxes=True, vertical_spacing=gap)
    for row, task in enumerate(tasks, 1):
        for side, heights in counts[task].items():
            if heights:
                is_first = not any(trace.name == side for trace in figure.data)
                figure.add_trace(_trace(side, heights, width, is_first and mark is not None), row, 1)
        tallest = max(sum(counts[task].values(), Counter[Bar]()).values())
        figure.update_yaxes(tickvals=[0, tallest], tickformat=",d", range=[0, tallest * 1.05], row=row)
        if len(tasks) > 1:
            _name_row(figure, row, task, counts[task], mark is not None)

    ends = [bar.middle for bar in set(bars.values())]
    if mark is not None:
        ends.append(mark)
        figure.add_shape(
            type="line",
            x0=mark,
            x1=mark,
            y0=0,
            y1=1,
            yref="paper",
            line={"color": _LINE, "width": 2, "dash": "dash"},
            name=f"Pass mark {number_text(mark)}",
            showlegend=True,
        )
    # A single value would otherwise get a bar as wide as the chart.
    room = width * (12 if len(bars) == 1 else 1)
    figure.update_xaxes(range=[min(ends) - room, max(ends) + room], zeroline=False, fixedrange=True)
    figure.update_xaxes(title_text="Return", row=len(tasks))
    figure.update_yaxes(fixedrange=True)
    figure.update_yaxes(title_text="Episodes", row=len(tasks) // 2 + 1)
    legend = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1 + gap / 4, "yanchor": "bottom"}
    fixed = {"itemclick": False, "itemdoubleclick": False}
    return figure.update_layout(height=inner_height + MARGINS_HEIGHT, barmode="stack", legend=legend | fixed)


def _counts(spread: Spread, mark: float | None, bars: dict[float, Bar]) -> dict[str, dict[str, Counter[Bar]]]:
    """Counts the episodes by task, by their side of the mark, and by bar."""
    tasks = {group.task for group in spread.groups}
    counts = {task: {side: Counter[Bar]() for side in _LOOKS} for task in tasks}
    passing = set() if mark is None else set(spread.reaching(mark))
    others = _UNMARKED if mark is None else _FAIL
    for group in spread.groups:
        side = _PASS if group in passing else others
        counts[group.task][side][bars[group.value]] += group.episodes
    return counts


def _trace(side: str, heights: Counter[Bar], width: float, in_legend: bool) -> go.Bar:
    return go.Bar(
        x=[bar.middle for bar in heights],
        y=list(heights.values()),
        width=width * 0.9,
        name=side,
        marker=_LOOKS[side],
        showlegend=in_legend,
        hovertext=[f"{bar.about}: {plural(count, 'episode')}" for bar, count in heights.items()],
        hoverinfo="text",
    )


def _name_row(figure: go.Figure, row: int, task: str, sides: dict[str, Counter[Bar]], has_mark: bool) -> None:
    name = chart_text(" ".join(task.split())[:50] or "No task")
    if has_mark:
        name += f": {sides[_PASS].total():,} pass"
    place = {"x": 0, "xref": "x domain", "xanchor": "left", "y": 1, "yref": "y domain", "yanchor": "bottom"}
    figure.add_annotation(text=name, showarrow=False, borderpad=0, row=row, col=1, **place)


def _bars(values: list[float]) -> tuple[dict[float, Bar], float]:
    """Gives the bar of each value, and the bars' width. Values that stand apart get a bar each."""
    # Divided first, since the distance between two floats may be too large for one.
    narrowest = values[-1] / MOST_BARS - values[0] / MOST_BARS or max(abs(values[0]), 1) / MOST_BARS
    gap = min((higher - lower for lower, higher in pairwise(values)), default=math.inf)
    if gap >= narrowest / 2:
        own_bars = {value: Bar(value, f"Return {number_text(value)}") for value in values}
        return own_bars, min(gap, 2 * narrowest)
    power = 10.0 ** math.floor(math.log10(narrowest))
    width = next(step * power for step in (1, 2, 5, 10) if step * power >= narrowest)
    bins: dict[int, list[float]] = {}
    for value in values:
        # Rounded, since 0.3 / 0.1 is a little under 3.
        bins.setdefault(math.floor(round(value / width, 6)), []).append(value)
    bars: dict[float, Bar] = {}
    for place, inside in bins.items():
        ends = dict.fromkeys([number_text(inside[0]), number_text(inside[-1])])
        bars |= dict.fromkeys(inside, Bar((place + 0.5) * width, f"Return {' to '.join(ends)}"))
    return bars, width
