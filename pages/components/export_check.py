"""What an export would write and leave out, before it is downloaded."""

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.exporting import ways_out
from rollbook.backend.exporting.default_format import BY_TURN
from rollbook.backend.exporting.export import Export
from rollbook.backend.exporting.report import LINKED_IDS, Findings, Report
from rollbook.backend.exporting.selection import TAKEOVER
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.episodes import last_change
from rollbook.db.errors import RollbookError
from rollbook.pages.components import charts, context, frame, visits
from rollbook.pages.components.text import plain

CHECKED_AT_ONCE = 20_000
_SWITCHES = {
    ways_out.UNMASKED["failed-calls"]: ("Mask failed calls", "mask-failed-calls", "true"),
    ways_out.UNMASKED["loops"]: ("Mask the repeats", "mask-loops", "true"),
    ways_out.SECRET_COPIED: ("Redact", "redact", "true"),
    TAKEOVER: (f"Use {BY_TURN}", "format", BY_TURN),
}
"""For a finding that one click settles: the words on its button, and the option and the value that it sets."""


def show(options: ExportOptions, matching: int) -> None:
    key = (options.model_dump_json(), last_change(context.db()))
    if st.session_state.get("checked", (None,))[0] != key:
        if matching > CHECKED_AT_ONCE and not st.button(f"Check all {matching:,} episodes"):
            return
        st.session_state["checked"] = (key, *_check(options, matching))
    _, report, refusal = st.session_state["checked"]
    with st.container(horizontal=True):
        st.metric("Episodes that match", f"{report.matched:,}")
        st.metric("Rows", f"{report.rows:,}")
        st.metric("Left out", f"{report.matched - report.written:,}")
        st.metric(
            "Duplicates", f"{report.duplicates:,}", help="In a small game, how often a move occurs is signal."
        )
    if refusal:
        st.error(plain(refusal))
    _findings(report.cleaned, "Cleaned", ":material/cleaning_services:")
    _findings(report.excluded, "Left out", ":material/block:")
    for reason, rows in report.dropped_rows.most_common():
        st.markdown(f":material/block: Rows dropped, {rows:,} in all: {plain(reason)}")
    _findings(report.noted, "Warning for", ":material/warning:")
    for warning in report.file_warnings:
        st.warning(plain(warning))
    if histogram := report.histogram():
        bars = go.Bar(x=[f"≤ {size:,}" for size, _ in histogram], y=[count for _, count in histogram])
        axis = "Row length in tokens" if options.tokenizer else "Row length in tokens, estimated"
        charts.show(go.Figure(bars), "lengths", axis, "Rows", 150)


def _check(options: ExportOptions, matching: int) -> tuple[Report, str]:
    bar = st.progress(0.0, "Checking")
    export = Export(
        context.db(),
        on_progress=lambda done: bar.progress(min(1, done / matching), "Checking"),
        **dict(options),
    )
    try:
        return export.check(), ""
    except RollbookError as error:
        return export.report, str(error)
    finally:
        bar.empty()


def _findings(findings: Findings, heading: str, icon: str) -> None:
    for reason, count in findings.counts.most_common():
        finding = f"{icon} {heading} {plural(count, 'episode')}: {plain(ways_out.with_way_out(reason))}"
        with frame.buttons_beside(finding):
            if reason in _SWITCHES:
                label, switch, value = _SWITCHES[reason]
                st.button(
                    label, key=f"turn-on-{switch}", on_click=visits.current().change, args=(switch, value)
                )
            label = "Review" if count <= LINKED_IDS else f"Review {LINKED_IDS}"
            frame.link("review", label, q=findings.filter(reason))
