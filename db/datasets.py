"""Stores the files of frozen datasets. They refer to no episode, so deleting one cannot harm them."""

import time
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jobs.owners import is_gone, new_owner
from rollbook.db.jsontext import scrub
from rollbook.db.upkeep import remains

PIECE_BYTES = 2**20
FAMILIES_A_WRITE = 20_000
PIECES_A_WRITE = 16
_DELETED = "deleted "
"""Starts the name of a dataset whose files are still to be cleared. No other name has a space."""


class Dataset(NamedTuple):
    id: int
    name: str
    format: str
    filter: str
    rows: int
    created_at: float


def all_datasets(db: Database) -> list[Dataset]:
    sql = (
        "SELECT id, name, format, filter, rows, created_at FROM dataset WHERE owner IS NULL ORDER BY id DESC"
    )
    with db.read() as connection:
        return [Dataset(*row) for row in connection.exec_driver_sql(sql)]


def find(db: Database, name: str) -> Dataset:
    known = {dataset.name: dataset for dataset in all_datasets(db)}
    if name not in known:
        hint = suggest(name, known) if known else "`rollbook export --freeze NAME` makes one."
        raise RollbookError(f"There is no frozen dataset '{name}'. {hint}")
    return known[name]


def holds_family(db: Database, dataset_id: int, family: str) -> bool:
    sql = "SELECT 1 FROM dataset_family WHERE dataset = ? AND family = ?"
    with db.read() as connection:
        return connection.exec_driver_sql(sql, (dataset_id, family)).first() is not None


def files(db: Database, name: str) -> dict[str, Iterator[bytes]]:
    dataset = find(db, name)

    def pieces(file: str) -> Iterator[bytes]:
        sql = "SELECT data FROM dataset_piece WHERE dataset = ? AND file = ? ORDER BY number"
        with db.read() as connection:
            _need_published(connection, dataset)
            yield from map(zlib.decompress, connection.exec_driver_sql(sql, (dataset.id, file)).scalars())

    with db.read() as connection:
        _need_published(connection, dataset)
        sql = "SELECT DISTINCT file FROM dataset_piece WHERE dataset = ? ORDER BY file"
        return {file: pieces(file) for file in connection.exec_driver_sql(sql, (dataset.id,)).scalars()}


def need_still_there(db: Database, dataset: Dataset) -> None:
    with db.read() as connection:
        _need_published(connection, dataset)


def delete(db: Database, name: str) -> None:
    """Hides the dataset and frees its name in one transaction, and then clears its files in short ones."""
    clear_leftovers(db)
    dataset = find(db, name)
    with db.write() as connection:
        connection.exec_driver_sql(
            "UPDATE dataset SET name = ?, owner = ? WHERE id = ?",
            (f"{_DELETED}{dataset.id}", new_owner(), dataset.id),
        )
    _clear(db, dataset.id)
    db.empty_log()


def _need_published(connection: Connection, dataset: Dataset) -> None:
    sql = "SELECT 1 FROM dataset WHERE id = ? AND owner IS NULL"
    if not connection.exec_driver_sql(sql, (dataset.id,)).first():
        raise RollbookError(
            f"The dataset '{dataset.name}' was deleted while it was read. `rollbook datasets` lists the others."
        )


def clear_leftovers(db: Database) -> None:
    """What a killed freeze or a killed deletion left behind."""
    with db.read() as connection:
        hidden = connection.exec_driver_sql("SELECT id, name, owner FROM dataset WHERE owner NOT NULL").all()
    for dataset_id, name, owner in hidden:
        if name.startswith(_DELETED) or is_gone(owner):
            _clear(db, dataset_id)


def _clear(db: Database, dataset_id: int) -> None:
    """The dataset's own row goes last, so that an interrupted clearing can be found again."""
    for table, at_once in (("dataset_piece", PIECES_A_WRITE), ("dataset_family", FAMILIES_A_WRITE)):
        sql = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE dataset = ? LIMIT ?)"
        cleared = at_once
        while cleared == at_once:
            with db.write(bulk=True) as connection:
                cleared = connection.exec_driver_sql(sql, (dataset_id, at_once)).rowcount
    with db.write() as connection:
        connection.exec_driver_sql("DELETE FROM dataset WHERE id = ?", (dataset_id,))
        remains.note(connection)


class Draft:
    """A dataset that is written in short transactions, and that nobody sees until it is published."""

    def __init__(self, db: Database, name: str) -> None:
        self._db, self._published = db, False
        self._families: set[str] = set()
        clear_leftovers(db)
        with db.write() as connection:
            if connection.exec_driver_sql("SELECT 1 FROM dataset WHERE name = ?", (name,)).first():
                raise RollbookError(
                    f"A dataset named '{name}' exists, and never changes. Choose another name, or delete it first."
                )
            self._id = connection.exec_driver_sql(
                "INSERT INTO dataset (name, format, filter, rows, created_at, owner) VALUES (?, '', '', 0, ?, ?)",
                (name, time.time(), new_owner()),
            ).lastrowid

    def add_family(self, family: str) -> None:
        self._families.add(family)
        if len(self._families) >= FAMILIES_A_WRITE:
            self._write_families()

    def add_file(self, name: str, chunks: Iterable[bytes]) -> None:
        piece, number = bytearray(), 0
        for chunk in chunks:
            piece += chunk
            if len(piece) >= PIECE_BYTES:
                self._write_piece(name, number, piece)
                piece, number = bytearray(), number + 1
        self._write_piece(name, number, piece)

    def publish(self, format: str, where: str, rows: int) -> None:
        self._write_families()
        with self._db.write() as connection:
            connection.exec_driver_sql(
                "UPDATE dataset SET format = ?, filter = ?, rows = ?, owner = NULL WHERE id = ?",
                (format, scrub(where), rows, self._id),
            )
        self._published = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._published:
            _clear(self._db, self._id)

    def _write_piece(self, name: str, number: int, piece: bytearray) -> None:
        row = (self._id, name, number, zlib.compress(piece, 3))
        with self._db.write() as connection:
            connection.exec_driver_sql(
                "INSERT INTO dataset_piece (dataset, file, number, data) VALUES (?, ?, ?, ?)", row
            )

    def _write_families(self) -> None:
        rows, self._families = [(self._id, family) for family in self._families], set()
        if rows:
            with self._db.write() as connection:
                connection.exec_driver_sql(
                    "INSERT OR IGNORE INTO dataset_family (dataset, family) VALUES (?, ?)", rows
                )
