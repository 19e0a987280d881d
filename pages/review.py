"""Replay episodes and label them. It all happens in the browser: see `components/static/review.js`."""

import streamlit as st

from rollbook.backend.review.labels import default_reviewer
from rollbook.backend.scoring.rubrics import usable_titles
from rollbook.db.episodes.selecting import analyse_stale
from rollbook.db.filters import SORTS
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.statistics import tallies
from rollbook.pages.components import context, frame

ANALYSED_UNASKED = 5000


def render() -> None:
    db = context.db()
    if not recent_runs(db, 1) and not tallies.by_policy(db):
        st.info("There is nothing to review yet.")
        frame.main_link("collect", "Collect episodes")
        return
    with st.spinner("Estimating move quality"):
        analyse_stale(db, ANALYSED_UNASKED)
    frame.mount(
        "review",
        "review",
        database=db.identity(),
        reviewer=default_reviewer(),
        sorts=SORTS,
        rubrics=usable_titles(db),
    )
