"""A consistent copy of a database that others may be writing to."""

import os
import secrets
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from rollbook.db.errors import StorageError


def dated_name(source: Path, reason: str) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    return source.with_name(f"{source.stem}.{reason}-{stamp}-{secrets.token_hex(2)}.db")


def copy_database(source: Path, target: Path) -> None:
    """The copy is checked, and gets its name only once it is whole and on disk."""
    if target.exists():
        raise StorageError(f"{target} exists, and a backup replaces nothing. Choose another name.")
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(source.stat().st_mode & 0o777 | 0o600)
        try:
            with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(partial)) as copy:
                original.backup(copy)  # In one step, which is one read transaction.
                [verdict] = copy.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            for suffix in ("", "-journal", "-wal", "-shm"):
                Path(f"{partial}{suffix}").unlink(missing_ok=True)
    except (OSError, sqlite3.OperationalError) as error:
        raise StorageError(
            f"Cannot write the backup {target} ({error}). Check the folder, and the free space on its disk."
        ) from error
    except sqlite3.DatabaseError as error:
        raise StorageError(
            f"{source} is damaged ({error}), so no backup was made. Run `rollbook doctor`."
        ) from error
