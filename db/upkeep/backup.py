"""A consistent copy of a database that others may be writing to."""

import glob
import os
import secrets
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from rollbook.db.errors import StorageError

_NAME_IN_A_PART = 100


def need_database(path: Path) -> None:
    if not path.is_file():
        raise StorageError(f"There is no database at {path}. Name one with --db.")


def back_up(
    source: Path,
    target: str | os.PathLike[str] | None = None,
    *,
    finish: Callable[[Path], None] | None = None,
) -> Path:
    """Copies into a new file, or under a dated name into a folder, which is the source's own by default.

    `finish` may change the copy before it gets its name.
    """
    need_database(source)
    path = Path(target or source.parent).expanduser()
    if path.is_dir() or not (path.suffix or path.exists()):
        path /= _dated_name(source, "backup")
    if path.exists():
        raise StorageError(f"{path} exists, and a backup replaces nothing. Choose another name.")
    _copy(source, path, finish)
    return path


def copy_before_upgrade(source: Path, revision: str) -> Path:
    """Copies the database as it is now, in place of what an earlier try at this upgrade left.

    The caller holds the write lock, so no other process is making such a copy.
    """
    path = source.with_name(f"{source.stem}.before-upgrade-from-{revision}.db")
    for left in source.parent.glob(f".{glob.escape(path.name[:_NAME_IN_A_PART])}.*.part*"):
        left.unlink(missing_ok=True)
    _copy(source, path, replace=True)
    return path


def keep_after_upgrade(source: Path, copy: Path) -> Path:
    """Gives the copy a dated name, which no later upgrade replaces."""
    try:
        return copy.rename(source.with_name(_dated_name(source, "before-upgrade")))
    except OSError:
        return copy  # It is as good under its first name.


def _dated_name(source: Path, reason: str) -> str:
    return f"{source.stem}.{reason}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.db"


def copies_beside(source: Path) -> list[Path]:
    """Lists the backups that Rollbook named, and what killed ones left."""
    stem = glob.escape(source.stem)
    patterns = (f"{stem}.backup-*.db", f"{stem}.before-upgrade-*.db", f".{stem}.*.db.*.part")
    return sorted(path for pattern in patterns for path in source.parent.glob(pattern))


def _copy(
    source: Path, target: Path, finish: Callable[[Path], None] | None = None, *, replace: bool = False
) -> None:
    """The copy is its owner's alone. It is checked, and gets its name only once it is whole and on disk."""
    partial = target.with_name(f".{target.name[:_NAME_IN_A_PART]}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(0o600, exist_ok=False)
        try:
            with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(partial)) as copy:
                original.backup(copy)  # In one step, which is one read transaction.
                [verdict] = copy.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)
            if finish:
                finish(partial)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if not replace:
                target.touch(0o600, exist_ok=False)  # Another may have taken the name during the copy.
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
