"""One SQLite file, shared by any number of threads and processes."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from rollbook.db import schema, space
from rollbook.db.capabilities import need_capable_sqlite
from rollbook.db.connection import Connection
from rollbook.db.derived import keeping
from rollbook.db.derived.search import fold_case
from rollbook.db.episodes.bodies import final_observation
from rollbook.db.errors import StorageError
from rollbook.db.migrations import progress
from rollbook.db.upkeep.backup import copy_before_upgrade, keep_after_upgrade

BUSY_SECONDS = 60.0
_ADVICE = {
    "SQLITE_NOTADB": "is not a database, and was left as it is. Name a different file with --db.",
    "SQLITE_CORRUPT": "is damaged. Restore a backup, or try the sqlite3 shell's `.recover` on a copy.",
    "SQLITE_BUSY": "is locked by another program. Close that program and try again.",
    "SQLITE_READONLY": "cannot be written. Check the permissions of the file and of its folder.",
    "SQLITE_CANTOPEN": "cannot be opened. Check that it is a file, in a folder that you may write to.",
    "SQLITE_IOERR": "could not be read or written. Check that the disk is present and has space.",
}
_BYTES_IN_USE = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_creating = threading.Lock()


def locate(path: str | os.PathLike[str] | None) -> Path:
    return Path(path or os.environ.get("ROLLBOOK_DB") or "rollbook.db").expanduser().absolute()


def _failure(error: BaseException | None) -> str:
    """SQLite's primary name for an error, such as SQLITE_BUSY."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


