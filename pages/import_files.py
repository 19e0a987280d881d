"""Bring in files from other tools."""

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rollbook.backend.formats.messages import message_row
from rollbook.backend.importing.importer import import_records, preview
from rollbook.backend.importing.scan import Scan, Summary
from rollbook.backend.readers.base import Found
from rollbook.backend.readers.registry import READERS
from rollbook.backend.template import Template
from rollbook.db.errors import RollbookError
from rollbook.pages.components import context, frame
from rollbook.pages.components.text import plain, show_error


def render() -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("Import", anchor=False)
        files = st.file_uploader("Files, or a zip of a folder", accept_multiple_files=True)
        skip_bad = st.checkbox("Skip bad records", help="Without this, a file goes in whole or not at all.")
        name = st.text_input("Environment or arena name", placeholder="From the file").strip()
        st.caption("For larger files, and for folders, use `rollbook import PATH`.")
    with right:
        if not files:
            st.info(
                "Drop a file. Its format is detected, and nothing is stored until you have seen a preview."
            )
            st.markdown("**Rollbook reads**")
            formats = [f"- {plain(READERS.load(each).description)}" for each in READERS.names()]
            for column, some in zip(st.columns(2), (formats[::2], formats[1::2]), strict=True):
                column.markdown("\n".join(some))
        for file in files:
            with st.container(border=True):
                st.markdown(f"**{plain(file.name)}**")
                try:
                    _file(file, skip_bad, name or None)
                except RollbookError as error:
                    show_error(RollbookError(str(error).replace("use --skip-bad", "tick Skip bad records")))


def _file(file: UploadedFile, skip_bad: bool, name: str | None) -> None:
    state, bar = st.session_state.setdefault(f"import-{file.file_id}", {}), st.empty()

    def scan(doing: str) -> Scan:
        return Scan(
            file,
            file.name,
            skip_bad=skip_bad,
            on_bytes=lambda done: bar.progress(min(1, done / max(1, file.size)), doing),
        )

    if "done" in state:
        _done(state["done"])
        return
    try:
        if skip_bad not in state:
            state[skip_bad] = preview(context.db(), scan("Reading"))
    finally:
        bar.empty()
    summary, first = state[skip_bad]
    with st.container(horizontal=True, vertical_alignment="center"):
        formats = ", ".join(READERS.load(each).description for each in summary.formats)
        st.markdown(plain(f"{formats}: {summary.added()} to import"), width="stretch")
        go = st.button("Import", key=f"go-{file.file_id}", type="primary", disabled=not first)
    if go:
        state["done"] = import_records(context.db(), scan("Importing"), name)
        st.rerun()
    _remarks(summary)
    frame.mount("preview", f"preview-{file.file_id}", rows=[_row(found) for found in first])


def _row(found: Found) -> dict[str, object]:
    if not found.episodes:
        match = found.matches[0]
        return {
            "data": {"left": match.left, "right": match.right, "score of left": match.score},
            "messages": [],
        }
    episode = found.episodes[0]
    messages = [
        message_row(m) | {"masked": m.masked} for m in Template(episode.env_spec).conversation(episode)[0]
    ]
    facts = {
        "env": episode.env,
        "policy": episode.policy,
        "return": episode.total_reward,
        "error": episode.error,
    }
    return {"data": facts | {"meta": episode.meta}, "messages": messages}


def _done(summary: Summary) -> None:
    st.success(f"Imported {summary.added()}.")
    _remarks(summary)
    if summary.episodes:
        frame.link("review", "Review them", q=f"run:{summary.run}")
    if summary.matches:
        frame.link("ratings", "See the ratings")


def _remarks(summary: Summary) -> None:
    if remarks := summary.remarks():
        with st.container(height=150 if len(remarks) > 5 else "content", border=False):
            st.text("\n".join(remarks))
