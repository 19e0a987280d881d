"""Holding tasks out, and choosing a side of those that a run has."""

from collections.abc import Callable

import streamlit as st

from rollbook.backend.holdout import marking
from rollbook.backend.holdout.marking import Holdout
from rollbook.backend.holdout.sides import Sides, sides_of
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.library import held_out
from rollbook.db.library.held_out import Mark
from rollbook.pages.components import clicks, context, inputs, visits
from rollbook.pages.components.text import plain, showing_errors

_SIDES = {"all": "All tasks", "train": "Those to train on", "held-out": "The held-out ones"}
_SHARE = "The same tasks are drawn from any file that has them, in any order."


def choose_side() -> str:
    """Returns nothing for all tasks. Until some task is held out, there is no choice."""
    if held_out.latest_change(context.db()) is None and not inputs.given("split"):
        return ""
    side = inputs.choice("Side", "split", list(_SIDES), format_func=_SIDES.get, width=220)
    return "" if side == "all" else side


def sides(source: TaskSource) -> Sides:
    return _sides(source.task_set.key, context.db().identity(), held_out.sources(context.db()), source)


def offer_for(source: TaskSource) -> str:
    """Returns the side that is to be played, or nothing for all tasks."""
    if not source.at(0).is_stated:
        return ""
    with st.container(gap="xsmall"):
        with st.expander("Hold out some of these tasks"):
            st.caption("No training file will hold them, so they stay a fair test of what you train.")
            offer(source.task_set.key, lambda: marking.tasks_in(source), 20)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            side = choose_side()
            if held_out.latest_change(context.db()):
                st.caption(plain(sides(source).describe()))
    return side


def offer(subject: str, tasks: Callable[[], list[Mark]], usual_share: int) -> None:
    """Draws the share and the button. `subject` stands for what `tasks` finds."""
    key = visits.current().scoped(f"held-out-{subject}")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        percent = inputs.whole("Share, in %", "share", usual_share, 1, 100, help=_SHARE)
        clicked = st.button("Hold out", icon=":material/lock:")
    if done := st.session_state.get(key):
        st.success(plain(str(done)))
        for warning in done.warnings:
            st.warning(plain(warning), icon=":material/warning:")

    def remember(outcome: Holdout) -> str:
        st.session_state[key] = outcome
        return ""

    if clicked:
        with showing_errors():
            inputs.check()
            db = context.db()
            request = ("hold out", subject, percent)
            clicks.once(
                request, lambda: marking.hold_out(db, tasks(), percent / 100), remember, "Holding out"
            )


@st.cache_resource(max_entries=8, show_spinner="Finding the held-out tasks")
def _sides(key: str, database: str, held: object, _source: TaskSource) -> Sides:
    return sides_of(context.db(), _source)
