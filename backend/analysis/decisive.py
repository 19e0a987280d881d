"""Searches for the step that lost an episode: the last one from which a policy still wins.

The policy wins at one rate from any turn up to that one, and at a lower rate from any after it. Each branch's
outcome updates the odds of every turn, and the next branch starts where its outcome will tell the most.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from rollbook.db.episodes.repairs import StoredBranch
from rollbook.db.records import Episode

DEFAULT_TRIES = 4
MOST_TRIES = 100
SURE = 0.95
"""The search ends when one answer is this likely."""
LIKELY = 0.5
"""An answer that is less likely is not given."""
# The rate of wins before and after the decisive turn, and how likely each pair is taken to be beforehand.
_RATES = {
    (0.97, 0.005): 0.38,
    (0.75, 0.005): 0.25,
    (0.5, 0.005): 0.17,
    (0.25, 0.005): 0.12,
    (0.97, 0.3): 0.05,
    (0.75, 0.2): 0.03,
}
_NEVER_WINS = 0.15
_LEAST_BITS = 0.01
"""A branch that would tell less is not worth its cost."""


def turn_starts(episode: Episode) -> list[int]:
    """The steps that a policy can take over at. The later calls of one turn were decided with its first."""
    steps = episode.steps
    return [
        at
        for at, step in enumerate(steps)
        if not at or step.message is None or step.message != steps[at - 1].message
    ]


def turn_at(episode: Episode, step: int) -> range:
    """Returns the steps of the turn that a step is in."""
    steps, start, end = episode.steps, step, step + 1
    message = steps[step].message
    while message is not None and start and steps[start - 1].message == message:
        start -= 1
    while message is not None and end < len(steps) and steps[end].message == message:
        end += 1
    return range(start, end)


def best_win(branches: Sequence[StoredBranch]) -> StoredBranch | None:
    """Returns the win that leaves its parent latest, of those that begin soundly if any does."""
    wins = [branch for branch in branches if branch.won]
    return max(wins, key=lambda win: (not win.is_flawed, win.departs, win.step), default=None)


def most_branches(turns: int, tries: int) -> int:
    """For one episode: enough to halve its turns down to one, at `tries` a step, and to check that one."""
    return tries * min(turns, turns.bit_length() + 1)


class Search:
    """What the branches of one policy say of one episode."""

    def __init__(self, starts: Sequence[int], branches: Sequence[StoredBranch], tries: int) -> None:
        self._starts, self._branches, self._tries = starts, branches, tries
        self._odds = self._posterior()
        chances = [sum(each) for each in zip(*self._odds.values(), strict=True)]
        self.confidence = max(chances)
        winnable = chances.index(self.confidence)
        self.step = starts[winnable - 1] if winnable else None
        """The likeliest decisive step. None where it is likeliest that the policy cannot win at all."""

    @property
    def repair(self) -> StoredBranch | None:
        """A branch that acts otherwise at the decisive step, with no failed or repeated call, and wins."""
        if self.confidence < LIKELY:
            return None
        wins = (branch for branch in self._branches if branch.won and not branch.is_flawed)
        return next((win for win in wins if win.step == win.departs == self.step), None)

    def next_step(self) -> int | None:
        """Where to branch next, or None when the search is over."""
        if len(self._branches) >= most_branches(len(self._starts), self._tries):
            return None
        played = Counter(branch.step for branch in self._branches)
        gains = {step: bits for step, bits in self._gains().items() if played[step] < self._tries}
        if self.confidence < SURE and gains and max(gains.values()) >= _LEAST_BITS:
            return max(gains, key=lambda step: gains[step])
        # What the answer rests on must have been played: a win at that step, or losses from the start.
        last = self.step or 0
        if self.confidence >= LIKELY and not self.repair and last in gains:
            return last
        win = best_win(self._branches)
        if win and win.is_flawed:
            return max((step for step in gains if step <= win.step), default=None)
        return None

    def _posterior(self) -> dict[tuple[float, float], list[float]]:
        """For each pair of rates, the chance that the first 0, 1, 2… turns are those that can still be won."""
        turns = len(self._starts)
        wins, losses = [0] * turns, [0] * turns
        for branch in self._branches:
            # A win that copied its parent up to a later turn shows that that turn can still be won.
            if branch.won:
                wins[bisect_right(self._starts, branch.departs) - 1] += 1
            elif branch.won is not None:
                losses[bisect_right(self._starts, branch.step) - 1] += 1
        won, lost = list(accumulate(wins, initial=0)), list(accumulate(losses, initial=0))
        logs = {
            (before, after): [
                math.log(prior * ((1 - _NEVER_WINS) / turns if count else _NEVER_WINS))
                + _log_chance(before, won[count], lost[count])
                + _log_chance(after, won[-1] - won[count], lost[-1] - lost[count])
                for count in range(turns + 1)
            ]
            for (before, after), prior in _RATES.items()
        }
        top = max(map(max, logs.values()))
        total = sum(math.exp(log - top) for each in logs.values() for log in each)
        return {rates: [math.exp(log - top) / total for log in each] for rates, each in logs.items()}

    def _gains(self) -> dict[int, float]:
        """For each step, the bits that a branch there would tell about whether it can still be won."""
        running = {rates: list(accumulate(odds)) for rates, odds in self._odds.items()}
        gains = {}
        for turn, step in enumerate(self._starts):
            lost = sum(sums[turn] for sums in running.values())
            wins_if_lost = sum(sums[turn] * after for (_, after), sums in running.items())
            wins_if_not = sum((sums[-1] - sums[turn]) * before for (before, _), sums in running.items())
            gains[step] = (
                _entropy(wins_if_lost + wins_if_not, 1)
                - _entropy(wins_if_lost, lost)
                - _entropy(wins_if_not, 1 - lost)
            )
        return gains


def _log_chance(rate: float, wins: int, losses: int) -> float:
    return wins * math.log(rate) + losses * math.log(1 - rate)


def _entropy(part: float, whole: float) -> float:
    """Of a coin with the chance `part / whole`, weighted by `whole`."""
    if not 0 < part < whole:
        return 0
    return -part * math.log2(part / whole) - (whole - part) * math.log2(1 - part / whole)
