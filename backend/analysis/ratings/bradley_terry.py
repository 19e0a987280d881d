"""Bradley-Terry ratings on the Elo scale, with intervals from resampled instances."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from rollbook.db.derived.matches.elo import SCALE, START
from rollbook.db.errors import RollbookError

Floats = NDArray[np.float64]
Result = tuple[str | None, str, str, float]
"""The instance, the two players and the first one's score."""
Outcome = tuple[str, str, float]

ROUNDS = 1000
MAX_PLAYERS = 500
_ELO_PER_NAT = SCALE / math.log(10)
_LARGEST_STEP = 1.5


class TooManyPlayers(RollbookError):
    pass


@dataclass(frozen=True)
class Fit:
    """Players are in order of strength. Ratings compare only within a group, whose mean is 1000."""

    players: list[str]
    rating: Floats
    low: Floats
    high: Floats
    group: NDArray[np.int_]
    points: Floats
    """`points[i, j]` is what player i scored against player j."""


def fit(results: Iterable[Result], rounds: int = ROUNDS) -> Fit:
    """Results of one instance must be next to each other. Those with no instance are independent."""
    patterns = _patterns(results)
    players = sorted({player for pattern in patterns for outcome in pattern for player in outcome[:2]})
    if len(players) > MAX_PLAYERS:
        raise TooManyPlayers(
            f"An arena is rated up to {MAX_PLAYERS} players, and this one has {len(players):,}. "
            "Delete the runs of players that you no longer need."
        )
    draws = np.full((2, len(players)), 0.5)
    table = _Table(patterns, players)
    strength = _solve(table.points(table.counts), draws, np.zeros(len(players)))
    # Random numbers are dealt out by strength, so that no name has a say in an interval.
    order = np.argsort(-strength.round(8), kind="stable")
    players, strength = [players[at] for at in order], strength[order]
    table = _Table(patterns, players)
    points = table.points(table.counts)
    group = _groups(points)

    # A Bayesian bootstrap: no round loses a player, and weighting the virtual draws too keeps the
    # interval of a player with a handful of equal results from shrinking to a point.
    chance = np.random.default_rng(0)
    rounds = max(100, min(rounds, 10_000_000 // len(players) ** 2))
    resampled = [
        _on_elo_scale(
            _solve(table.points(chance.gamma(table.counts)), chance.exponential(draws), strength), group
        )
        for _ in range(rounds)
    ]
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    return Fit(players, _on_elo_scale(strength, group), low, high, group, points)


def _patterns(results: Iterable[Result]) -> Counter[tuple[Outcome, ...]]:
    """How many instances had each set of outcomes. Resampling these is resampling the instances."""
    patterns: Counter[tuple[Outcome, ...]] = Counter()
    for instance, rows in groupby(results, itemgetter(0)):
        outcomes = ((a, b, score) if a < b else (b, a, 1 - score) for _, a, b, score in rows)
        patterns.update([tuple(sorted(outcomes))] if instance else ((outcome,) for outcome in outcomes))
    return patterns


class _Table:
    """Turns a weight for each pattern into the points between each two players."""

    def __init__(self, patterns: Counter[tuple[Outcome, ...]], players: Sequence[str]) -> None:
        self._size = size = len(players)
        at = {player: place for place, player in enumerate(players)}

        def cells(pattern: tuple[Outcome, ...]) -> list[tuple[int, float]]:
            won = [(at[a] * size + at[b], score) for a, b, score in pattern]
            return sorted(won + [(at[b] * size + at[a], 1 - score) for a, b, score in pattern])

        ordered = sorted((cells(pattern), count) for pattern, count in patterns.items())
        self.counts = np.array([count for _, count in ordered], dtype=float)
        self._pattern = np.repeat(np.arange(len(ordered)), [len(entries) for entries, _ in ordered])
        self._cell = np.array([cell for entries, _ in ordered for cell, _ in entries])
        self._score = np.array([score for entries, _ in ordered for _, score in entries])

    def points(self, weights: Floats) -> Floats:
        summed = np.bincount(self._cell, weights[self._pattern] * self._score, self._size**2)
        return np.asarray(summed, dtype=float).reshape(self._size, self._size)


def _solve(points: Floats, virtual: Floats, start: Floats) -> Floats:
    """Log strengths, by Newton's method.

    `virtual` is each player's points for and against an anchor of strength 0. They keep an unbeaten
    player finite.
    """
    games, virtual_games, strength = points + points.T, virtual.sum(axis=0), start
    scored = points.sum(axis=1) + virtual[0]
    for _ in range(200):
        beats = 1 / (1 + np.exp(strength[None, :] - strength[:, None]))
        beats_anchor = 1 / (1 + np.exp(-strength))
        gradient = scored - (games * beats).sum(axis=1) - virtual_games * beats_anchor
        spread = games * beats * beats.T
        own = spread.sum(axis=1) + virtual_games * beats_anchor * (1 - beats_anchor) + 1e-9
        step = np.linalg.solve(np.diag(own) - spread, gradient)
        largest = np.abs(step).max()
        strength = strength + step / max(1, largest / _LARGEST_STEP)
        if largest < 1e-5:
            break
    return strength


def _groups(points: Floats) -> NDArray[np.int_]:
    """Numbers the sets of players that are linked by matches, from 0."""
    met, group = (points + points.T) > 0, np.arange(len(points))
    while not np.array_equal(
        lowest := np.minimum(group, np.where(met, group, len(group)).min(axis=1)), group
    ):
        group = lowest
    return np.unique(group, return_inverse=True)[1]


def _on_elo_scale(strength: Floats, group: NDArray[np.int_]) -> Floats:
    means = np.bincount(group, strength) / np.bincount(group)
    return np.asarray(START + _ELO_PER_NAT * (strength - means[group]))
