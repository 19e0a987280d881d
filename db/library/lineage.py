"""Which dataset each saved model was trained on, and what the model has played."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.filters.datasets import POLICY_MEANT
from rollbook.db.library.definitions import note_change
from rollbook.db.sql import HIDDEN, PUBLISHED

_DELETED = "deleted model"


class Played(NamedTuple):
    run: int
    env: str
    episodes: int
    policy: str
    """The name under which the run stored it."""
    seed: int | None
    """That which the weights that played were trained with."""


def record(connection: Connection, model: str, dataset_ids: Iterable[int]) -> None:
    """Notes a model that was just saved. `model` is a title, as in student@2."""
    connection.run(f"DELETE FROM definition WHERE kind = '{_DELETED}' AND name = ?", model)
    for dataset in dataset_ids:
        connection.run("REPLACE INTO lineage (model, dataset) VALUES (?, ?)", model, dataset)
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


def has_seeds(db: Database) -> bool:
    """Says whether any model was trained with several seeds."""
    sql = "SELECT 1 FROM definition WHERE kind = 'model' AND json_array_length(body, '$.training.seeds') > 1"
    return db.row(sql) is not None


def datasets_of(db: Database, model: str) -> list[str]:
    """Returns the titles of the datasets that a model was trained on, without those that were deleted."""
    sql = f"SELECT name FROM lineage CROSS JOIN dataset ON id = dataset WHERE model = ? AND {PUBLISHED}"
    return db.values(sql, model)


def versions_passed_over(db: Database, name: str) -> tuple[str, int] | None:
    """If `policy:NAME` means a saved model's latest version: returns that, and how many episodes the others have."""
    meant = db.value(f"SELECT {POLICY_MEANT}", name, name, name)
    if meant == name or "@" in name:
        return None
    sql = "SELECT total(episodes) FROM tally WHERE policy GLOB ? AND policy != ?"
    return meant, int(db.value(sql, f"{meant.partition('@')[0]}@*", meant))


def runs_of(db: Database, policy: str) -> list[Played]:
    """Returns the runs in which a policy has tries, under its own name or one that the run gave it, the latest first."""
    sql = f"""
        SELECT run, min(env), sum(episodes), policy,
            (SELECT json_extract(plan, '$.model.served.seed') FROM run WHERE id = tally.run)
        FROM tally WHERE run > 0 AND run NOT IN ({HIDDEN}) AND (
            policy = ?1 OR (run, policy) IN (
                SELECT id, policy FROM run WHERE kind = 'play' AND policy NOT GLOB 'llm:*@*'
                    AND json_extract(plan, '$.policy') = ?1))
        GROUP BY run ORDER BY run DESC"""
    return [Played(*row) for row in db.rows(sql, policy)]
