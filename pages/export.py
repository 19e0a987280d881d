"""Turn a filter into a training file that the trainer accepts."""

from itertools import islice

import streamlit as st

from rollbook.backend.datasets import frozen
from rollbook.backend.datasets.export import Export
from rollbook.backend.datasets.options import ExportOptions
from rollbook.backend.formats.messages import message_row
from rollbook.backend.quality.freshness import prepare
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.db.queries import count_episodes
from rollbook.pages.components import context, export_check, export_form, frame
from rollbook.pages.components.text import plain, show_error

PREVIEW_ROWS = 3


def render() -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("Export", anchor=False)
        try:
            options, action = export_form.choose()
            matching = count_episodes(context.db(), prepare(context.db(), options.where or ""))
            export = Export(context.db(), **dict(options))
        except RollbookError as error:
            show_error(error)
            return
        if matching:
            with action:
                kind = export.download_name.rpartition(".")[2].upper()
                frame.mount("download", "download", options=options.model_dump(), label=f"Download {kind}")
            _freeze(options)
        _frozen_datasets()
    with right:
        if not matching:
            st.info("No episode matches this filter, so there is nothing to export.")
            if export.selection.writer.paired:
                st.caption("Forks pair without labels, under the filter `has:fork,parent`.")
            frame.link("review", "Label some episodes")
            return
        check = st.container()
        _preview(export)
        with check:
            export_check.show(options, matching)


def _preview(export: Export) -> None:
    try:
        rows = list(islice((row for unit in export.selection.units() for row in unit.rows), PREVIEW_ROWS))
    except RollbookError:
        return  # The check says why.
    st.markdown("**The first rows**")
    shown = [
        {"data": row.data, "messages": [message_row(m) | {"masked": m.masked} for m in row.messages]}
        for row in rows
    ]
    frame.mount("preview", "preview", rows=shown)


def _freeze(options: ExportOptions) -> None:
    with st.expander("Freeze as a dataset"), st.form("freeze", border=False):
        st.caption("A frozen dataset downloads the same for ever, with a card and each row's origin.")
        first, second = st.columns(2)
        name = first.text_input("Name", placeholder="cards-v1")
        share = second.number_input("Validation, % of families", 0, 90, 0, 5)
        if st.form_submit_button("Freeze", icon=":material/ac_unit:"):
            try:
                with st.spinner("Freezing"):
                    report = frozen.freeze(context.db(), name.strip(), options, share / 100)
                st.success(f"Froze {report.rows:,} rows.")
            except RollbookError as error:
                show_error(error)


def _frozen_datasets() -> None:
    if stored := all_datasets(context.db()):
        st.markdown("**Frozen datasets**")
    for dataset in stored:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(f"{dataset.name} · {dataset.format} · {dataset.rows:,} rows"), width="stretch")
            if st.button("Card", key=f"card-{dataset.id}"):
                _card(dataset.name)
            st.link_button("Zip", f"/api/dataset?name={dataset.name}", icon=":material/download:")


@st.dialog("Dataset card", width="large")
def _card(name: str) -> None:
    st.code(frozen.card(context.db(), name), language="markdown", wrap_lines=True)
