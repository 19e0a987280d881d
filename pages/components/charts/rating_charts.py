"""The Ratings page's charts. Each point carries the filter for its episodes."""

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.analysis.ratings.leaderboard import Standing
from rollbook.db.derived.matches.arenas import DuelStage, EloPoint
from rollbook.db.filters.syntax import quote
from rollbook.pages.components import charts
from rollbook.pages.components.text import chart_text

_OUTCOMES = {"solver_wins": ("#12a37f", ""), "setter_wins": ("#e8830c", "/"), "invalid": ("#7d8590", "x")}
_LEGEND = {"orientation": "h", "y": 1.0, "yanchor": "bottom"}


def elo_over_time(history: list[EloPoint], players: list[str]) -> None:
    colour, figure = charts.policy_colours(), go.Figure(layout={"legend": _LEGEND})
    for player in players:
        points = [point for point in history if point.player == player]
        figure.add_scatter(
            name=chart_text(player),
            x=[point.number for point in points],
            y=[round(point.elo, 1) for point in points],
            customdata=[[f"id:{point.episode},{point.other}" if point.episode else ""] for point in points],
            mode="lines+markers",
            marker_size=3,
            line={"color": colour(player), "width": 1.5},
        )
    charts.show_linked(figure, "elo", "Match", "Elo", 300)


def head_to_head(board: list[Standing]) -> None:
    # Square markers and not a Heatmap, whose cells Streamlit cannot report a click on.
    cells = [(own, other) for own in board for other in board if other.player in own.against]
    records = [own.against[other.player] for own, other in cells]
    shares = [points / games for points, games in records]
    figure = go.Figure().add_scatter(
        x=[chart_text(other.player) for _, other in cells],
        y=[chart_text(own.player) for own, _ in cells],
        customdata=[
            [f"arena:{quote(a.arena)} player:{quote(a.player)} vs:{quote(b.player)}"] for a, b in cells
        ],
        text=[f"{share:.0%}" for share in shares],
        hovertext=[f"{points:g} points from {games:,} matches" for points, games in records],
        hoverinfo="x+y+text",
        mode="markers+text",
        textfont={"color": "#111", "size": 12 if len(board) < 7 else 8},
        marker={
            "symbol": "square",
            "size": min(56, 220 / len(board)),
            "color": shares,
            "colorscale": charts.DIVERGING,
            "cmin": 0,
            "cmax": 1,
        },
    )
    axis = {"type": "category", "categoryarray": [chart_text(s.player) for s in board], "showgrid": False}
    figure.update_xaxes(range=[-0.5, len(board) - 0.5], **axis).update_yaxes(
        range=[len(board) - 0.5, -0.5], **axis
    )
    charts.show_linked(figure, "head-to-head", "Opponent", "Player", 300)


def duel_progress(run_id: int, stages: list[DuelStage]) -> None:
    duels = [stage.last + 1 for stage in stages]
    filters = [f"run:{run_id} seat:solver index:{stage.first}..{stage.last}" for stage in stages]
    mix = go.Figure(layout={"barmode": "stack", "legend": _LEGEND, "yaxis_tickformat": ".0%"})
    for outcome, (colour, pattern) in _OUTCOMES.items():
        mix.add_bar(
            name=outcome.replace("_", " "),
            x=duels,
            y=[getattr(stage, outcome) / stage.duels for stage in stages],
            customdata=[[f"{where} meta.outcome:{outcome}"] for where in filters],
            marker={"color": colour, "pattern_shape": pattern},
        )
    first, *others = st.columns(3)
    with first:
        charts.show_linked(mix, "outcomes", "Duel", "Share of outcomes")
    lines = (("pass_rate", "Solver's pass rate", [0, 1.05]), ("difficulty", "Difficulty", [0.9, 3.1]))
    for column, (field, title, span) in zip(others, lines, strict=True):
        figure = go.Figure(layout={"yaxis_range": span}).add_scatter(
            x=duels,
            y=[getattr(stage, field) for stage in stages],
            customdata=[[where] for where in filters],
            mode="lines+markers",
        )
        with column:
            charts.show_linked(figure, field, "Duel", title)
