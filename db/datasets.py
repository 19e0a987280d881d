"""Stores the files of frozen datasets. They refer to no episode, so deleting one cannot harm them."""

import time
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.owners import is_gone, new_owner
from rollbook.db.jsontext import decode_own
from rollbook.db.library.definitions import not_found
from rollbook.db.library.tasks import Task
from rollbook.db.sql import insert_rows
from rollbook.db.upkeep import remains

PIECE_BYTES = 2**20
TASKS_A_WRITE = 5_000
PIECES_A_WRITE = 16
_ASKS = "task_key > ?1 AND task_key < ?1 || '~'"
_DELETED = "deleted "
"""Starts the name of a dataset whose files are still to be cleared. No other name has a space."""


class Dataset(NamedTuple):
    id: int
    name: str
    format: str
    filter: str
    rows: int
    created_at: float


class HeldTask(NamedTuple):
    task_key: str
    split: str
    draw: float
    """The number that decided its split."""
    task: str | None = None
    """In validation: the task as JSON, so that it can be played again."""


def all_datasets(db: Database) -> list[Dataset]:
    sql = (
        "SELECT id, name, format, filter, rows, created_at FROM dataset WHERE owner IS NULL ORDER BY id DESC"
    )
    return [Dataset(*row) for row in db.rows(sql)]


def find(db: Database, name: str) -> Dataset:
    known = {dataset.name: dataset for dataset in all_datasets(db)}
    if name not in known:
        raise RollbookError(
            not_found("frozen dataset", name, known, "`rollbook export --freeze NAME` makes one.")
        )
    return known[name]


def holds_question(db: Database, dataset_id: int, question: str) -> bool:
    sql = f"SELECT 1 FROM dataset_task INDEXED BY dataset_task_key WHERE {_ASKS} AND dataset = ?2"
    return db.row(sql, question, dataset_id) is not None


def earlier_split(db: Database, question: str) -> tuple[bool, float | None]:
    """Returns whether any dataset has the question in validation, and the draw that it had there, if any."""
    sql = (
        "SELECT max(split = 'validation'), min(draw) FROM dataset_task CROSS JOIN dataset ON id = dataset "
        f"WHERE {_ASKS} AND owner IS NULL"
    )
    in_validation, draw = db.row(sql, question)
    return bool(in_validation), draw


def validation_tasks(db: Database, dataset_id: int) -> Iterator[Task]:
    """Yields nothing unless all of them were kept. A game is not."""
    rows = "FROM dataset_task WHERE dataset = ? AND split = 'validation'"
    with db.read() as connection:
        if connection.row(f"SELECT 1 {rows} AND task IS NULL", dataset_id):
            return
        sql = f"SELECT task_key, task {rows} ORDER BY rowid"
        for key, body in connection.run(sql, dataset_id):
            yield Task.model_validate(decode_own(body) | {"key": key})


def files(db: Database, name: str) -> dict[str, Iterator[bytes]]:
    dataset = find(db, name)

    def pieces(file: str) -> Iterator[bytes]:
        sql = "SELECT data FROM dataset_piece WHERE dataset = ? AND file = ? ORDER BY number"
        with db.read() as connection:
            need_published(connection, dataset)
            yield from map(zlib.decompress, connection.run(sql, dataset.id, file).scalars())

    with db.read() as connection:
        need_published(connection, dataset)
        sql = "SELECT DISTINCT file FROM dataset_piece WHERE dataset = ? ORDER BY file"
        return {file: pieces(file) for file in connection.values(sql, dataset.id)}


def delete(db: Database, name: str) -> None:
    """Hides the dataset and frees its name in one transaction, and then clears its files in short ones."""
    clear_leftovers(db)
    dataset = find(db, name)
    db.update("dataset", {"id": dataset.id}, name=f"{_DELETED}{dataset.id}", owner=new_owner())
    _clear(db, dataset.id)
    db.empty_log()


def need_published(source: Database | Connection, dataset: Dataset) -> None:
    sql = "SELECT 1 FROM dataset WHERE id = ? AND owner IS NULL"
    if not source.row(sql, dataset.id):
        raise RollbookError(
            f"The dataset '{dataset.name}' was deleted while it was read. `rollbook datasets` lists the others."
        )


def clear_leftovers(db: Database) -> None:
    """What a killed freeze or a killed deletion left behind."""
    hidden = db.rows("SELECT id, name, owner FROM dataset WHERE owner NOT NULL")
    for dataset_id, name, owner in hidden:
        if name.startswith(_DELETED) or is_gone(owner):
            _clear(db, dataset_id)


def _clear(db: Database, dataset_id: int) -> None:
    """The dataset's own row goes last, so that an interrupted clearing can be found again."""
    for table, at_once in (("dataset_piece", PIECES_A_WRITE), ("dataset_task", TASKS_A_WRITE)):
        sql = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE dataset = ? LIMIT ?)"
        cleared = at_once
        while cleared == at_once:
            with db.write(bulk=True) as connection:
                cleared = connection.run(sql, dataset_id, at_once).rowcount
    with db.write() as connection:
        connection.run("DELETE FROM dataset WHERE id = ?", dataset_id)
        remains.note(connection)


class Draft:
    """A dataset that is written in short transactions, and that nobody sees until it is published."""

    def __init__(self, db: Database, name: str) -> None:
        self._db, self._published = db, False
        self._tasks: list[HeldTask] = []
        clear_leftovers(db)
        with db.write() as connection:
            if connection.row("SELECT 1 FROM dataset WHERE name = ?", name):
                raise RollbookError(
                    f"A dataset named '{name}' exists, and never changes. Choose another name, or delete it first."
                )
            self._id = connection.insert(
                "dataset", name=name, format="", filter="", rows=0, created_at=time.time(), owner=new_owner()
            )

    def add_task(self, task: HeldTask) -> None:
        self._tasks.append(task)
        if len(self._tasks) >= TASKS_A_WRITE:
            self._write_tasks()

    def add_file(self, name: str, chunks: Iterable[bytes]) -> None:
        piece, number = bytearray(), 0
        for chunk in chunks:
            piece += chunk
            if len(piece) >= PIECE_BYTES:
                self._write_piece(name, number, piece)
                piece, number = bytearray(), number + 1
        self._write_piece(name, number, piece)

    def publish(self, format: str, where: str, rows: int) -> None:
        self._write_tasks()
        self._db.update("dataset", {"id": self._id}, format=format, filter=where, rows=rows, owner=None)
        self._published = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._published:
            _clear(self._db, self._id)

    def _write_piece(self, name: str, number: int, piece: bytearray) -> None:
        row = (self._id, name, number, zlib.compress(piece, 3))
        self._db.change("INSERT INTO dataset_piece (dataset, file, number, data) VALUES (?, ?, ?, ?)", *row)

    def _write_tasks(self) -> None:
        rows, self._tasks = [(self._id, *task) for task in self._tasks], []
        with self._db.write() as connection:
            sql = "INSERT OR IGNORE INTO dataset_task (dataset, task_key, split, draw, task)"
            insert_rows(connection, sql, rows)
