"""Downloading and deleting a dataset."""

from urllib.parse import urlencode

import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.card import stored_card
from rollbook.backend.exporting.default_format import writer_named
from rollbook.backend.exporting.unsearched import is_unsearched, unasked_credential
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.registry import WRITERS
from rollbook.db.datasets import Dataset, conversations
from rollbook.pages.components import context, visits
from rollbook.pages.components.forms.export_form import refuse_paths
from rollbook.pages.components.text import announce, plain, showing_errors

_DOWNLOAD = ":material/download:"


def show(dataset: Dataset) -> None:
    db = context.db()
    if not (is_unsearched(db, dataset.title) or frozen.newly_held_out(db, dataset)):
        st.link_button("Zip", _url(dataset), icon=_DOWNLOAD, type="primary")
    elif st.button("Zip", icon=_DOWNLOAD, type="primary"):
        _ask_first(dataset)
    if conversations.are_kept(db, dataset) and st.button("Another format"):
        _rewrite(dataset)
    if st.button("Card"):
        _card(dataset)
    if st.button("Delete", icon=":material/delete:", type="tertiary"):
        _confirm_delete(dataset)


def _url(dataset: Dataset, **options: str) -> str:
    return f"/api/dataset?{urlencode({'name': dataset.title} | options)}"


@st.dialog("Download this dataset")
def _ask_first(dataset: Dataset) -> None:
    with st.spinner("Looking for credentials"):
        place = unasked_credential(context.db(), dataset.title)
    held = frozen.newly_held_out(context.db(), dataset)
    if place:
        said = (
            f"{dataset.title} holds a credential, in {place}. Freeze its episodes again, which replaces it."
        )
        st.warning(plain(said), icon=":material/warning:")
    if held:
        said = f"{dataset.title} trains on {plural(held, 'task')} that you have held out since."
        st.warning(plain(f"{said} Freeze it again, which leaves them out."), icon=":material/warning:")
    if not (place or held):
        st.write(plain(f"No credential was found in {dataset.title}."))
    unsafe = " and ".join(filter(None, [place and "the credential", "the held-out tasks" if held else ""]))
    allowed = ({"keep_secrets": "true"} if place else {}) | ({"include_held_out": "true"} if held else {})
    st.link_button(
        f"Download it with {unsafe}" if unsafe else "Download", _url(dataset, **allowed), icon=_DOWNLOAD
    )


@st.dialog("Write it in another format")
def _rewrite(dataset: Dataset) -> None:
    st.caption(
        "Its conversations are written again, with the masks and the split that they were frozen with."
    )
    formats = [name for name in WRITERS.names() if not writer_named(name).paired]
    format = st.selectbox("Format", formats, None)
    tokenizer = st.text_input("Model", placeholder="OWNER/NAME").strip() if format == "tokens" else ""
    if not format or (format == "tokens" and not tokenizer):
        return
    options = {"format": format} | ({"tokenizer": tokenizer} if tokenizer else {})
    with showing_errors():
        refuse_paths(ExportOptions.model_validate(options))
        with st.spinner("Checking"), frozen.opened(context.db(), dataset.title, options) as (_, report):
            assert report is not None
        st.write(f"That gives {plural(report.rows, 'row')}.")
        left_out = [f"Left out {plural(count, 'episode')}: {why}" for why, count in report.left_out.items()]
        for line in [*left_out, *report.warnings]:
            st.caption(plain(line))
        st.link_button("Download", _url(dataset, **options), icon=_DOWNLOAD, type="primary")


@st.dialog("Delete this dataset?")
def _confirm_delete(dataset: Dataset) -> None:
    rows = plural(dataset.rows, "row")
    st.write(plain(f"{dataset.title} has {rows}. This cannot be undone. Its episodes and their labels stay."))
    if st.button(plain(f"Delete {dataset.title}"), type="primary"):
        with showing_errors():
            frozen.delete(context.db(), dataset.title)
            visits.current().change("dataset", None)
            announce(f"Deleted the dataset {dataset.title}.")


@st.dialog("Dataset card", width="large")
def _card(dataset: Dataset) -> None:
    st.code(stored_card(context.db(), dataset.title), language="markdown", wrap_lines=True)
