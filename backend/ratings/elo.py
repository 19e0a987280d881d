"""Elo history, match by match."""

from collections.abc import Sequence

from rollbook.db import matches
from rollbook.db.database import Database
from rollbook.db.matches import Match

START = 1000.0
K = 32
SCALE = 400


def elo_update(left: float, right: float, score: float) -> tuple[float, float]:
    """Both ratings after a match in which the left player scored 1, 0.5 or 0."""
    change = K * (score - 1 / (1 + 10 ** ((right - left) / SCALE)))
    return left + change, right - change


def rate(played: Sequence[Match], ratings: matches.Ratings) -> list[tuple[float, float]]:
    """Both players' Elo after each match. `ratings` is brought up to date."""
    after = []
    for match in played:
        left, right = (match.arena, match.left), (match.arena, match.right)
        after.append(elo_update(ratings.get(left, START), ratings.get(right, START), match.score))
        ratings[left], ratings[right] = after[-1]
    return after


def catch_up(db: Database) -> None:
    """Make and rate the matches of all episodes that were stored since the last call."""
    matches.rate_stale_arenas(db, rate)
    while matches.rate_next_batch(db, rate):
        pass