class Database:
    """Opens a Rollbook database, and creates or migrates it when needed."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *, upgrade: bool = True) -> None:
        need_capable_sqlite()
        self.path = locate(path)
        if not self.path.parent.is_dir():
            raise StorageError(f"The folder {self.path.parent} does not exist. Create it, or change --db.")
        self.specs: dict[int, Any] = {}
        """Stored specs by id. They never change, so each is parsed once."""
        self._writing = threading.Lock()
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1)
        try:
            with self._connection() as connection:
                self.outdated = schema.stored_revision(connection, self.path) != schema.REVISIONS[-1]
            if self.outdated and upgrade:
                self._upgrade()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection whose queries all see the same moment. It blocks no writer."""
        with self._connection(only_reads=True) as connection:
            connection.run("BEGIN")
            yield connection

    @contextmanager
    def write(self, *, bulk: bool = False) -> Iterator[Connection]:
        """One transaction, on disk when the block ends. Keep it short: there is one writer at a time.

        What is derived from the episodes that it changes is brought in step when the block ends, and not before.
        A `bulk` write tries for the lock less often, so that a person's label gets in first.
        """
        # Threads queue here, so that only one of them at a time competes with other processes.
        if not self._writing.acquire(timeout=BUSY_SECONDS):
            raise StorageError(f"{self.path} {_ADVICE['SQLITE_BUSY']}")
        try:
            with self._connection() as connection:
                _when_free(connection, "BEGIN IMMEDIATE", 0.05 if bulk else 0.001)
                yield connection
                if not self.outdated:
                    keeping.follow(connection)
                connection.commit()
        finally:
            self._writing.release()

    # Each of these is a transaction of one statement.
    def rows(self, sql: str, *parameters: Any) -> Sequence[Any]:
        with self._connection(only_reads=True) as connection:
            return connection.rows(sql, *parameters)

    def row(self, sql: str, *parameters: Any) -> Any:
        with self._connection(only_reads=True) as connection:
            return connection.row(sql, *parameters)

    def values(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        row = self.row(sql, *parameters)
        return row[0] if row else None

    def change(self, sql: str, *parameters: Any) -> None:
        with self.write() as connection:
            connection.run(sql, *parameters)

    def update(self, table: str, key: dict[str, Any], **columns: Any) -> None:
        with self.write() as connection:
            connection.update(table, key, **columns)

    def setting(self, key: str) -> str | None:
        value: str | None = self.value("SELECT value FROM setting WHERE key = ?", key)
        return value

    def identity(self) -> str:
        """A random name for this database, which a copy of the file shares."""
        return str(self.setting("identity"))

    def checkpoint(self) -> None:
        with self._connection() as connection:
            connection.run("PRAGMA wal_checkpoint(PASSIVE)").close()

    def size(self) -> int:
        """In bytes, with the log of its latest writes."""
        return sum(path.stat().st_size for path in (self.path, Path(f"{self.path}-wal")) if path.exists())

    def vacuum(self) -> None:
        """Write the file anew without its free pages, and empty the log, which holds old pages too."""
        with self._writing, self._connection() as connection:
            space.need_room(self.path, connection.value(_BYTES_IN_USE))
            _when_free(connection, "VACUUM")
            if not _empty_log(connection, BUSY_SECONDS):
                raise StorageError(self.still_read())

    def empty_log(self) -> bool:
        """Replaces the file's old pages, and empties the log. Returns False if a reader still needs them."""
        with self._writing, self._connection() as connection:
            return _empty_log(connection, 0)

    def still_read(self) -> str:
        """Says why old pages stay, and the way out."""
        return (
            f"Another program is still reading {self.path}, so its old pages stay for now. "
            "Run `rollbook compact` when that has ended."
        )

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> sqlite3.Connection:
        _create_private(self.path)
        connection = sqlite3.connect(
            self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.create_function("fold_case", 1, fold_case, deterministic=True)
        connection.create_function("final_observation", 1, final_observation, deterministic=True)
        return connection

    @contextmanager
    def _connection(self, *, only_reads: bool = False) -> Iterator[Connection]:
        try:
            with closing(Connection(self._engine)) as connection:
                yield connection
        except (DBAPIError, sqlite3.Error) as error:
            failure = _failure(error.orig if isinstance(error, DBAPIError) else error)
            if failure == "SQLITE_FULL":
                # A query writes only temporary files, in which it sorts.
                raise space.full(None if only_reads else self.path) from error
            if failure not in _ADVICE:
                raise
            raise StorageError(f"{self.path} {_ADVICE[failure]}") from error

    def _upgrade(self) -> None:
        with self._connection() as connection:
            _when_free(connection, "PRAGMA journal_mode = WAL")
        with self.write() as connection:
            # Read again under the lock: another process may have migrated it meanwhile.
            stored = schema.stored_revision(connection, self.path)
            if stored is None:
                schema.create(connection)
            elif stored != schema.REVISIONS[-1]:
                progress.say(f"{self.path} is from an older release. It is copied, and then upgraded.")
                copy = copy_before_upgrade(self.path, stored)
                schema.upgrade(connection, stored)
                connection.commit()
                progress.say(f"The copy is {keep_after_upgrade(self.path, copy)}.")
                schema.drop_old_pages(connection)
        self.outdated = False
        if stored is not None:
            self.empty_log()  # A migration may have removed text.


def _create_private(path: Path) -> None:
    """Makes a missing file for its owner only. SQLite gives its -wal and -shm files the same mode."""
    # Closing a file drops this process's locks on it, so no other thread may have opened it meanwhile.
    # SQLite reports whatever keeps the file from being made.
    with _creating, suppress(OSError):
        Path(os.path.realpath(path)).touch(0o600, exist_ok=False)


def _empty_log(connection: Connection, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    # A try holds up the writers while it waits for the readers, so they get a turn between two.
    with _waiting_at_most(connection, 1000):
        while connection.run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.2)
    return True


def _when_free(connection: Connection, statement: str, pause: float = 0.001) -> None:
    """Run a statement that needs the write lock.

    SQLite's own waiting backs off to a try every 100 ms, which a busy writer can starve, and it
    cannot be interrupted by Ctrl-C.
    """
    deadline = time.monotonic() + BUSY_SECONDS
    with _waiting_at_most(connection, 2):
        while True:
            try:
                connection.run(statement).close()
                return
            except DBAPIError as error:
                if _failure(error.orig) != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(pause)


@contextmanager
def _waiting_at_most(connection: Connection, milliseconds: int) -> Iterator[None]:
    connection.run(f"PRAGMA busy_timeout = {milliseconds}")
    try:
        yield
    finally:
        connection.run(f"PRAGMA busy_timeout = {int(BUSY_SECONDS * 1000)}")
