"""Counts and mean returns, from sums that every write keeps up to date.

The sums are exact fractions. In floats, a huge return would swallow the small ones, and taking it out
again would not bring them back.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from fractions import Fraction
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.sql import HIDDEN, LISTED, listed

_FIELDS = ("episodes", "errors", "scored", "scored_starts", "reward_sum", "reward_squares", "truncated")
_COLUMNS = ", ".join(_FIELDS)
_GROUP = "run, env, policy, seat"
# Hard tasks get the most extra tries, which would pull a mean down. The tries that every task gets are a fair sample.
_ENDED = (
    "SELECT coalesce(run, 0) AS run, env, policy, seat, status, attempt, "
    "iif(extra_try, NULL, total_reward) AS total_reward "
    "FROM episode WHERE status != 'running'"
)
# An update keeps the rowid, which is the age of a policy.
_STORE = f"""
    INSERT INTO tally ({_GROUP}, {_COLUMNS}) VALUES (?, ?, ?, ?{", ?" * len(_FIELDS)})
    ON CONFLICT DO UPDATE SET {", ".join(f"{field} = excluded.{field}" for field in _FIELDS)}"""
# Each seat of a game counts as an environment.
_PLACE = "env || iif(seat = '', '', ', ' || seat)"
_SEEDS = f"""
    SELECT {_PLACE}, policy, json_extract(plan, '$.task', '$.reset', '$.profile.reset', '$.tasks.key'), scored_starts,
        seed + (SELECT min(run_index) FROM episode WHERE run = tally.run) / attempts AS lowest,
        seed + (SELECT max(run_index) FROM episode WHERE run = tally.run) / attempts AS highest
    FROM tally JOIN (SELECT id, plan, iif(json_extract(plan, '$.tasks') IS NULL, json_extract(plan, '$.seed'), 0) AS seed,
            json_extract(plan, '$.attempts') AS attempts FROM run
        WHERE kind = 'play' AND coalesce(json_extract(plan, '$.seeds_ignored'), '') = '') ON id = run
    WHERE scored_starts > 0 AND lowest IS NOT NULL ORDER BY lowest"""
# A variance, and even a margin, can be too large for a float.
_DECIMALS = Context(prec=20)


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
    """The episodes in the mean: those with a return that did not end in error."""
    scored_starts: int = 0
    reward_sum: Fraction = Fraction(0)
    reward_squares: Fraction = Fraction(0)
    truncated: int = 0
    """How many of the scored episodes were cut off, so that their returns are partial."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, field) + getattr(other, field) for field in _FIELDS))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, field) - getattr(other, field) for field in _FIELDS))

    @property
    def mean(self) -> float | None:
        return float(self.reward_sum / self.scored) if self.scored else None

    @property
    def margin(self) -> float | None:
        """Half of the mean's 95% interval. Attempts at one start are not independent and count once."""
        margin = self._margin()
        return None if margin is None else min(float(margin), sys.float_info.max)

    def describe(self) -> str:
        if self.mean is None:
            return "no return"
        margin = self._margin()
        spread = "" if margin is None else f" ± {_readable(margin)}"
        cut_off = f", {self.truncated:,} cut off" if self.truncated else ""
        return f"{_readable(self.mean, sign='+')}{spread} (n = {self.scored:,}{cut_off})"

    def _margin(self) -> Decimal | None:
        if self.scored_starts < 2:
            return None
        # Bessel's correction goes by the starts too, so that playing all of them again changes nothing.
        variance = self.reward_squares / self.scored - (self.reward_sum / self.scored) ** 2
        if variance < 1e-12 and self.scored_starts < 30:
            return None  # A few equal returns are no proof that all are equal.
        degrees = self.scored_starts - 1
        squared = Fraction(student_t95(degrees)) ** 2 * max(variance, Fraction(0)) / degrees
        return _DECIMALS.sqrt(_DECIMALS.divide(squared.numerator, squared.denominator))


def _readable(number: float | Decimal, sign: str = "") -> str:
    return format(number, f"{sign}.3f" if abs(float(number)) < 1e12 else f"{sign}.3e")


