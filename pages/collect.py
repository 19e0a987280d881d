"""Where episodes come from."""

import streamlit as st

from rollbook.pages.components import ways_in


def render() -> None:
    st.subheader("What do you have?", anchor=False)
    ways_in.show()
