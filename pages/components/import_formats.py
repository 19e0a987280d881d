"""What the Import page shows until a file is dropped."""

import streamlit as st

from rollbook.backend.formats.registry import READERS
from rollbook.pages.components.text import plain

_GROUPS = {
    "Chats and API calls": ("messages", "message-list", "sharegpt", "responses", "gemini", "api-calls"),
    "Agents' logs": (
        "claude-code",
        "codex",
        "gemini-cli",
        "openhands",
        "openhands-eval",
        "swe-agent",
        "atif",
    ),
    "Evaluations": ("inspect", "lm-eval", "verifiers", "tau-bench", "tau2-bench", "step-log", "pairwise"),
    "Data sets": ("table", "alpaca", "prompt-completion", "preference", "response-list"),
    "Training runs": ("grpo", "verl", "rl-run", "openenv"),
    "Traces": ("otlp", "langfuse"),
}
_COLUMNS = 3


def show() -> None:
    st.info(
        "Drop a file. Its format is detected, or you choose its fields. "
        "Nothing is stored until you have seen a preview."
    )
    grouped = {name for names in _GROUPS.values() for name in names}
    others = tuple(name for name in READERS.names() if name not in grouped)
    groups = list((_GROUPS | {"Rollbook's own, and others": others}).items())
    for at, column in enumerate(st.columns(_COLUMNS)):
        for title, names in groups[at::_COLUMNS]:
            lines = "\n".join(f"- {plain(READERS.load(name).description)}" for name in names)
            with column, st.container(gap="xxsmall"):
                st.markdown(f"**{title}**")
                st.caption(lines)
