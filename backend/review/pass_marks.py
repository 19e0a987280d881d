"""A pass mark is the success rule `return>=X`, which the user chooses from the spread of a run's returns."""

import math
from dataclasses import dataclass

from rollbook.db.database import Database
from rollbook.db.filters.keys import as_number
from rollbook.db.statistics import spread
from rollbook.db.statistics.spread import Returned

MOST_TASKS = 6
DECIMALS = 7
"""Further digits are the noise of a sum, or of a 32-bit float."""
_RULE = "return>="


@dataclass(frozen=True)
class Spread:
    """The episodes of a run that a pass mark judges, which are all but the void ones."""

    returns: list[Returned]
    episodes: int
    unanswered: int
    cut_off: int
    without_return: int
    solved: int
    rule: str | None
    """The pass mark's rule that the most episodes have."""
    judged: int
    """How many have that rule. A run that was resumed since has others too."""
    decimals: int

    @property
    def mark(self) -> float | None:
        """The pass mark that is set."""
        least = _least_return(self.rule)
        return None if least is None else self.rounded(least)

    def rounded(self, value: float) -> float:
        """Gives a return as it is shown, and as it is compared with a mark."""
        return round(value, self.decimals) + 0.0  # Adding zero turns -0.0 into 0.0.

    def reaches(self, returned: Returned, mark: float) -> bool:
        return bool(returned.answered) and self.rounded(returned.value) >= self.rounded(mark)

    def passing(self, mark: float) -> int:
        return sum(returned.episodes for returned in self.returns if self.reaches(returned, mark))

    def rule_for(self, mark: float) -> str:
        """The rule compares exactly, so it is lowered to take in a return such as 0.7999999999999999 for 0.8."""
        reaching = [returned.value for returned in self.returns if self.reaches(returned, mark)]
        return _RULE + number_text(min([self.rounded(mark), *reaching]))

    def is_set(self, mark: float) -> bool:
        """Says whether applying this mark would change nothing."""
        is_same = _least_return(self.rule) == _least_return(self.rule_for(mark))
        return is_same and self.judged == self.episodes


def spread_of(db: Database, run_id: int) -> Spread | None:
    """Returns None for a run with no returns, with two players, or with verdicts that no pass mark gave."""
    where = f"run:{run_id}"
    groups = spread.by_rule(db, where)
    marked = [group for group in groups if _least_return(group.rule) is not None]
    others = [group for group in groups if group not in marked]
    if any(group.rule or group.with_own_verdict for group in others):
        return None
    if any(group.with_seat for group in groups) or not any(group.with_return for group in groups):
        return None
    returns = spread.by_return(db, where, MOST_TASKS)
    commonest = max(marked, key=lambda group: group.episodes, default=None)
    return Spread(
        returns=returns,
        episodes=sum(group.episodes for group in groups),
        unanswered=sum(group.unanswered for group in groups),
        cut_off=sum(group.cut_off for group in groups),
        without_return=sum(group.episodes - group.with_return for group in groups),
        solved=sum(group.solved for group in groups),
        rule=commonest.rule if commonest else None,
        judged=commonest.episodes if commonest else 0,
        decimals=_decimals(returns),
    )


def number_text(number: float) -> str:
    """Gives the shortest text that reads back as the same number."""
    return repr(float(number)).removesuffix(".0")


def _least_return(rule: str | None) -> float | None:
    """Returns the X of a rule that is just `return>=X`."""
    if rule is None or not rule.startswith(_RULE):
        return None
    return as_number(rule.removeprefix(_RULE))


def _decimals(returns: list[Returned]) -> int:
    """Returns that are all tiny keep more decimals, or they would all be shown as zero."""
    largest = max((abs(returned.value) for returned in returns), default=0)
    if largest == 0 or largest >= 0.1:
        return DECIMALS
    return DECIMALS - math.ceil(math.log10(largest))
