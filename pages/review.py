"""Replay episodes and label them. It all happens in the browser: see `components/static/review.js`."""

import streamlit as st

from rollbook.backend.review.labels import default_reviewer
from rollbook.db import tallies
from rollbook.db.filters import KEYS, SORTS
from rollbook.db.runs import recent_runs
from rollbook.pages.components import context, frame


def render() -> None:
    db = context.db()
    if not recent_runs(db, 1) and not tallies.by_policy(db):
        st.info("There is nothing to review yet.")
        frame.link("overview", "Play a first batch")
        return
    frame.mount(
        "review", "review", database=db.identity(), reviewer=default_reviewer(), keys=KEYS, sorts=SORTS
    )
