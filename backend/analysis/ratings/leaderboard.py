"""Who is best in an arena, and how sure that is."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

from rollbook.backend.analysis.ratings.bradley_terry import TooManyPlayers, fit
from rollbook.db.database import Database
from rollbook.db.derived.matches import arenas
from rollbook.db.derived.matches.elo import START
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.records import Json
from rollbook.db.statistics.tallies import Tally

NEVER_MET = "Some groups of players never met. Ratings compare only within a group."


@dataclass(frozen=True)
class Standing:
    arena: str
    player: str
    seat: str
    """Empty outside two-player games. A player that has taken both has both, as in "setter, solver"."""
    elo: float
    rating: float
    low: float
    high: float
    matches: int
    group: int
    returns: Tally
    against: dict[str, tuple[float, int]]
    """For each opponent: the points scored, and the matches played."""

    def as_json(self) -> Json:
        rounded = {name: round(getattr(self, name), 1) for name in ("elo", "rating", "low", "high")}
        rest = {"matches": self.matches, "group": self.group, "mean_return": self.returns.mean}
        return {"arena": self.arena, "player": self.player, "seat": self.seat} | rounded | rest


def leaderboards(
    db: Database, arena: str | None = None, on_oversized: Callable[[str], object] = warnings.warn
) -> dict[str, list[Standing]]:
    """Unless it was asked for by name, an arena with too many players is left out, and told of."""
    known = list(arenas.arena_sizes(db))
    if arena is not None and arena not in known:
        hint = suggest(arena, known) if known else "Let two policies play the same seeds."
        raise RollbookError(f"There is no arena '{arena}'. {hint}")
    if arena is not None:
        return {arena: leaderboard(db, arena)}
    boards = {}
    for name in known:
        try:
            boards[name] = leaderboard(db, name)
        except TooManyPlayers as error:
            on_oversized(f"{name} is left out. {error}")
    return boards


def leaderboard(db: Database, arena: str) -> list[Standing]:
    fitted = fit(arenas.results(db, arena))
    elo, returns = arenas.current_elo(db, arena), arenas.returns(db, arena)
    seats = arenas.seats(db, arena)
    games = (fitted.points + fitted.points.T).round().astype(int)
    standings = [
        Standing(
            arena=arena,
            player=player,
            seat=", ".join(seats.get(player, [])),
            elo=elo.get(player, START),
            rating=float(fitted.rating[at]),
            low=float(fitted.low[at]),
            high=float(fitted.high[at]),
            matches=int(games[at].sum()),
            group=int(fitted.group[at]) + 1,
            returns=returns.get(player, Tally()),
            against={
                other: (float(fitted.points[at, to]), int(games[at, to]))
                for to, other in enumerate(fitted.players)
                if games[at, to]
            },
        )
        for at, player in enumerate(fitted.players)
    ]
    return sorted(standings, key=lambda standing: standing.group)
