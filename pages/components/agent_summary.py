"""How agents did, in a few lines, for the Overview and a run's card."""

import time

import streamlit as st

from rollbook.backend.analysis.tasks import Stats
from rollbook.db.filters.syntax import quote
from rollbook.db.records.findings import KINDS
from rollbook.pages.components import analysis, frame, linked_table
from rollbook.pages.components.linked_table import Entry, share_cell

POLICIES_SHOWN = 8
ALWAYS_FRESH = 5000
LIVE_SECONDS = 15
MOST_EPISODES = 200_000
"""With more, only the Analyse pages count them."""


class AgentSummary:
    def __init__(self, where: str, episodes: int, *, by: str | None, live: bool) -> None:
        self._where, self._by, self._counted = where, by, where
        self.groups: list[Stats] = []
        """Those whose success is known."""
        self._troubles: list[list[Entry]] = []
        self._is_counted = episodes <= MOST_EPISODES
        if self._is_counted:
            # A live page is drawn every second, and many episodes take longer to count.
            is_slow = live and episodes > ALWAYS_FRESH
            version = (time.time() // LIVE_SECONDS,) if is_slow else analysis.version()
            found, self._counted = analysis.tasks_by(where, by, version)
            self.groups = [stats for stats in found if stats.success][:POLICIES_SHOWN]
            self._troubles = _troubles(where, version)

    @property
    def is_empty(self) -> bool:
        return self._is_counted and not (self.groups or self._troubles)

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
            if self._troubles:
                linked_table.show(
                    f"Troubles of {where}", ["What goes wrong most", ""], self._troubles, wide=0
                )
            with st.container(horizontal=True):
                frame.link("tasks", "Tasks", where=where)
                frame.link("tools", "Tools and findings", where=where)


def _troubles(where: str, version: analysis.Version) -> list[list[Entry]]:
    tools, findings, counted = analysis.tools_and_findings(where, version)
    rows: list[list[Entry]] = []
    if tools and (tool := tools[0]).failed:
        failed = share_cell(tool.failed, tool.calls, where, f"failed-tool:{quote(tool.tool)}")
        rows.append([f"Calls of {tool.tool} that fail", failed])
    if findings and (stats := findings[0]).found[False]:
        terms = counted, f"finding:{stats.kind} -status:error success:false"
        rows.append(
            [
                f"Lost: {KINDS[stats.kind].lower()}",
                share_cell(stats.found[False], stats.episodes[False], *terms),
            ]
        )
    return rows
