"""Takes deleted text out of a database or of its backup, and gives the space back."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from rollbook.db import datasets, jobs, schema
from rollbook.db.database import Database
from rollbook.db.derived.quality.stored import forget_moves, stale_envs
from rollbook.db.episodes import deletion, imports
from rollbook.db.upkeep import backup, erasure, remains

_ORPHANS = "SELECT id FROM episode WHERE parent IS NOT NULL AND parent NOT IN (SELECT id FROM episode)"


class Compacted(NamedTuple):
    bytes_before: int
    bytes_after: int
    deleted: int
    """Episodes of a deletion that was cut short."""
    abandoned: int
    """Episodes of an import that was cut short."""
    orphans: list[int]
    """Forks and branches of deleted episodes, which begin with a copy of them."""


def compact(db: Database) -> Compacted:
    """It can be killed at any moment. Other writers wait while the file is written anew."""
    before = db.size()
    deleted, abandoned = deletion.finish(db), imports.discard_abandoned(db)
    datasets.clear_leftovers(db)
    with db.read() as connection:
        mark = remains.latest(connection)
        orphans = connection.values(_ORPHANS)
    if mark is not None:
        _forget_derived(db)
    erasure.purge_index(db)
    db.vacuum()
    after = db.size()
    with db.write() as connection:
        remains.clear(connection, mark)
    return Compacted(before, after, deleted, abandoned, orphans)


def clean_backup(source: Path, target: str | os.PathLike[str] | None = None) -> Path:
    """A backup that holds nothing of what was deleted, whether or not its source was compacted."""
    return backup.back_up(source, target, finish=_compact_copy)


def _compact_copy(path: Path) -> None:
    has_remains = False
    # A file of another release, or of another program, is copied as it is.
    with closing(sqlite3.connect(path)) as copy, suppress(sqlite3.OperationalError):
        if copy.execute("SELECT version_num FROM alembic_version").fetchone() == (schema.REVISIONS[-1],):
            has_remains = bool(copy.execute(f"{remains.QUERY} UNION ALL SELECT 1 FROM deleting").fetchone())
    if has_remains:
        with Database(path, upgrade=False) as db:
            compact(db)


def _forget_derived(db: Database) -> None:
    """What may quote a deleted episode: its spec, estimates of its moves, and the reports of ended jobs."""
    forget_moves(db, stale_envs(db))
    with db.write() as connection:
        erasure.empty_unused_specs(connection)
        jobs.forget_ended(connection)
