"""How far the labels can be trusted, and a model to give more of them."""

from urllib.parse import urlencode

import streamlit as st

from rollbook.backend.review.episodes import count_episodes, last_change
from rollbook.backend.scoring.agreement import VERDICTS, Agreement, JudgeAgreement, measure_agreement
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.judgements.queries import last_rubric
from rollbook.pages.components import context, frame, grader_trust, inputs, linked_table
from rollbook.pages.components.downloads import DownloadButton
from rollbook.pages.components.forms import judge_form
from rollbook.pages.components.linked_table import Entry, count_cell, joined
from rollbook.pages.components.text import plain, show_error

REVIEWERS_SHOWN = 50
_ALPHA_HELP = "Krippendorff's alpha: 1 is full agreement, and 0 is what chance would give."


def render() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        example = "Every episode. Narrow it with a filter, such as env:blackjack"
        where = inputs.filter_box("Filter", "where", placeholder=example, label_visibility="collapsed")
        buttons = {kind: DownloadButton(f"Download {kind.upper()}", kind) for kind in ("jsonl", "csv")}
    with st.container(key="downloads"):
        try:
            matching = count_episodes(context.db(), where)
        except RollbookError as error:
            for button in buttons.values():
                button.refuse()
            show_error(error)
            return
        for kind, button in buttons.items():
            button.serve(href=f"/api/judgements/file?{urlencode({'where': where, 'format': kind})}")
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Agreement", anchor=False)
        if matching:
            _agreement(_measured(where, last_change(context.db())), where)
            grader_trust.show(where)
        elif where:
            st.info("No episode matches this filter.")
        else:
            st.info("There are no episodes yet.")
            frame.main_link("collect", "Collect episodes")
    with right:
        st.subheader("Model judge", anchor=False)
        busy = judge_form.status(inputs.given("rubric") or "", or_labels=True)
        example = "Good if the agent checks its work before it answers. Bad if it guesses."
        rubric = inputs.text("Rubric", "rubric", last_rubric(context.db()), area=True, placeholder=example)
        judge_form.show(rubric, where, busy)
        frame.link("rubrics", "Or ask questions, and change no label")


@st.cache_resource(max_entries=8, show_spinner="Comparing labels")
def _measured(where: str, version: tuple[object, ...]) -> Agreement:
    return measure_agreement(context.db(), where)


def _agreement(agreement: Agreement, where: str) -> None:
    if not agreement.reviewers:
        st.info("None of these episodes has a label yet.")
        frame.link("review", "Label some episodes", q=where)
        return
    st.markdown(f"**People** · {plain(agreement.alpha.describe())}", help=_ALPHA_HELP)
    if agreement.disputes:
        label = f"Review the {agreement.disputes:,} where people differ"
        frame.link("review", label, q=joined(where, "disagree:people"))
    _reviewers(agreement, where)
    for name, judge in sorted(agreement.judges.items()):
        _confusion(name, judge)
    if agreement.model_disputes:
        label = f"Review the {agreement.model_disputes:,} where a model and a person differ"
        frame.link("review", label, q=joined(where, "disagree:model"))


def _reviewers(agreement: Agreement, where: str) -> None:
    reviewers = agreement.busiest_first()
    rows: list[list[Entry]] = [
        [
            name,
            source,
            *(f"{counts[label]:,}" for label in VERDICTS),
            count_cell(counts.total(), where, f"labelled-by:{quote(name)} root:none"),
        ]
        for name, source, counts in reviewers[:REVIEWERS_SHOWN]
    ]
    linked_table.show(
        "Reviewers", ["Reviewer", "Source", *map(str.capitalize, VERDICTS), "Total"], rows, wide=0
    )
    if len(reviewers) > len(rows):
        st.caption(f"The busiest {len(rows)} of {len(reviewers):,} reviewers. `rollbook labels` lists all.")


def _confusion(name: str, judge: JudgeAgreement) -> None:
    st.markdown(f"**{plain(name)}** · {plain(judge.describe())}")
    if judge.episodes:
        rows = [
            {"People say": said}
            | {f"Model: {label}": f"{judge.confusion[said, label]:,}" for label in VERDICTS}
            for said in VERDICTS
        ]
        st.table(rows, border="horizontal")
