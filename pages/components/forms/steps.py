"""The Run page's form, from top to bottom. Each kind of run fills the same places."""

from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

_TITLES = ("What to play", "Who plays", "How it is judged", "The first prompt, and the cost")


class Steps(NamedTuple):
    what: DeltaGenerator
    who: DeltaGenerator
    judged: DeltaGenerator
    prompt: DeltaGenerator
    more: DeltaGenerator
    """For the fold of rare options."""
    button: DeltaGenerator
    answer: DeltaGenerator
    """Beside the button. Both stay in the window."""

    def start_button(self, *, disabled: bool) -> bool:
        return self.button.button(
            "Start run", type="primary", icon=":material/play_arrow:", disabled=disabled
        )

    def wait_for(self, what: str) -> None:
        """Fills the later steps while the first is not settled."""
        for place in (self.who, self.judged, self.prompt):
            place.caption("This comes next.")
        self.start_button(disabled=True)
        self.answer.caption(what)


def draw() -> Steps:
    places = []
    for number, title in enumerate(_TITLES, 1):
        heading, place = st.container(key=f"run-step-{number}").columns([1, 5])
        heading.markdown(f"**{number}\\. {title}**")
        places.append(place)
    what, who, judged, prompt = places
    more = st.columns([1, 5])[1]
    button, answer = st.container(key="start-bar").columns([1, 5], vertical_alignment="center")
    return Steps(what, who, judged, prompt, more, button, answer)
