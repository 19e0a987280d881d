"""Which tools fail, and what goes with losing."""

import streamlit as st

from rollbook.backend.analysis.tools import NONE_MARKED, FindingStats, ToolStats
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.records.findings import KINDS
from rollbook.pages.components import analysis, linked_table
from rollbook.pages.components.linked_table import Cell, Entry, count_cell, review_url, share_cell
from rollbook.pages.components.text import show_error

ERRORS_SHOWN = 3
_FINDINGS_HELP = (
    "They need no model. One that is as common in won episodes as in lost ones is not why they were lost."
)


def render() -> None:
    if analysis.is_empty():
        return
    where = analysis.choose_filter()
    try:
        tools, findings, counted = analysis.tools_and_findings(where, analysis.version())
    except RollbookError as error:
        show_error(error)
        return
    with st.container(gap="xsmall"):
        st.markdown("**Findings**", help=_FINDINGS_HELP)
        if findings:
            _findings(findings, counted)
        else:
            st.caption("No episode of this filter has a finding.")
    with st.container(gap="xsmall"):
        st.markdown("**Tools**, by their number of failed calls")
        if tools:
            _tools(tools, where)
            if not any(tool.failed for tool in tools):
                st.caption(NONE_MARKED)
        else:
            st.caption("No episode of this filter calls a tool.")


def _findings(findings: list[FindingStats], where: str) -> None:
    sides = {
        False: ("In lost episodes", "false"),
        True: ("In won episodes", "true"),
        None: ("Where success is unknown", "unknown"),
    }
    shown = {success: side for success, side in sides.items() if findings[0].episodes[success]}
    rows: list[list[Entry]] = []
    for stats in findings:
        terms = where, f"finding:{stats.kind}", "-status:error"
        shares = [
            share_cell(stats.found[success], stats.episodes[success], *terms, f"success:{value}")
            for success, (_, value) in shown.items()
        ]
        rows.append([KINDS[stats.kind], *shares, f"finding:{stats.kind}"])
    head = ["Finding", *(title for title, _ in shown.values()), "Filter"]
    linked_table.show("Findings", head, rows, wide=len(head) - 1)


def _tools(tools: list[ToolStats], where: str) -> None:
    rows: list[list[Entry]] = []
    for stats in linked_table.one_page(tools):
        errors = [
            Cell(
                f"{count:,}", review_url(where, f"tool-error:{quote(f'{stats.tool}: {error}')}"), error, error
            )
            for error, count in stats.errors.most_common(ERRORS_SHOWN)
        ]
        failed = share_cell(stats.failed, stats.calls, where, f"failed-tool:{quote(stats.tool)}")
        rows.append([stats.tool, count_cell(stats.calls, where, f"tool:{quote(stats.tool)}"), failed, errors])
    linked_table.show("Tools", ["Tool", "Calls", "Failed", "Commonest errors"], rows, wide=3)
    st.caption("The numbers count calls. Each opens the episodes that have such a call.")
    if not any(stats.failed for stats in tools):
        st.caption("No call is marked as failed. Some logs do not mark failures.")
