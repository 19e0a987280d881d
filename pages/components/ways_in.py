"""The front door: the four things that people come with, and a place to drop any file."""

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rollbook.pages.components import dropped, examples, frame, inputs
from rollbook.pages.components.links import A_FILE, A_SERVER
from rollbook.pages.components.text import plain


def show() -> None:
    with st.container(key="drop-zone"):
        files = st.file_uploader(
            "Drop any file here, and it is taken to the right place", accept_multiple_files=True
        )
    with st.container():
        if files:
            _sort(files)
    with st.container(horizontal=True, key="ways-in"):
        with st.container(border=True, gap="xsmall", height="stretch"):
            frame.link("run", "A task file", ":material/quiz:", env=A_FILE)
            st.caption(
                "Questions or scenarios, as CSV, JSONL, xlsx or Parquet. A model plays them, and is graded."
            )
        with st.container(border=True, gap="xsmall", height="stretch"):
            _server()
        with st.container(border=True, gap="xsmall", height="stretch"):
            frame.link("record", "My own agent", ":material/smart_toy:")
            st.caption(
                "Any program that calls a model's API. Its calls are recorded, with no change to its code."
            )
        with st.container(border=True, gap="xsmall", height="stretch"):
            frame.link("import", "Logs", ":material/history:")
            st.caption("Conversations, traces and evaluations that other tools have saved.")
    st.markdown("**Nothing at hand?** The examples need no model and no key.")
    examples.show()


def _server() -> None:
    frame.link("run", "A server", ":material/dns:", env=A_SERVER)
    st.caption("An environment on OpenEnv or plain HTTP.")
    hint = "Its URL, and Enter"
    url = st.text_input("Server's URL", placeholder=hint, label_visibility="collapsed").strip()
    if url:
        inputs.trust(url)
        st.switch_page(frame.page("run"), query_params={"env": A_SERVER, "url": url})


def _sort(files: list[UploadedFile]) -> None:
    kinds = {file.file_id: dropped.kind(file) for file in files}
    first = files[0]
    if "logs" in kinds.values() and "tasks" not in kinds.values():
        dropped.take_to("logs", files)
    if len(files) > 1:
        st.info("A run plays one task file, and an import takes any number of logs. Which is it to be?")
        _ask([file for file in files if kinds[file.file_id] in ("tasks", "either")], files)
        return
    match kinds[first.file_id]:
        case "tasks":
            dropped.take_to("tasks", files)
        case "either":
            st.info(
                plain(f"Is {first.name} tasks for a model to answer, or logs of what a model has answered?")
            )
            _ask(files, files)
        case "tools":
            st.info(
                f"{plain(first.name)} holds tools, and a page never runs a dropped file. Start the dashboard with "
                "`rollbook ui --tools FILE`, drop your task file, and choose them under Tools."
            )
        case "server":
            st.info(plain(f"{first.name} describes a server. Start that server, and give its URL below."))


def _ask(task_files: list[UploadedFile], files: list[UploadedFile]) -> None:
    with st.container(horizontal=True):
        for file in task_files:
            if st.button(plain(f"Play {file.name} as tasks"), key=f"play-{file.file_id}"):
                dropped.take_to("tasks", [file])
        if st.button("Import as logs"):
            dropped.take_to("logs", files)
