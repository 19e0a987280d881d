"""A Blackjack policy's decisions, beside the optimal ones."""

from collections.abc import Callable

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.analysis.strategy import Situation, decisions, imitation_return
from rollbook.backend.envs.blackjack.odds import expected_return, should_hit
from rollbook.backend.review.episodes import find_episodes
from rollbook.db.filters.syntax import quote
from rollbook.pages.components import charts, context, inputs

EPISODES_READ = 20_000
_HANDS = [(total, False) for total in range(4, 22)] + [(total, True) for total in range(12, 22)]
_DEALER = [*range(2, 11), 1]


def show(env: str, policies: list[str], key: str) -> None:
    in_url = inputs.given(key)
    policy = inputs.optional_choice("Strategy chart", key, policies, placeholder="Choose a policy")
    if policy != in_url:
        st.rerun()  # A fragment's own run does not write the URL.
    if policy is None:
        return
    with st.spinner("Reading its decisions"):
        counted = decisions(
            find_episodes(context.db(), f"env:{quote(env)} policy:{quote(policy)} sample:{EPISODES_READ}")
        )
    shares = {situation: actions["Hit"] / actions.total() for situation, actions in counted.items()}
    left, right = st.columns(2)
    with left:
        st.markdown(f"**As played:** exactly {imitation_return(counted):+.3f}")
        _grid(shares.get, f"{key}-played")
    with right:
        st.markdown(f"**Optimal:** exactly {expected_return(should_hit):+.3f}")
        _grid(lambda situation: float(should_hit(*situation)), f"{key}-optimal")
    st.caption(
        f"H hits, S sticks, and a number is the percentage of hits, in {sum(a.total() for a in counted.values()):,} "
        "decisions. The return is that of playing these shares, and at random in the empty cells."
    )


def _grid(share: Callable[[Situation], float | None], key: str) -> None:
    cells = [[share((total, ace, card)) for card in _DEALER] for total, ace in _HANDS]
    heat = go.Heatmap(
        z=cells,
        x=["A" if card == 1 else str(card) for card in _DEALER],
        y=[f"soft {total}" if ace else str(total) for total, ace in _HANDS],
        text=[
            ["" if s is None else {0.0: "S", 1.0: "H"}.get(s, f"{100 * s:.0f}") for s in row] for row in cells
        ],
        texttemplate="%{text}",
        textfont={"size": 10, "color": "#111"},
        colorscale=charts.DIVERGING,
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=1,
        ygap=1,
        hoverinfo="x+y+text",
    )
    axis = {"type": "category", "dtick": 1, "showgrid": False}
    charts.show(
        go.Figure(heat).update_xaxes(**axis).update_yaxes(**axis), key, "Dealer's card", "Player's total", 480
    )
