"""The Export page's options."""

import os
import re
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.backend.datasets.options import ExportOptions
from rollbook.backend.formats.ragen_prompt import RagenSettings
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.sharing.outbound import is_restricted
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.pages.components import context


def choose() -> tuple[ExportOptions, DeltaGenerator]:
    """The options, and a place for the download button above the ones that are seldom needed."""
    format = st.selectbox("Format", WRITERS.names(), key="format", bind="query-params")
    writer = WRITERS.load(format)
    st.caption(writer.description)
    default = writer.default_filter
    # The filter follows the format until the user has typed one.
    if st.session_state.get("where") == st.session_state.get("default-filter", default) != default:
        st.session_state["where"] = default
    st.session_state["default-filter"] = default
    where = st.text_input("Filter", default, key="where", bind="query-params", placeholder="Everything")
    sound = st.toggle(
        "Only sound steps",
        key="sound",
        bind="query-params",
        help="Steps estimated to be the best choice, from won and lost episodes alike. For dpo: pairs from mistakes.",
    )
    dedupe = st.toggle("Drop exact duplicates", key="dedupe", bind="query-params")
    action = st.container()
    with st.expander("More options"):
        more = _more()
    if format == "ragen":
        with st.expander("RAGEN settings", expanded=True):
            more["ragen"] = _ragen()
    return refuse_paths(
        ExportOptions(where=where, format=format, steps="sound" if sound else "all", dedupe=dedupe, **more)
    ), action


def refuse_paths(options: ExportOptions) -> ExportOptions:
    """A browser may name a model on the Hub, but no file of this machine."""
    name = options.tokenizer
    if name and is_restricted():
        raise RollbookError("A shared dashboard downloads no tokenizer. Use `rollbook export --tokenizer`.")
    if name and (not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) or os.path.exists(name)):
        raise RollbookError(
            "Name the tokenizer's model as OWNER/NAME. A folder can be used from the command line."
        )
    return options


def _more() -> dict[str, Any]:
    first, second = st.columns(2)
    replace = st.toggle("Replace the system prompt")
    return {
        "per_instance": first.number_input("Best episodes an instance", 1, value=None, placeholder="All"),
        "max_tokens": second.number_input("Longest row, in tokens", 1, value=None, placeholder="Any"),
        "system_prompt": st.text_area("System prompt", placeholder="None") if replace else None,
        "merge_system": st.toggle("Move the system prompt into the first user turn"),
        "reasoning": "strip" if st.toggle("Strip reasoning") else "keep",
        "tokenizer": st.text_input(
            "Count tokens with", placeholder="HuggingFaceTB/SmolLM2-135M-Instruct"
        ).strip()
        or None,
        "exclude": st.multiselect("Leave out the families of", [d.name for d in all_datasets(context.db())]),
    }


def _ragen() -> RagenSettings:
    usual = RagenSettings()
    instruction = st.text_area("Instruction", usual.env_instruction)
    first, second = st.columns(2)
    return RagenSettings(
        env_instruction=instruction,
        max_tokens=first.number_input("Response length", 1, value=usual.max_tokens),
        action_sep=second.text_input("Action separator", usual.action_sep),
        max_actions_per_traj=first.number_input("Actions an episode", 1, value=usual.max_actions_per_traj),
        max_actions=second.number_input("Override the cap", 1, value=None, placeholder="No"),
        enable_think=first.toggle("Think tags", usual.enable_think),
        include_failed=second.toggle("Include failed episodes"),
    )
