"""Turn a filter into a training file."""

from itertools import islice

import streamlit as st

from rollbook.backend.datasets.export import DEFAULT_FILTER, Export
from rollbook.db.errors import FilterError, RollbookError
from rollbook.db.queries import count_episodes
from rollbook.pages.components import context, frame
from rollbook.pages.components.text import plain, show_error

PREVIEW_ROWS = 3


def render() -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("Export", anchor=False)
        where = st.text_input(
            "Filter", DEFAULT_FILTER, key="q", bind="query-params", placeholder="Everything"
        )
        try:
            rows = list(islice(Export(context.db(), where).rows(), PREVIEW_ROWS))
        except FilterError as error:
            show_error(error)
            return
        except RollbookError as error:
            st.info(plain(str(error)))
            frame.link("review", "Label some episodes")
            return
        st.metric("Episodes that match", f"{count_episodes(context.db(), where):,}")
        frame.mount("download", "download", query={"where": where})
    with right:
        st.subheader("The first rows", anchor=False)
        frame.mount("preview", "preview", rows=rows)