def count(
    connection: Connection, episodes: str, parameters: tuple[Any, ...], by: str, *, seeds_repeat: bool = False
) -> dict[tuple[Any, ...], Tally]:
    """Tallies of the rows that the query `episodes` gives, in the order of its columns named in `by`.

    The rows need `status`, `total_reward` and `attempt`. Where they come from several runs, so that
    `seeds_repeat`, they also need `env`, `instance` and `seed`, and must all be scored.
    """
    is_start = "attempt = 0"
    if seeds_repeat:
        first_play = f"row_number() OVER (PARTITION BY {by}, env, instance, seed) = 1"
        is_start = f"iif(seed IS NULL, {is_start}, {first_play})"
    # An error is never a loss, so its partial return stays out of every mean.
    sql = f"""
        SELECT {by}, score, count(*), sum(status = 'error'), sum(is_start), sum(status = 'truncated')
        FROM (SELECT *, iif(status = 'error', NULL, total_reward) AS score, {is_start} AS is_start
              FROM ({episodes}))
        GROUP BY {by}, score ORDER BY {by}, score"""
    width = len(by.split(","))
    groups = groupby(connection.exec_driver_sql(sql, parameters), key=lambda row: row[:width])
    return {key: _add_up(row[width:] for row in rows) for key, rows in groups}


def count_stages(connection: Connection, episodes: str, parameters: tuple[Any, ...]) -> dict[int, Tally]:
    """As `count`, for the scored episodes of one run by their column `stage`.

    A live curve is drawn every second, so SQLite's float sums serve wherever they lose no digit that is shown.
    """
    sql = f"""
        SELECT stage, count(*), sum(attempt = 0), sum(status = 'truncated'),
            total(total_reward), total(total_reward * total_reward), min(total_reward), max(total_reward)
        FROM ({episodes}) GROUP BY stage ORDER BY stage"""
    stages = {}
    rows = connection.exec_driver_sql(sql, parameters).all()
    for stage, scored, starts, truncated, total, squares, low, high in rows:
        size = max(abs(low), abs(high))
        if low == high:
            sums = scored * Fraction(low), scored * Fraction(low) ** 2
        elif size < 1e6 and high - low > size / 1000:
            sums = Fraction(total), Fraction(squares)
        else:
            exact = count(connection, episodes, parameters, by="stage")
            return {stage: tally for (stage,), tally in exact.items()}
        stages[stage] = Tally(scored, 0, scored, starts, *sums, truncated)
    return stages


def _add_up(rows: Iterable[Sequence[Any]]) -> Tally:
    """Each row is a return, with the counts of its episodes."""
    episodes = errors = scored = starts = truncated = 0
    # Integers for each denominator, which is many times quicker than adding fractions.
    sums: dict[int, int] = defaultdict(int)
    squares: dict[int, int] = defaultdict(int)
    for score, times, its_errors, its_starts, its_truncated in rows:
        episodes += times
        errors += its_errors
        if score is not None:
            scored += times
            starts += its_starts
            truncated += its_truncated
            numerator, denominator = score.as_integer_ratio()
            sums[denominator] += times * numerator
            squares[denominator] += times * numerator * numerator
    reward_sum = sum((Fraction(total, under) for under, total in sums.items()), Fraction(0))
    reward_squares = sum((Fraction(total, under**2) for under, total in squares.items()), Fraction(0))
    return Tally(episodes, errors, scored, starts, reward_sum, reward_squares, truncated)


def count_in(connection: Connection, ids: Sequence[int], sign: int) -> None:
    """Add stored episodes to the tallies, or with a sign of -1 take them out."""
    for group, change in count(connection, f"{_ENDED} AND id IN {LISTED}", (listed(ids),), _GROUP).items():
        before = _stored(connection, f"({_GROUP}) = (?, ?, ?, ?)", group)
        after = before + change if sign > 0 else before - change
        if after.episodes > 0:
            connection.exec_driver_sql(_STORE, (*group, *_as_row(after)))
        else:
            connection.exec_driver_sql(f"DELETE FROM tally WHERE ({_GROUP}) = (?, ?, ?, ?)", group)


