"""What `rollbook stats` and `Book.stats` give."""

from collections.abc import Sequence

from rollbook.backend.analysis.tasks import Stats, task_stats
from rollbook.backend.analysis.tools import FindingStats, ToolStats, finding_stats, tool_stats
from rollbook.db.database import Database
from rollbook.db.statistics.grouping import group_key


def grouped(
    db: Database, where: str = "", by: str | None = None
) -> Sequence[Stats | ToolStats | FindingStats]:
    if by == "tool":
        return tool_stats(db, where)
    if by == "finding":
        return finding_stats(db, where)
    return task_stats(db, where, by and group_key(db, [where], by))
