"""Files that follow the user to the page that reads them."""

from collections.abc import Callable, Sequence
from typing import Literal

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rollbook.backend.importing.file_kinds import Kind, kind_of
from rollbook.pages.components import frame, visits
from rollbook.pages.components.links import A_FILE
from rollbook.pages.components.text import plain

Reader = Literal["tasks", "logs"]
_PAGES = {"tasks": "run", "logs": "import"}
_ON_THE_WAY = "dropped-files"


def kind(file: UploadedFile) -> Kind:
    return _kind(file.file_id, file)


@st.cache_data(max_entries=100, show_spinner="Looking at the file", scope="session")
def _kind(file_id: str, _file: UploadedFile) -> Kind:
    return kind_of(_file.getvalue(), _file.name)


def take_to(reader: Reader, files: Sequence[UploadedFile]) -> None:
    st.session_state[_ON_THE_WAY] = list(files)
    # With a query, the page starts afresh, and not with the options that it had last.
    query = {"env": A_FILE} if reader == "tasks" else {"skip-bad": "false"}
    st.switch_page(frame.page(_PAGES[reader]), query_params=query)


def offer_other_page(reader: Reader, file: UploadedFile) -> None:
    """For a file that may have come to the wrong page."""
    label = "Play it as a task file" if reader == "tasks" else "Import it as logs"
    if st.button(label, key=f"elsewhere-{file.file_id}", icon=":material/arrow_forward:"):
        take_to(reader, [file])


def files(
    label: str, key: str, *, several: bool, on_change: Callable[[], None] | None = None
) -> list[UploadedFile]:
    """Draws the page's drop zone, and returns its files with those that were dropped on the way here."""
    brought_key = visits.current().scoped(_ON_THE_WAY)
    if _ON_THE_WAY in st.session_state:
        st.session_state[brought_key] = st.session_state.pop(_ON_THE_WAY)
    brought: list[UploadedFile] = st.session_state.get(brought_key, [])
    with st.container(key="drop-zone", gap="xxsmall"):
        dropped = st.file_uploader(label, accept_multiple_files=several, key=key, on_change=on_change)
        if isinstance(dropped, UploadedFile):
            brought.clear()
            return [dropped]
        for file in brought:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f":material/description: {plain(file.name)}", width="content")
                st.button(
                    "Remove",
                    f"remove-{file.file_id}",
                    type="tertiary",
                    on_click=_remove,
                    args=(brought, file),
                )
    return [*brought, *(dropped or [])]


def _remove(brought: list[UploadedFile], file: UploadedFile) -> None:
    brought[:] = [each for each in brought if each.file_id != file.file_id]
