"""Writes a new version of a dataset."""

import time
import zlib
from collections.abc import Iterable
from typing import NamedTuple, Self

from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.datasets.contents import summarise
from rollbook.db.jobs.owners import new_owner
from rollbook.db.library.definitions import note_change
from rollbook.db.records import Json
from rollbook.db.sql import insert_rows

PIECE_BYTES = 2**20
COPY = "copy"
"""The split of a task that has no row of its own, but a near-copy among the training rows."""


class HeldTask(NamedTuple):
    task_key: str
    split: str
    draw: float
    """The number that decided its split."""
    task: str | None = None
    """In validation: the task as JSON, so that it can be played again."""


class Draft:
    """A dataset that is written in short transactions, and that nobody sees until it is published."""

    def __init__(self, db: Database, name: str) -> None:
        self._db, self._published = db, False
        self._tasks: list[HeldTask] = []
        self._episodes: list[tuple[int, str]] = []
        datasets.clear_leftovers(db)
        with db.write() as connection:
            sql = "SELECT name FROM dataset WHERE name > ?1 || '@' AND name < ?1 || '@~'"
            used = [int(title.partition("@")[2]) for title in connection.values(sql, name)]
            self.title = f"{name}@{max(used, default=0) + 1}"
            self.id = connection.insert(
                "dataset",
                name=self.title,
                format="",
                filter="",
                rows=0,
                created_at=time.time(),
                owner=new_owner(),
            )

    def add_task(self, task: HeldTask) -> None:
        self._tasks.append(task)
        if len(self._tasks) >= datasets.ROWS_A_WRITE:
            self._write_rows()

    def add_episode(self, episode_id: int, split: str) -> None:
        self._episodes.append((episode_id, split))
        if len(self._episodes) >= datasets.ROWS_A_WRITE:
            self._write_rows()

    def add_file(self, name: str, chunks: Iterable[bytes]) -> None:
        piece, number = bytearray(), 0
        for chunk in chunks:
            piece += chunk
            if len(piece) >= PIECE_BYTES:
                self._write_piece(name, number, piece)
                piece, number = bytearray(), number + 1
        self._write_piece(name, number, piece)

    def publish(self, format: str, where: str, rows: dict[str, int], facts: Json) -> None:
        """`rows` are counted by split. The `facts` join its summary."""
        self._write_rows()
        with self._db.read() as connection:
            summary = summarise(connection, self.id, rows) | facts
        with self._db.write() as connection:
            columns = {"format": format, "filter": where, "rows": sum(rows.values()), "summary": summary}
            connection.update("dataset", {"id": self.id}, **columns, owner=None)
            note_change(connection)
        self._published = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._published:
            datasets.clear(self._db, self.id)

    def _write_piece(self, name: str, number: int, piece: bytearray) -> None:
        row = (self.id, name, number, zlib.compress(piece, 3))
        self._db.change("INSERT INTO dataset_piece (dataset, file, number, data) VALUES (?, ?, ?, ?)", *row)

    def _write_rows(self) -> None:
        tasks, self._tasks = self._tasks, []
        episodes, self._episodes = self._episodes, []
        add_tasks(self._db, self.id, tasks)
        with self._db.write() as connection:
            sql = "INSERT OR IGNORE INTO dataset_episode (dataset, episode, split)"
            insert_rows(connection, sql, [(self.id, *episode) for episode in episodes])


def add_tasks(db: Database, dataset_id: int, tasks: Iterable[HeldTask]) -> None:
    with db.write() as connection:
        sql = "INSERT OR IGNORE INTO dataset_task (dataset, task_key, split, draw, task)"
        insert_rows(connection, sql, [(dataset_id, *task) for task in tasks])
