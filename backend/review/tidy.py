"""Deleting. Ratings are worked out again, and frozen datasets stay whole."""

from rollbook.backend.ratings.elo import rate
from rollbook.db import deletion
from rollbook.db.database import Database


def delete_episodes(db: Database, where: str, expected: int | None = None) -> int:
    return deletion.delete_episodes(db, where, expected, rate)


def delete_run(db: Database, run_id: int, expected: int | None = None) -> int:
    return deletion.delete_run(db, run_id, expected, rate)
