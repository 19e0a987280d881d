"""The learning curve of a training run, recorded or imported."""

from collections.abc import Sequence
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.sql import COUNTED, LISTED, listed
from rollbook.db.statistics import tallies
from rollbook.db.statistics.tallies import Tally

RECORDED = "record"
"""The kind of a run that somebody else's loop plays. It has no plan and no known length."""

_SCORED = f"{COUNTED} AND total_reward IS NOT NULL AND train_step IS NOT NULL"


class Stage(NamedTuple):
    """The episodes that ended from one training step to another, both included."""

    first: int
    last: int
    tally: Tally


def has_learning_curve(db: Database, run_id: int) -> bool:
    sql = f"SELECT 1 FROM episode e WHERE run = ? AND {_SCORED} LIMIT 1"
    return db.value(sql, run_id) is not None


def learning_curve(db: Database, run_id: int, points: int = 50) -> list[Stage]:
    """Of a recorded run."""
    episodes = f"FROM episode e WHERE run = ? AND {_SCORED}"
    with db.read() as connection:
        # Steps rise with the index, so the index finds both ends without a scan.
        first, last = (
            connection.value(f"SELECT train_step {episodes} ORDER BY run_index {way} LIMIT 1", run_id)
            for way in ("ASC", "DESC")
        )
        return _stages(connection, episodes, run_id, first, last, points)


def imported_curve(db: Database, run_ids: Sequence[int], points: int = 50) -> list[Stage]:
    """Of runs whose steps come in any order."""
    episodes, runs = f"FROM episode e WHERE run IN {LISTED} AND {_SCORED}", listed(run_ids)
    with db.read() as connection:
        ends = f"SELECT min(train_step), max(train_step) {episodes}"
        first, last = connection.run(ends, runs).one()
        return _stages(connection, episodes, runs, first, last, points)


def _stages(
    connection: Connection, episodes: str, runs: object, first: int | None, last: int | None, points: int
) -> list[Stage]:
    if first is None or last is None:
        return []
    width = _round_up((last - first + 1) / points)
    # Step 0 is the policy before any training, and has a point of its own.
    stage = "CASE WHEN train_step > 0 THEN (train_step - 1) / ? ELSE -1 END"
    sql = f"SELECT {stage} AS part, * {episodes}"
    return [
        Stage(at * width + 1 if at >= 0 else min(first, 0), min((at + 1) * width, last), tally)
        for at, tally in tallies.count(connection, sql, (width, runs)).items()
    ]


def _round_up(least: float) -> int:
    """1, 2, 5, 10, 20 and so on, so that points keep their places while a run grows."""
    return next(w for power in range(19) for digit in (1, 2, 5) if (w := digit * int(10**power)) >= least)
