"""Stores the files of frozen datasets. They refer to no episode, so deleting one cannot harm them."""

import time
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jsontext import scrub
from rollbook.db.owners import is_gone, new_owner

PIECE_BYTES = 2**20
FAMILIES_A_WRITE = 20_000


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
            yield from map(zlib.decompress, connection.exec_driver_sql(sql, (dataset.id, file)).scalars())

    with db.read() as connection:
        sql = "SELECT DISTINCT file FROM dataset_piece WHERE dataset = ? ORDER BY file"
        return {file: pieces(file) for file in connection.exec_driver_sql(sql, (dataset.id,)).scalars()}


def _delete(connection: Connection, dataset_id: int) -> None:
    for table, column in (("dataset_piece", "dataset"), ("dataset_family", "dataset"), ("dataset", "id")):
        connection.exec_driver_sql(f"DELETE FROM {table} WHERE {column} = ?", (dataset_id,))


class Draft:
    """A dataset that is written in short transactions, and that nobody sees until it is published."""

    def __init__(self, db: Database, name: str) -> None:
        self._db, self._published = db, False
        self._families: set[str] = set()
        with db.write() as connection:
            for stale, owner in connection.exec_driver_sql(
                "SELECT id, owner FROM dataset WHERE owner NOT NULL"
            ).all():
                if is_gone(owner):
                    _delete(connection, stale)
            if connection.exec_driver_sql("SELECT 1 FROM dataset WHERE name = ?", (name,)).first():
                raise RollbookError(
                    f"A dataset named '{name}' exists, and never changes. Choose another name."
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
            with self._db.write() as connection:
                _delete(connection, self._id)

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
