"""The dashboard: `streamlit run app.py`, or `rollbook`."""

import sys

import streamlit as st
from starlette.middleware import Middleware

from rollbook.backend.system import outbound, token
from rollbook.db.errors import RollbookError
from rollbook.pages.components import context, frame, navigation
from rollbook.pages.components.text import show_error
from rollbook.pages.routes import ROUTES
from rollbook.pages.routes.headers import SecurityHeaders
from rollbook.pages.routes.styles import WithStyles


def main() -> None:
    st.set_page_config(page_title="Rollbook", page_icon=frame.ICON, layout="wide")
    st.logo(frame.ICON)
    try:
        navigation.show_page()
    except RollbookError as error:
        show_error(error)


def _token() -> str | None:
    """A dashboard with a token is a shared one, on any address: a proxy may stand before it."""
    try:
        found = token.token_for_serving(st.get_option("server.address") or "0.0.0.0")
        if found or outbound.listed():
            outbound.restrict_to_listed()
    except RollbookError as error:
        sys.exit(f"Error: {error}")
    return found


app = st.App(
    main,
    routes=ROUTES,
    middleware=[Middleware(SecurityHeaders), Middleware(token.guarded, _token()), Middleware(WithStyles)],
    lifespan=context.lifespan,
)