def wrong_tallies(connection: Connection) -> int:
    """How many stored tallies differ from a fresh count. It reads every episode's row."""
    fresh = {group: _as_row(tally) for group, tally in count(connection, _ENDED, (), _GROUP).items()}
    rows = connection.exec_driver_sql(f"SELECT {_GROUP}, {_COLUMNS} FROM tally")
    stored = {row[:4]: row[4:] for row in rows}
    return sum(fresh.get(group) != stored.get(group) for group in fresh.keys() | stored.keys())


def by_policy(db: Database) -> dict[tuple[str, str], Tally]:
    """A tally for each environment and policy. Each seat of a game counts as an environment."""
    found: dict[tuple[str, str], Tally] = defaultdict(Tally)
    with db.read() as connection:
        sql = f"SELECT {_PLACE}, policy, {_COLUMNS} FROM tally WHERE run NOT IN ({HIDDEN}) ORDER BY 1, 2"
        for env, policy, *row in connection.exec_driver_sql(sql):
            found[env, policy] += _from_row(row)
        for key, repeated in _repeated_starts(connection).items():
            found[key] = replace(found[key], scored_starts=found[key].scored_starts - repeated)
    return dict(found)


def _repeated_starts(connection: Connection) -> dict[tuple[str, str], int]:
    """A seed that another run also played is one more attempt at that start, and no new start.

    Only the ends of each run's seeds are looked up. Where errors or deletions left gaps between them, as
    many seeds count as repeated as could be, so an interval is never too narrow.
    """
    repeated: dict[tuple[str, str], int] = defaultdict(int)
    reached: dict[tuple[str, str, str], int] = defaultdict(int)
    distinct: dict[tuple[str, str, str], int] = defaultdict(int)
    for env, policy, options, starts, lowest, highest in connection.exec_driver_sql(_SEEDS):
        game = env, policy, options
        overlap = max(0, min(reached[game], highest + 1) - lowest)
        again = min(starts, overlap, distinct[game])
        repeated[env, policy] += again
        distinct[game] += starts - again
        reached[game] = max(reached[game], highest + 1)
    return repeated


def of_run(connection: Connection, run_id: int, seat: str) -> Tally:
    return _stored(connection, "run = ? AND seat = ?", (run_id, seat))


def of_env(connection: Connection, env: str) -> Tally:
    return _stored(connection, f"env = ? AND run NOT IN ({HIDDEN})", (env,))


def envs(db: Database) -> list[str]:
    """The latest first."""
    sql = f"SELECT env FROM tally WHERE run NOT IN ({HIDDEN}) GROUP BY 1 ORDER BY max(rowid) DESC"
    with db.read() as connection:
        return list(connection.exec_driver_sql(sql).scalars())


def latest_rivals(db: Database) -> tuple[str, str, str] | None:
    """The latest environment that two policies have played, with the last two of them, the older first."""
    sql = f"SELECT env, policy FROM tally WHERE run NOT IN ({HIDDEN}) GROUP BY 1, 2 ORDER BY max(rowid) DESC"
    newest: dict[str, str] = {}
    with db.read() as connection:
        for env, policy in connection.exec_driver_sql(sql):
            if newest.setdefault(env, policy) != policy:
                return env, policy, newest[env]
    return None


def policies_by_age(db: Database) -> list[str]:
    """Every policy, oldest first, which is an order that new ones do not disturb."""
    with db.read() as connection:
        return list(
            connection.exec_driver_sql("SELECT policy FROM tally GROUP BY 1 ORDER BY min(rowid)").scalars()
        )


def _stored(connection: Connection, where: str, parameters: tuple[Any, ...]) -> Tally:
    rows = connection.exec_driver_sql(f"SELECT {_COLUMNS} FROM tally WHERE {where}", parameters)
    return sum(map(_from_row, rows), Tally())


def _from_row(row: Sequence[Any]) -> Tally:
    episodes, errors, scored, starts, reward_sum, reward_squares, truncated = row
    return Tally(episodes, errors, scored, starts, Fraction(reward_sum), Fraction(reward_squares), truncated)


def _as_row(tally: Tally) -> tuple[int | str, ...]:
    values = (getattr(tally, field) for field in _FIELDS)
    return tuple(str(value) if isinstance(value, Fraction) else value for value in values)
