"""Which tools fail, and what goes with losing."""

import streamlit as st

from rollbook.backend.analysis.tools import NONE_MARKED, ToolStats, why_none_explains
from rollbook.db.filters.syntax import quote
from rollbook.pages.components import analysis, frame, linked_table
from rollbook.pages.components.agent_summary import findings_table
from rollbook.pages.components.linked_table import Cell, Entry, count_cell, review_url, share_cell

ERRORS_SHOWN = 3
_FINDINGS_HELP = (
    "They need no model. Each policy's losses are compared with its own wins, and the test allows for repeated "
    "tries of a task and for how many findings and tools there are. A benchmark's wins never miss an expected "
    "call, so those findings are not tested on its logs."
)


def render() -> None:
    if analysis.is_empty():
        return
    where = analysis.choose_filter()
    tools, with_calls = analysis.tools(where, analysis.version())
    findings, counted = analysis.findings(where, analysis.version())
    with st.container(gap="xsmall"):
        st.markdown("**Findings**", help=_FINDINGS_HELP)
        if findings:
            findings_table("Findings", findings, counted)
            st.caption(why_none_explains(findings))
        else:
            st.caption("No episode of this filter has a finding.")
        frame.link("rubrics", "Why did they fail? Let a model read the losses", where=where, edit="causes")
    with st.container(gap="xsmall"):
        st.markdown("**Tools**, by their number of failed calls")
        if tools:
            _tools(tools, with_calls)
            if not any(tool.failed for tool in tools):
                st.caption(NONE_MARKED)
        else:
            st.caption("No episode of this filter calls a tool.")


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
