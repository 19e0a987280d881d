"""A pass mark is the success rule `return>=X`, which the user chooses from the spread of a run's returns."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.filters.keys import as_number
from rollbook.db.statistics import spread
from rollbook.db.statistics.spread import Returned

MOST_TASKS = 6
DECIMALS = 7
"""Further digits are the noise of a sum, or of a 32-bit float."""
_RULE = "return>="


class Group(NamedTuple):
    """The episodes of one task that have one return."""

    task: str
    value: float
    """As it is shown, and as it is compared with a mark."""
    exact: float
    can_pass: bool
    episodes: int


@dataclass(frozen=True)
class Spread:
    """The episodes of a run that a pass mark judges, which are all but the void ones."""

    groups: list[Group]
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
        return _rounded(value, self.decimals)

    def reaching(self, mark: float) -> list[Group]:
        least = self.rounded(mark)
        return [group for group in self.groups if group.can_pass and group.value >= least]

    def passing(self, mark: float) -> int:
        return sum(group.episodes for group in self.reaching(mark))

    def rule_for(self, mark: float) -> str:
        """The rule compares exactly, so it is lowered to take in a return such as 0.7999999999999999 for 0.8."""
        passing = [group.exact for group in self.reaching(mark)]
        return _RULE + number_text(min([self.rounded(mark), *passing]))

    def is_set(self, mark: float) -> bool:
        """Says whether applying this mark would change nothing."""
        return self.judged == self.episodes and _least_return(self.rule) == _least_return(self.rule_for(mark))


def spread_of(db: Database, run_id: int) -> Spread | None:
    """Returns None for a run with no returns, with two players, or with verdicts that no pass mark gave."""
    where = f"run:{run_id}"
    by_rule = spread.by_rule(db, where)
    marked = [judged for judged in by_rule if _least_return(judged.rule) is not None]
    others = [judged for judged in by_rule if judged not in marked]
    if any(judged.rule or judged.with_own_verdict for judged in others):
        return None
    if any(judged.with_seat for judged in by_rule) or not any(judged.with_return for judged in by_rule):
        return None
    returns = spread.by_return(db, where, MOST_TASKS)
    decimals = _decimals(returns)
    commonest = max(marked, key=lambda judged: judged.episodes, default=None)
    return Spread(
        groups=[
            Group(task or "", _rounded(value, decimals), value, bool(answered), episodes)
            for task, value, answered, episodes in returns
        ],
        episodes=sum(judged.episodes for judged in by_rule),
        unanswered=sum(judged.unanswered for judged in by_rule),
        cut_off=sum(judged.cut_off for judged in by_rule),
        without_return=sum(judged.episodes - judged.with_return for judged in by_rule),
        solved=sum(judged.solved for judged in by_rule),
        rule=commonest.rule if commonest else None,
        judged=commonest.episodes if commonest else 0,
        decimals=decimals,
    )


def number_text(number: float) -> str:
    """Gives the shortest text that reads back as the same number."""
    return repr(float(number)).removesuffix(".0")


def _least_return(rule: str | None) -> float | None:
    """Returns the X of a rule that is just `return>=X`."""
    if rule is None or not rule.startswith(_RULE):
        return None
    return as_number(rule.removeprefix(_RULE))


def _rounded(value: float, decimals: int) -> float:
    return round(value, decimals) + 0.0  # Adding zero turns -0.0 into 0.0.


def _decimals(returns: list[Returned]) -> int:
    """Returns that are all tiny keep more decimals, or they would all be shown as zero."""
    largest = max((abs(returned.value) for returned in returns), default=0)
    if largest == 0 or largest >= 0.1:
        return DECIMALS
    return DECIMALS - math.ceil(math.log10(largest))
