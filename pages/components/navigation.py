"""The bar at the top of every page. Streamlit's own puts all groups last, and hides their pages in menus."""

import uuid

import streamlit as st

from rollbook.backend.system import token
from rollbook.pages.components import clicks, frame, visits
from rollbook.pages.components.text import show_announcement

ENTRIES = {
    "Overview": (":material/dashboard:", ["overview"]),
    "Collect": (":material/play_circle:", ["collect", "run", "play", "record", "import"]),
    "Review": (":material/rate_review:", ["review"]),
    "Analyse": (":material/leaderboard:", ["tasks", "compare", "tools", "rubrics", "ratings", "labels"]),
    "Export": (":material/download:", ["export", "datasets"]),
    "Models": (":material/neurology:", ["models", "prompts"]),
}


def show_page() -> None:
    page = st.navigation(
        [frame.page(name) for _, names in ENTRIES.values() for name in names], position="hidden"
    )
    name = page.url_path or "overview"
    _bar(name)
    visit = visits.enter(name)
    frame.mount(
        "shell",
        "shell",
        path="" if name == "review" else f"/{page.url_path}",  # Review writes its own URL.
        values=visit.values,
        defaults=visit.defaults,
        filters=sorted(visit.filters),
        visit=visit.id,
        run=uuid.uuid4().hex,  # A click on the page's own link empties the URL, so it is written on every run.
    )
    show_announcement()
    page.run()
    clicks.report_unheard()


def _bar(current: str) -> None:
    with st.container(key="navigation", horizontal=True, vertical_alignment="center", gap="xxsmall"):
        siblings: list[str] = []
        for entry, (icon, names) in ENTRIES.items():
            if current in names:
                siblings = names
            st.page_link(frame.page(current if current in names else names[0]), label=entry, icon=icon)
        if len(siblings) > 1:
            with st.container(key="sibling-pages", horizontal=True, gap="xxsmall", width="content"):
                for name in siblings:
                    st.page_link(frame.page(name), label="Start" if name == "collect" else None)
        if token.is_set():
            form = f'<form method="post" action="{token.SIGN_OUT}"><button>Sign out</button></form>'
            st.html(form, width="content")
