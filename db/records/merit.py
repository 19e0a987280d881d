"""The one order of merit: label, then success, then return. Best-of, pairs and matches each take a part of it."""

from typing import Protocol

from rollbook.db.records import Episode
from rollbook.db.records.rules import return_rule_of

BY_OUTCOME = "coalesce(e.success, iif(e.status = 'error', -1, 0.5)) DESC, e.total_reward DESC"
"""The ORDER BY terms for solved, unjudged, unsolved and void episodes, each by its return."""
_FAILED_CALLS = "(SELECT count(*) FROM call WHERE episode = {}.id AND failed)"
_IN_ITS_PARTS = "(SELECT total({}) FROM episode part WHERE part.root = e.id)"
BEST_FIRST = (
    f"CASE e.label WHEN 'good' THEN 0 WHEN 'bad' THEN 2 ELSE 1 END, {BY_OUTCOME}, "
    f"{_FAILED_CALLS.format('e')} + {_IN_ITS_PARTS.format(_FAILED_CALLS.format('part'))}, "
    f"e.steps + {_IN_ITS_PARTS.format('part.steps')}, e.id"
)
"""The ORDER BY terms of best-of, in which a whole try's fewer failed calls and then fewer steps break a tie."""


class Outcome(Protocol):
    @property
    def success(self) -> bool | int | None: ...

    @property
    def total_reward(self) -> float | None: ...


def match_score(left: Outcome, right: Outcome) -> float:
    """Returns 1 if the left side wins, 0 if it loses, and 0.5 for a draw. What either lacks decides nothing."""
    for ours, theirs in ((left.success, right.success), (left.total_reward, right.total_reward)):
        if ours is not None and theirs is not None and ours != theirs:
            return float(ours > theirs)
    return 0.5


def is_preferred(one: Episode, other: Episode) -> bool:
    """Says whether `one` may be chosen over `other` in a preference pair.

    A single label can forbid a pair. It makes none, since the other episode may be as good or as bad.
    """
    if (one.label, other.label) == ("good", "bad"):
        return True
    if one.label == "bad" or (other.label == "good" and one.label != "good"):
        return False
    played_alike = (one.step_limit, return_rule_of(one)) == (other.step_limit, return_rule_of(other))
    return played_alike and match_score(one, other) == 1
