"""How far a grader's verdicts can be trusted: those in doubt, and those that somebody contradicted."""

import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.review.episodes import count_tries, last_change
from rollbook.backend.scoring.grader_agreement import GraderAgreement, grader_agreement
from rollbook.pages.components import context, frame
from rollbook.pages.components.linked_table import joined
from rollbook.pages.components.text import plain


def show(where: str) -> None:
    doubtful, agreements, disputed = _counted(where, last_change(context.db()))
    if doubtful:
        label = f"Review {plural(doubtful, 'doubtful verdict')}"
        frame.link("review", label, ":material/help:", q=joined(where, "doubtful:true"))
    for agreement in agreements:
        st.caption(plain(agreement.describe()))
    if disputed:
        label = f"Review the {disputed:,} where a grader is contradicted"
        frame.link("review", label, q=joined(where, "disagree:grader"))


@st.cache_resource(max_entries=8, show_spinner=False)
def _counted(where: str, version: tuple[object, ...]) -> tuple[int, list[GraderAgreement], int]:
    db = context.db()
    agreements = grader_agreement(db, where)
    is_disputed = any(each.agreed < each.episodes for each in agreements)
    disputed = count_tries(db, joined(where, "disagree:grader")) if is_disputed else 0
    return count_tries(db, joined(where, "doubtful:true")), agreements, disputed
