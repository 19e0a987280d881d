"""Which policy is better, how sure that is, and how it changed over time."""

import streamlit as st

from rollbook.backend.analysis.ratings.bradley_terry import TooManyPlayers
from rollbook.backend.analysis.ratings.leaderboard import NEVER_MET, Standing, leaderboard
from rollbook.db.derived.matches import arenas
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import recent_runs
from rollbook.pages.components import analysis, context, frame, inputs, linked_table
from rollbook.pages.components.charts import rating_charts
from rollbook.pages.components.linked_table import Cell, Entry, review_url
from rollbook.pages.components.text import plain

PLAYERS_CHARTED = 12
RATED_AT_ONCE = 20_000
"""With more matches the ratings take a while, so the stored Elo is shown meanwhile."""


def render() -> None:
    with st.spinner("Rating new episodes"):
        sizes = arenas.arena_sizes(context.db())
    if not sizes:
        st.info("There are no matches yet. Let two policies play the same seeds, or start a code duel.")
        frame.main_link("collect", "Collect episodes")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        arena = inputs.choice("Arena", "arena", list(sizes), label_visibility="collapsed", width=320)
        about = st.empty()
        about.caption(f"{sizes[arena][0]:,} matches.")
    place = st.empty()
    if sizes[arena][0] > RATED_AT_ONCE:
        place.table(_by_elo(arena), border="horizontal")
    try:
        board, history, with_episodes = _rated(arena, (sizes[arena], context.db().setting("changes")))
    except TooManyPlayers as error:
        with place.container():
            st.warning(plain(f"{error} These have the highest Elo."))
            st.table(_by_elo(arena), border="horizontal")
        return
    place.empty()
    clicks = "Click a figure or a point to review its episodes."
    about.caption(
        f"{sizes[arena][0]:,} matches. {clicks if with_episodes else 'They are votes, with no episodes.'}"
    )
    if board[-1].group > 1:
        st.warning(NEVER_MET)
    if any("@" in standing.player for standing in board):
        analysis.warn_of_seen(f"arena:{quote(arena)}")
    _leaderboard(board)
    best = board[:PLAYERS_CHARTED]
    if len(board) > len(best):
        st.caption(f"The charts show the first {len(best)} players.")
    st.markdown(
        "**Head to head**", help="The share of the points that a row's player took from each opponent."
    )
    rating_charts.head_to_head(best, with_episodes)
    st.markdown(
        "**Elo over time**", help="It follows the latest matches, so it wanders. The rating does not."
    )
    rating_charts.elo_over_time(history, [standing.player for standing in best])
    if arena.startswith("code-duel"):
        _duels()


def _by_elo(arena: str) -> list[dict[str, str]]:
    ranked = sorted(arenas.current_elo(context.db(), arena).items(), key=lambda each: -each[1])
    return [{"Player": plain(player), "Elo now": f"{elo:.0f}"} for player, elo in ranked[:PLAYERS_CHARTED]]


@st.cache_resource(max_entries=8, show_spinner="Resampling tasks")
def _rated(arena: str, version: object) -> tuple[list[Standing], list[arenas.EloPoint], set[frozenset[str]]]:
    db = context.db()
    return leaderboard(db, arena), arenas.elo_history(db, arena), arenas.pairs_with_episodes(db, arena)


def _leaderboard(board: list[Standing]) -> None:
    seated = any(standing.seat for standing in board)
    rows = []
    for standing in linked_table.one_page(board):
        row: dict[str, Entry] = {"Group": str(standing.group)} if board[-1].group > 1 else {}
        row["Player"] = standing.player
        if seated:
            row["Seat"] = standing.seat
        row["Rating (95% interval)"] = Cell(
            f"{standing.rating:.0f}", note=f"({standing.low:.0f} to {standing.high:.0f})"
        )
        row |= {"Elo now": f"{standing.elo:.0f}", "Matches": f"{standing.matches:,}"}
        its_own = review_url(f"arena:{quote(standing.arena)} player:{quote(standing.player)}")
        row["Mean return in matches"] = Cell(
            standing.returns.describe(), its_own if standing.returns.episodes else ""
        )
        rows.append(row)
    linked_table.show("Leaderboard", list(rows[0]), [list(row.values()) for row in rows])


def _duels() -> None:
    runs = {
        f"Run {run.id}: {run.policy}": run for run in recent_runs(context.db(), 200) if run.seat == "solver"
    }
    if runs:
        run = runs[inputs.choice("Duels over time, at every difficulty", "duels", list(runs), width=320)]
        rating_charts.duel_progress(run.id, arenas.duel_stages(context.db(), run.id))
