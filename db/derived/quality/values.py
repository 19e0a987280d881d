"""Estimates each action's value from counted transitions, knowing nothing of the game."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

CAUTION = 2.5
"""Standard errors taken off an estimate before the best action is chosen."""
DOUBT = 3.5
"""Standard errors by which another action must be better for a mistake: many, as hundreds are judged."""
LEAD = 3.0
"""Standard errors by which an action must beat every other that was tried, to be called sound."""
LEAST_VISITS = 3
PRIOR_VISITS = 3
"""A few equal outcomes prove little, so each variance starts with this many visits' worth of the usual one."""
DISCOUNT_WITH_CYCLES = 0.99
_ROUNDS = 2000


@dataclass(slots=True)
class Seen:
    """What followed one action in one situation. The next situation is None where the episode ended."""

    visits: Counter[str | None] = field(default_factory=Counter)
    rewards: dict[str | None, float] = field(default_factory=lambda: defaultdict(float))
    squares: float = 0.0


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    error: float
    visits: int
    verdict: str
    """`sound`, `mistake`, `unknown`, or `leading`: the best so far, on too little evidence to say so."""
    best: str
    """The cautious best action in this situation."""


class _Model:
    """The transitions as flat arrays. A move is a situation with an action."""

    def __init__(self, seen: dict[tuple[str, str], Seen]) -> None:
        self.moves = sorted(seen)
        places = {situation: at for at, situation in enumerate(dict.fromkeys(s for s, _ in self.moves))}
        self.ended, self.unseen = len(places), len(places) + 1
        self.situation = np.array([places[situation] for situation, _ in self.moves])
        self.starts = np.flatnonzero(np.diff(self.situation, prepend=-1))
        edges = [
            (
                at,
                self.ended if after is None else places.get(after, self.unseen),
                count,
                seen[move].rewards[after],
            )
            for at, move in enumerate(self.moves)
            for after, count in seen[move].visits.items()
        ]
        self.move, self.after, self.count, self.reward = (
            np.array(column) for column in zip(*edges, strict=True)
        )
        self.visits = self.summed(self.count)
        self.squares = np.array([seen[move].squares for move in self.moves])
        # Where a situation can return, only a discount tells progress from dawdling.
        self.discount = DISCOUNT_WITH_CYCLES if self._has_cycles() else 1.0

    def summed(self, by_edge: Floats) -> Floats:
        return np.asarray(np.bincount(self.move, by_edge, len(self.moves)), dtype=float)

    def _has_cycles(self) -> bool:
        order: TopologicalSorter[int] = TopologicalSorter()
        for before, after in zip(self.situation[self.move].tolist(), self.after.tolist(), strict=True):
            order.add(before, after)
        try:
            order.prepare()
        except CycleError:
            return True
        return False


def estimate(seen: dict[tuple[str, str], Seen]) -> dict[tuple[str, str], Estimate]:
    model = _Model(seen)
    value, error, best = _iterate(model)
    its_best = best[model.situation]
    often = np.bincount(model.situation, model.visits)[model.situation] >= LEAST_VISITS
    cautious = value - CAUTION * error
    leading = often & (cautious >= cautious[its_best] - 1e-12) & (model.visits > 1)
    beyond_doubt = value[its_best] - value > DOUBT * np.hypot(error, error[its_best]) + 1e-9
    mistake = beyond_doubt & (model.visits >= LEAST_VISITS) & (model.visits[its_best] >= LEAST_VISITS)
    sound = leading & _clearly_ahead(model, value, error, leading)
    verdicts = np.select([sound, leading, mistake], ["sound", "leading", "mistake"], "unknown")
    return {
        move: Estimate(
            value[at], error[at], int(model.visits[at]), str(verdicts[at]), model.moves[its_best[at]][1]
        )
        for at, move in enumerate(model.moves)
    }


def _clearly_ahead(model: _Model, value: Floats, error: Floats, leading: Flags) -> Flags:
    """Which leading moves no other action can be better than. One that had no rival proves nothing."""
    ahead = np.zeros(len(model.moves), dtype=bool)
    tried_often = model.visits >= LEAST_VISITS
    ends = [*model.starts[1:], len(model.moves)]
    for move in np.flatnonzero(leading & tried_often):
        situation = model.situation[move]
        rivals = np.arange(model.starts[situation], ends[situation])
        rivals = rivals[rivals != move]
        lead = value[move] - value[rivals] - LEAD * np.hypot(error[move], error[rivals])
        ahead[move] = tried_often[rivals].any() and (lead >= -1e-9).all()
    return ahead


def _iterate(model: _Model) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Value iteration in which each situation is worth its cautious best action."""
    worth, doubt = np.zeros(model.unseen + 1), np.zeros(model.unseen + 1)
    for _ in range(_ROUNDS):
        later = model.discount * worth[model.after]
        value = model.summed(model.reward + model.count * later) / model.visits
        squares = model.squares + model.summed(2 * model.reward * later + model.count * later**2)
        spread = np.maximum(squares - model.visits * value**2, 0)
        usual = spread.sum() / max(1, (model.visits - 1).sum())
        variance = (spread + PRIOR_VISITS * usual) / (model.visits - 1 + PRIOR_VISITS)
        inherited = model.summed((model.discount * model.count) ** 2 * doubt[model.after]) / model.visits**2
        error = np.sqrt(variance / model.visits + inherited)
        best = np.lexsort((CAUTION * error - value, model.situation))[model.starts]
        # A situation that was only reached as an episode was cut off is taken to be average, and very uncertain.
        updated = np.concatenate([value[best], [0, value[best].mean()]])
        doubt = np.concatenate([error[best] ** 2, [0, usual]])
        settled, worth = np.abs(updated - worth).max() < 1e-7, updated
        if settled:
            break
    return value, error, best
