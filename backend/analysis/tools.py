"""Which tools fail and how, and which findings go with losing."""

from collections import Counter
from dataclasses import dataclass, field

from rollbook.db.database import Database
from rollbook.db.records import Json
from rollbook.db.records.findings import KINDS
from rollbook.db.statistics.agents import call_counts, finding_counts

ERRORS_LISTED = 5

NONE_MARKED = (
    "No call is marked as failed. OpenAI's APIs have no such mark, so their failures are not counted here."
)


@dataclass
class ToolStats:
    tool: str
    calls: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    """Failed calls by their message, without its numbers and ids."""

    @property
    def failed(self) -> int:
        return self.errors.total()

    def as_json(self) -> Json:
        commonest = dict(self.errors.most_common(ERRORS_LISTED))
        return {"group": self.tool, "calls": self.calls, "failed": self.failed, "errors": commonest}


@dataclass
class FindingStats:
    kind: str
    found: Counter[bool | None]
    """The episodes that have it, by their success."""
    episodes: Counter[bool | None]
    """All episodes, by their success."""

    def as_json(self) -> Json:
        return {
            "group": self.kind,
            "episodes": self.found.total(),
            "in_lost": self.found[False],
            "lost": self.episodes[False],
            "in_won": self.found[True],
            "won": self.episodes[True],
        }


def tool_stats(db: Database, where: str = "") -> list[ToolStats]:
    """Those that fail most come first."""
    tools: dict[str, ToolStats] = {}
    for tool, error, count in call_counts(db, where):
        stats = tools.get(tool) or tools.setdefault(tool, ToolStats(tool))
        stats.calls += count
        if error is not None:
            stats.errors[error] = count
    return sorted(tools.values(), key=lambda stats: (-stats.failed, -stats.calls, stats.tool))


def finding_stats(db: Database, where: str = "") -> list[FindingStats]:
    """Of the episodes that did not end in error. The commonest in lost ones come first."""
    counts: dict[str | None, Counter[bool | None]] = {kind: Counter() for kind in (None, *KINDS)}
    for kind, success, count in finding_counts(db, where):
        counts[kind][None if success is None else bool(success)] = count
    found = [FindingStats(kind, counts[kind], counts[None]) for kind in KINDS if counts[kind]]
    return sorted(found, key=lambda stats: (-stats.found[False], -stats.found.total()))
