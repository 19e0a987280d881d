"""Links from a list of episodes to what is done with them next."""

import streamlit as st

from rollbook.pages.components import frame, visits

A_FILE, A_SERVER = "A task file", "A server's URL"
"""What a link gives as `env` for these two."""
AGAIN = "Tasks of stored episodes"
"""What the Run page plays for such a link. `static/review.js` names it too."""
_ICON = ":material/replay:"


def play_again(where: str, label: str = "Play these again") -> None:
    visit = visits.current()
    if visit.page != "run":
        frame.link("run", label, _ICON, env=AGAIN, where=where)
    # A link to the page that is open would leave its options as they are.
    elif st.button(label, icon=_ICON, type="tertiary"):
        visit.forget("")
        visit.change("env", AGAIN)
        visit.change("where", where)
        st.rerun()
