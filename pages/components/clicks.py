"""What a button does that starts, spends, stores or discards something.

Any click or change cuts the script's run short and starts another beside it. So the work is done in a thread of
its own, a second click joins the first, and whichever run comes last reports the outcome.
"""

from collections.abc import Callable
from typing import NoReturn, TypeVar

import streamlit as st

from rollbook.backend.jobs.once import Once
from rollbook.db.errors import RollbookError, describe
from rollbook.pages.components import context, visits
from rollbook.pages.components.text import announce, plain, showing_errors
from rollbook.pages.components.visits import Click

Result = TypeVar("Result")

_REPEATED = "The second click did nothing more."
# All tabs share it, so that it outlives a reload.
_once = Once()


def once(
    request: object,
    act: Callable[[], Result],
    then: Callable[[Result], str] = lambda result: "",
    busy: str = "Saving",
) -> None:
    """Call `act`, unless an equal `request` is being done or just was, and draw the page again.

    `request` names the button and all that it acts on, and is compared by its `repr`. `act` must not use Streamlit,
    and its refusal is shown here. `then` updates the page's options, and gives the words to announce.
    """
    visit = visits.current()
    outcome, is_repeat = _once.submit(repr((context.db().path, request)), act)
    visit.click = Click(outcome, then, busy, is_repeat)
    with showing_errors():
        _report(visit.click)


def report_unheard() -> None:
    """Finish a click whose own run was cut short. Call this after the page is drawn."""
    click = visits.current().click
    if click is None:
        return
    try:
        _report(click)
    except RollbookError as error:
        st.toast(plain(describe(error)), icon=":material/error:", duration="infinite")


def _report(click: Click) -> NoReturn:
    with st.spinner(click.busy):
        click.outcome.exception()
    # This ends a run that another has replaced, and leaves the click to that one.
    visit = visits.current()
    if visit.click is click:
        visit.click = None
    said = click.then(click.outcome.result())
    announce(f"{said} {_REPEATED}".strip() if click.is_repeat else said)


def ask_before_losing(text: str, keep: str, lose: str, act: Callable[[], None]) -> None:
    """Fills a dialog that says what would be lost. `keep` and `lose` are the words on its buttons."""
    st.write(plain(text))
    with st.container(horizontal=True):
        if st.button(keep):
            st.rerun()
        if st.button(lose, type="primary"):
            act()
            st.rerun()


def discard_button(what: str, discard: Callable[[], None]) -> None:
    """Draw a button that drops unsaved text, once the user has agreed."""
    if st.button("Discard the changes", type="tertiary"):
        text = f"What you typed for {what} is not saved, and cannot be brought back."
        st.dialog("Discard the changes?")(ask_before_losing)(text, "Keep them", "Discard them", discard)
