"""Counts and mean returns, from sums that every write keeps up to date."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.sql import HIDDEN, LISTED, listed

_FIELDS = ("episodes", "errors", "scored", "scored_starts", "reward_sum", "reward_squares")
SUMS = ", ".join(f"coalesce(sum({field}), 0)" for field in _FIELDS)
# An error is never a loss, so its partial return stays out of every mean.
_COUNT_IN = f"""
    INSERT INTO tally (run, env, policy, seat, {", ".join(_FIELDS)})
    SELECT coalesce(run, 0), env, policy, seat,
        sign * count(*), sign * sum(status = 'error'), sign * count(score),
        sign * sum(score IS NOT NULL AND attempt = 0), sign * total(score), sign * total(score * score)
    FROM (SELECT *, ? AS sign, iif(status = 'error', NULL, total_reward) AS score
          FROM episode WHERE id IN {LISTED} AND status != 'running')
    WHERE true GROUP BY 1, 2, 3, 4
    ON CONFLICT DO UPDATE SET {", ".join(f"{field} = {field} + excluded.{field}" for field in _FIELDS)}
"""


def student_t95(degrees: int) -> float:
    """The two-sided 95% point of Student's t: exact up to 4 degrees, then a series good to 0.2%."""
    if degrees <= 4:
        return (12.706, 4.303, 3.182, 2.776)[degrees - 1]
    return 1.96 + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3


@dataclass(frozen=True)
class Tally:
    episodes: int = 0
    errors: int = 0
    scored: int = 0
    scored_starts: int = 0
    reward_sum: float = 0
    reward_squares: float = 0

    @property
    def mean(self) -> float | None:
        return self.reward_sum / self.scored if self.scored else None

    @property
    def margin(self) -> float | None:
        """Half of the mean's 95% interval. Attempts at one start are not independent and count once."""
        if self.scored_starts < 2:
            return None
        variance = max(0.0, self.reward_squares - self.reward_sum**2 / self.scored) / (self.scored - 1)
        if variance < 1e-12 and self.scored_starts < 30:
            return None  # A few equal returns are no proof that all are equal.
        return student_t95(self.scored_starts - 1) * math.sqrt(variance / self.scored_starts)

    def describe(self) -> str:
        if self.mean is None:
            return "no return"
        spread = "" if self.margin is None else f" ± {self.margin:.3f}"
        return f"{self.mean:+.3f}{spread} (n = {self.scored:,})"


def count_in(connection: Connection, ids: Sequence[int], sign: int) -> None:
    """Add stored episodes to the tallies, or with a sign of -1 take them out."""
    connection.exec_driver_sql(_COUNT_IN, (sign, listed(ids)))
    if sign < 0:
        connection.exec_driver_sql("DELETE FROM tally WHERE episodes = 0")


def by_policy(db: Database) -> dict[tuple[str, str], Tally]:
    """A tally for each environment and policy. Each seat of a game counts as an environment."""
    place = "env || iif(seat = '', '', ', ' || seat)"
    with db.read() as connection:
        rows = connection.exec_driver_sql(
            f"SELECT {place}, policy, {SUMS} FROM tally WHERE run NOT IN ({HIDDEN}) GROUP BY 1, 2"
        )
        found = {(env, policy): Tally(*sums) for env, policy, *sums in rows}
        runs = connection.exec_driver_sql(
            f"SELECT {place}, policy, json_extract(plan, '$.task', '$.reset'), json_extract(plan, '$.seed'), scored_starts "
            "FROM tally JOIN (SELECT id, plan FROM run WHERE kind = 'play') ON id = run ORDER BY 4"
        )
        reached: dict[tuple[str, str, str], int] = defaultdict(int)
        for env, policy, game, seed, starts in runs:
            # A seed that an earlier run also played is one more attempt at that start, and no new start.
            repeated = max(0, min(starts, reached[env, policy, game] - seed))
            reached[env, policy, game] = max(reached[env, policy, game], seed + starts)
            found[env, policy] = replace(
                found[env, policy], scored_starts=found[env, policy].scored_starts - repeated
            )
    return found


def of_run(connection: Connection, run_id: int, seat: str) -> Tally:
    return Tally(
        *connection.exec_driver_sql(
            f"SELECT {SUMS} FROM tally WHERE run = ? AND seat = ?", (run_id, seat)
        ).one()
    )


def policies_by_age(db: Database) -> list[str]:
    """Every policy, oldest first, which is an order that new ones do not disturb."""
    with db.read() as connection:
        return list(
            connection.exec_driver_sql("SELECT policy FROM tally GROUP BY 1 ORDER BY min(rowid)").scalars()
        )
