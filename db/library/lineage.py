"""Which dataset each saved model was trained on, and what the model has played."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.library.definitions import note_change
from rollbook.db.sql import HIDDEN

_DELETED = "deleted model"


class Played(NamedTuple):
    run: int
    env: str
    episodes: int


def record(db: Database, model: str, dataset_id: int | None) -> None:
    """Notes a model that was just saved. `model` is a title, as in student@2."""
    with db.write() as connection:
        connection.run(f"DELETE FROM definition WHERE kind = '{_DELETED}' AND name = ?", model)
        if dataset_id:
            connection.run("REPLACE INTO lineage (model, dataset) VALUES (?, ?)", model, dataset_id)
        note_change(connection)


def note_deleted(db: Database, models: Iterable[str]) -> None:
    """A deleted model's definition stays, since its episodes do, and must not be pooled with a later one's."""
    with db.write() as connection:
        sql = f"INSERT OR IGNORE INTO definition VALUES ('{_DELETED}', ?, 1, '{{}}', ?)"
        connection.run_many(sql, [(title, time.time()) for title in models])
        note_change(connection)


def deleted_models(db: Database) -> set[str]:
    return set(db.values(f"SELECT name FROM definition WHERE kind = '{_DELETED}'"))


def order_saved(db: Database) -> list[str]:
    return db.values(
        "SELECT name || '@' || version FROM definition WHERE kind = 'model' ORDER BY created_at, rowid"
    )


def is_known(db: Database) -> bool:
    """Says whether any model names a dataset. Where none does, nothing was seen in training."""
    return db.row("SELECT 1 FROM lineage") is not None


def runs_of(db: Database, policy: str) -> list[Played]:
    """Returns the runs in which a policy has tries, the latest first."""
    sql = f"""
        SELECT run, min(env), sum(episodes) FROM tally WHERE policy = ? AND run > 0 AND run NOT IN ({HIDDEN})
        GROUP BY run ORDER BY run DESC"""
    return [Played(*row) for row in db.rows(sql, policy)]
