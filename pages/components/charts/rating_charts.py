"""The Ratings page's charts. Each point carries the filter for its episodes."""

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.analysis.ratings.leaderboard import Standing
from rollbook.db.derived.matches.arenas import DuelStage, EloPoint
from rollbook.db.filters.syntax import quote
from rollbook.pages.components import charts, linked_table
from rollbook.pages.components.linked_table import Cell, Entry, Tone, review_url
from rollbook.pages.components.text import chart_text

_OUTCOMES = {"solver_wins": ("#12a37f", ""), "setter_wins": ("#e8830c", "/"), "invalid": ("#7d8590", "x")}
_DASHES = ("solid", "dash", "dot")
_LEGEND = {"orientation": "h", "y": 1.0, "yanchor": "bottom"}


def elo_over_time(history: list[EloPoint], players: list[str]) -> None:
    colour, figure = charts.policy_colours(), go.Figure(layout={"legend": _LEGEND})
    for place, player in enumerate(players):
        points = [point for point in history if point.player == player]
        figure.add_scatter(
            name=chart_text(player),
            x=[point.number for point in points],
            y=[round(point.elo, 1) for point in points],
            customdata=[[f"id:{point.episode},{point.other}" if point.episode else ""] for point in points],
            mode="lines+markers",
            marker_size=3,
            line={"color": colour(player), "width": 1.5, "dash": _DASHES[place // 4 % len(_DASHES)]},
        )
    charts.show_linked(figure, "elo", "Match", "Elo", 300 + 10 * len(players))


def head_to_head(board: list[Standing], with_episodes: set[frozenset[str]]) -> None:
    """Columns have the rows' numbers, since a dozen names do not fit side by side."""
    rows: list[list[Entry]] = [
        [f"{place}. {own.player}", *(_record(own, other, with_episodes) for other in board)]
        for place, own in enumerate(board, 1)
    ]
    head = ["Player", *(f"vs {place}" for place in range(1, len(board) + 1))]
    with st.container(key="head-to-head"):
        linked_table.show("Head to head", head, rows)


def _record(own: Standing, other: Standing, with_episodes: set[frozenset[str]]) -> Cell:
    if other.player not in own.against:
        return Cell("-")
    points, games = own.against[other.player]
    where = f"arena:{quote(own.arena)} player:{quote(own.player)} vs:{quote(other.player)}"
    href = review_url(where) if frozenset((own.player, other.player)) in with_episodes else ""
    about = f"{own.player} took {points:g} points from {games:,} matches with {other.player}"
    tone: Tone = "good" if 2 * points > games else "bad" if 2 * points < games else ""
    return Cell(f"{points / games:.0%}", href, title=about, tone=tone)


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
