"""Checks that Python's SQLite can do all that Rollbook asks of it."""

import sqlite3
from contextlib import closing

from rollbook.db.errors import StorageError

LEAST_SQLITE = (3, 35, 5)
"""RETURNING and DROP COLUMN came with 3.35.0, but DROP COLUMN could corrupt a table until this release."""
_PROBES = {"FTS5": "SELECT fts5_source_id()", "JSON": "SELECT json('1')"}
_WAY_OUT = "Install Rollbook in a Python that brings its own SQLite, as those of uv, conda and python.org do."


def need_capable_sqlite() -> None:
    """Raises `StorageError` if it is too old, or was built without a part. It touches no file."""
    if sqlite3.sqlite_version_info < LEAST_SQLITE:
        least, found = (".".join(map(str, each)) for each in (LEAST_SQLITE, sqlite3.sqlite_version_info))
        raise StorageError(f"Rollbook needs SQLite {least} or newer, and this Python has {found}. {_WAY_OUT}")
    with closing(sqlite3.connect(":memory:")) as connection:
        for part, probe in _PROBES.items():
            try:
                connection.execute(probe)
            except sqlite3.OperationalError:
                raise StorageError(
                    f"This Python's SQLite was built without {part}, which Rollbook needs. {_WAY_OUT}"
                ) from None
