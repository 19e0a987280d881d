"""Which tools fail and how, and which findings go with losing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from rollbook.backend.analysis.association import p_values
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.selecting import has_trees
from rollbook.db.filters.syntax import quote
from rollbook.db.records import Json
from rollbook.db.records.findings import KINDS, OF_ACTIONS
from rollbook.db.statistics.agents import (
    call_counts,
    finding_counts,
    has_imports,
    outcome_counts,
    troubles_by_task,
)

ERRORS_LISTED = 5
FALSE_ALARMS = 0.05
"""Where nothing goes with losing, at most this share of filters is said to have something that does."""
NONE_EXPLAINS = "No finding or failing tool is commoner in a policy's losses than in its wins, beyond chance."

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
    """Says how common a finding, or the failure of one tool, is in losses and in wins."""

    kind: str
    """The finding, or `failed-call` for a tool."""
    tool: str | None
    found: Counter[bool | None]
    """The episodes that have it, by their success."""
    episodes: Counter[bool | None]
    """All counted episodes, by their success."""
    p: float | None = None
    """The p-value that it is commoner in losses, allowing for all that was tried. None where it was not tested."""
    in_trees: bool = False
    """Whether some tries have parts, in which it may have been found."""

    @property
    def title(self) -> str:
        return KINDS[self.kind] if self.tool is None else f"A call of {self.tool} failed"

    @property
    def filter(self) -> str:
        return f"finding:{self.kind}" if self.tool is None else f"failed-tool:{quote(self.tool)}"

    @property
    def filter_of_tries(self) -> str:
        """The term that picks the tries that were counted."""
        return f"try.{self.filter}" if self.in_trees else self.filter

    @property
    def is_comparable(self) -> bool:
        return bool(self.episodes[False] and self.episodes[True])

    @property
    def excess(self) -> float:
        """Its share of losses less its share of wins."""
        return self.found[False] / (self.episodes[False] or 1) - self.found[True] / (self.episodes[True] or 1)

    @property
    def explains(self) -> bool:
        return self.p is not None and self.p < FALSE_ALARMS and self.excess > 0

    @property
    def verdict(self) -> str:
        if self.p is None:
            return "not tested: no win is flagged" if self.is_comparable else "not tested"
        return "yes" if self.explains else "no"

    def as_json(self) -> Json:
        return {
            "group": self.kind if self.tool is None else self.filter,
            "episodes": self.found.total(),
            "in_lost": self.found[False],
            "lost": self.episodes[False],
            "in_won": self.found[True],
            "won": self.episodes[True],
            "commoner_in_losses": self.explains,
            "p": self.p,
            "verdict": self.verdict,
        }


def tool_stats(db: Database, where: str = "") -> list[ToolStats]:
    """Lists the tools, those that fail most first."""
    tools: dict[str, ToolStats] = {}
    for tool, error, count in call_counts(db, where):
        stats = tools.setdefault(tool, ToolStats(tool))
        stats.calls += count
        if error is not None:
            stats.errors[error] = count
    return sorted(tools.values(), key=lambda stats: (-stats.failed, -stats.calls, stats.tool))


def calls_filter(db: Database, where: str) -> str:
    """Returns the filter less any forks, whose calls are not counted. Then a link opens what was."""
    return (
        f"{where} fork-step:none".strip() if count_episodes(db, f"{where} has:parent fork-step>=0") else where
    )


def finding_stats(db: Database, where: str = "") -> list[FindingStats]:
    """Lists what is commoner in losses beyond chance, strongest first, and then the other findings.

    The failures of each tool are tested too, and are listed only where they pass.
    """
    episodes, in_trees = outcome_counts(db, where), has_trees(db)
    findings = [
        FindingStats(kind, None, found, episodes, in_trees=in_trees)
        for kind, found in finding_counts(db, where).items()
    ]
    if findings and findings[0].is_comparable:
        tested = p_values(troubles_by_task(db, where, episodes[False] + episodes[True]))
        for stats in findings:
            # A benchmark's wins are never said to miss a call, so these would pass by their definition.
            only_in_losses = stats.kind in OF_ACTIONS and not stats.found[True]
            if not (only_in_losses and has_imports(db, f"{where} {stats.filter}")):
                stats.p = tested.get(stats.filter, 1.0)
        for trouble, p in tested.items():
            key, _, tool = trouble.partition(":")
            if key == "failed-tool" and p < FALSE_ALARMS:
                stats = FindingStats("failed-call", tool, Counter(), episodes, p, in_trees)
                stats.found = outcome_counts(db, f"{where} {stats.filter_of_tries}")
                findings.append(stats)
    return sorted((stats for stats in findings if stats.tool is None or stats.explains), key=_strongest_first)


def _strongest_first(stats: FindingStats) -> tuple[object, ...]:
    if stats.explains:
        # A tool that accounts for every failed call says more than the finding does.
        return 0, -stats.excess, stats.tool is None, stats.title
    return 1, -stats.found[False], -stats.found.total(), stats.title


def why_none_explains(findings: Sequence[FindingStats]) -> str:
    """Returns an empty text where one does, or where there is no finding."""
    if not findings or findings[0].explains:
        return ""
    if findings[0].is_comparable:
        return NONE_EXPLAINS
    return "It takes both wins and losses to tell which findings go with losing."
