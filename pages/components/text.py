"""Streamlit renders Markdown nearly everywhere, so stored text goes through here first."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NoReturn

import streamlit as st
from pydantic import ValidationError

from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import scrub

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def plain(text: str) -> str:
    """Markdown that shows exactly this text."""
    return _PUNCTUATION.sub(r"\\\g<0>", scrub(text)).replace("\n", "  \n")


def chart_text(text: str) -> str:
    """The same for Plotly, which reads a subset of HTML."""
    return html.escape(text, quote=False)


def show_error(error: BaseException) -> None:
    st.error(plain(describe(error)), icon=":material/error:")


@contextmanager
def showing_errors() -> Iterator[None]:
    """Shows a fault that the user can put right, and goes on after the block."""
    try:
        yield
    except (RollbookError, ValidationError) as error:
        show_error(error)


def announce(text: str) -> NoReturn:
    """Draw the page again, and say what was done."""
    st.session_state["announcement"] = text
    st.rerun()


def show_announcement() -> None:
    if text := st.session_state.pop("announcement", None):
        st.toast(plain(text), icon=":material/check:", duration="long")


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else str(timedelta(seconds=round(seconds)))
