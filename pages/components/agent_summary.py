"""How agents did, in a few lines, for the Overview and a run's card."""

import time

import streamlit as st

from rollbook.backend.analysis.tasks import Stats
from rollbook.backend.analysis.tools import NONE_EXPLAINS, FindingStats, ToolStats, why_none_explains
from rollbook.db.filters.syntax import quote
from rollbook.pages.components import analysis, frame, linked_table
from rollbook.pages.components.linked_table import Entry, share_cell

POLICIES_SHOWN = 8
FINDINGS_SHOWN = 3
ALWAYS_FRESH = 5000
MOST_EPISODES = 200_000
"""With more, only the Analyse pages count them."""
_SIDES = (
    (False, "In losses", "outcome:unsolved"),
    (True, "In wins", "outcome:solved"),
    (None, "With no verdict", "outcome:unjudged"),
)


class AgentSummary:
    def __init__(self, where: str, episodes: int, *, by: str | None, live: bool) -> None:
        self._where, self._by, self._counted = where, by, where
        self._with_calls = where
        self.groups: list[Stats] = []
        """Those whose success is known."""
        self._findings: list[FindingStats] = []
        self._failing: list[ToolStats] = []
        self._is_counted = episodes <= MOST_EPISODES
        if self._is_counted:
            # A live page is drawn every second, and many episodes take longer to count.
            is_slow = live and episodes > ALWAYS_FRESH
            version = (time.time() // analysis.LIVE_SECONDS,) if is_slow else analysis.version()
            found, self._counted = analysis.tasks_by(where, by, version)
            self.groups = [stats for stats in found if stats.success][:POLICIES_SHOWN]
            self._findings, self._counted = analysis.findings(where, version)
            # With nothing to compare, the tool that fails most is the best lead.
            if self._findings and not self._findings[0].is_comparable:
                tools, self._with_calls = analysis.tools(where, version)
                self._failing = [tool for tool in tools[:1] if tool.failed]

    @property
    def is_empty(self) -> bool:
        return self._is_counted and not (self.groups or self._findings)

    @property
    def covers_returns(self) -> bool:
        """Whether the mean returns would only repeat the success rates."""
        return bool(self.groups) and not any(map(analysis.has_own_returns, self.groups))

    def show(self) -> None:
        where = self._where
        with st.container(gap="xsmall"):
            if self.groups:
                analysis.success_table(
                    f"Success of {where}", self.groups, self._counted, self._by, brief=True
                )
            self._explain_losses()
            with st.container(horizontal=True):
                frame.link("tasks", "Tasks", where=where)
                frame.link("tools", "Tools and findings", where=where)
                if any(stats.success.value < 1 for stats in self.groups if stats.success):
                    frame.link("rubrics", "Why did they fail?", where=where, edit="causes")

    def _explain_losses(self) -> None:
        name = f"Troubles of {self._where}"
        explaining = [stats for stats in self._findings if stats.explains][:FINDINGS_SHOWN]
        if explaining:
            findings_table(name, explaining, self._counted, brief=True)
        elif self._failing:
            tool = self._failing[0]
            failed = share_cell(tool.failed, tool.calls, self._with_calls, f"failed-tool:{quote(tool.tool)}")
            linked_table.show(name, ["What fails most", ""], [[f"Calls of {tool.tool}", failed]], wide=0)
        elif self._findings:
            st.caption(why_none_explains(self._findings))
        elif any(0 < stats.success.value < 1 for stats in self.groups if stats.success):
            st.caption(NONE_EXPLAINS)


def findings_table(name: str, findings: list[FindingStats], where: str, *, brief: bool = False) -> None:
    """A brief one has only what is commoner in losses."""
    sides = [side for side in _SIDES[: 2 if brief else 3] if findings[0].episodes[side[0]]]
    rows: list[list[Entry]] = []
    for stats in findings:
        row: list[Entry] = [stats.title]
        for success, _, outcome in sides:
            terms = where, stats.filter_of_tries, outcome, "extra-try:false"
            row.append(share_cell(stats.found[success], stats.episodes[success], *terms))
        rows.append(row if brief else [*row, stats.verdict, stats.filter_of_tries])
    shares = [title for _, title, _ in sides]
    if brief:
        linked_table.show(name, ["Commoner in losses", *shares], rows, wide=0)
    else:
        head = ["Finding", *shares, "Commoner in losses", "Filter"]
        linked_table.show(name, head, rows, wide=len(head) - 1)
