"""Fits a chart's axis to values that Plotly's own choice would misdraw."""

import math
from typing import Any, Literal

import plotly.graph_objects as go

LARGEST_PLAIN = 1e12
"""Past this, values are drawn in units of a power of ten, since Plotly's own sums overflow."""
ROUNDING = 1e-12
"""Values that differ by less than this share of their size, or of 1, differ only by rounding."""


def fit(figure: go.Figure, axis: Literal["x", "y"]) -> None:
    """Equal values get a level line and a readable scale, and huge ones get a unit."""
    traces = [trace for trace in figure.data if trace.type == "scatter" and trace[axis] is not None]
    values = [value for trace in traces for value in trace[axis] if value is not None]
    layout = figure.layout[f"{axis}axis"]
    if not values or layout.range or any(isinstance(value, str) for value in values):
        return
    margins = [margin for trace in traces for margin in trace[f"error_{axis}"].array or () if margin]
    unit = 1.0
    if (largest := max(map(abs, values + margins))) >= LARGEST_PLAIN:
        power = math.floor(math.log10(largest))
        unit = 10.0**power
        layout.update(ticksuffix=f"e+{power}", labelalias={f"0e+{power}": "0"})
        for trace in traces:
            _divide(trace, axis, unit)
    low, high = min(values) / unit, max(values) / unit
    if high - low + max(margins, default=0) / unit <= ROUNDING * max(1, abs(high)):
        room = abs(high) if abs(high) > ROUNDING else 1
        layout.update(range=[high - room, high + room])
    # Plotly writes a thousand millions as "1B", which hides the digits in which values differ.
    layout.update(exponentformat="none" if largest > 1 else "e")


def _divide(trace: Any, axis: str, unit: float) -> None:
    trace[axis] = [None if value is None else value / unit for value in trace[axis]]
    if margins := trace[f"error_{axis}"].array:
        trace[f"error_{axis}"].array = [margin and margin / unit for margin in margins]
