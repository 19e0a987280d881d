"""Links, and the bridge to the browser code in `static/`."""

import importlib
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollbook.db.jsontext import encode

STATIC = Path(__file__).parent / "static"
ICON = STATIC / "icon.svg"


def page(name: str) -> Any:
    """The page that `render()` in `pages/NAME.py` draws."""

    def render() -> None:
        importlib.import_module(f"rollbook.pages.{'import_files' if name == 'import' else name}").render()

    return st.Page(render, title=name.capitalize(), url_path=name, default=name == "overview")


def link(name: str, label: str, /, icon: str | None = None, **query: str) -> None:
    st.page_link(page(name), label=label, icon=icon or ":material/arrow_forward:", query_params=query)


def main_link(name: str, label: str, /, icon: str | None = None, **query: str) -> None:
    """The page's next action, drawn as a primary button."""
    with st.container(key="main-link", width="content"):
        link(name, label, icon, **query)


def buttons_beside(title: str) -> DeltaGenerator:
    """Draws the title, and gives the place for its buttons, which go to the next line together."""
    row = st.container(horizontal=True, vertical_alignment="center")
    row.markdown(title, width="stretch")
    return row.container(horizontal=True, vertical_alignment="center", width="content")


def mount(module: str, key: str, **data: Any) -> None:
    """Draw what `mount(root, data)` in `static/MODULE.js` draws."""
    script = (STATIC / "mount.js").read_text(encoding="utf-8")
    component = st.components.v2.component("rollbook", js=script, isolate_styles=False)
    component(key=key, data={"module": module, "json": encode(data, strict=True).decode()})
