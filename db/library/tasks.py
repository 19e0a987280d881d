"""Stored tasks. A set of them is named by a hash of its content, so it never changes."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from pydantic import Field
from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.jsontext import decode_own, encode, scrub
from rollbook.db.records import Json, Message, Record

BATCH = 500


class Task(Record):
    number: int
    """Its place in its file, from 0."""
    id: str
    prompt: str | list[Message]
    """Exactly what a model is sent. Messages end with the user's, and earlier answers among them are masked."""
    reference: Any = None
    columns: Json = Field(default_factory=dict)
    """The rest of its row, for graders. `choices` is a list of texts."""


class TaskSet(NamedTuple):
    key: str
    name: str
    size: int


def store(db: Database, task_set: TaskSet, tasks: Iterable[Task]) -> None:
    """The set is listed only once all of it is stored, and a second try takes up what a killed one left."""
    if find_set(db, task_set.key) is None:
        rows = ((task_set.key, task.number, scrub(task.id), encode(task).decode()) for task in tasks)
        while batch := list(islice(rows, BATCH)):
            with db.write(bulk=True) as connection:
                sql = "INSERT OR IGNORE INTO task (task_set, number, id, body) VALUES (?, ?, ?, ?)"
                connection.exec_driver_sql(sql, batch)
    with db.write() as connection:
        sql = "REPLACE INTO task_set (key, name, size) VALUES (?, ?, ?)"
        connection.exec_driver_sql(sql, (task_set.key, scrub(task_set.name), task_set.size))


def find_set(db: Database, key: str) -> TaskSet | None:
    with db.read() as connection:
        row = connection.exec_driver_sql("SELECT key, name, size FROM task_set WHERE key = ?", (key,)).first()
    return TaskSet(*row) if row else None


def all_sets(db: Database) -> list[TaskSet]:
    """The one that was last used comes first."""
    with db.read() as connection:
        rows = connection.exec_driver_sql("SELECT key, name, size FROM task_set ORDER BY rowid DESC")
        return [TaskSet(*row) for row in rows]


def read_tasks(db: Database, key: str) -> Iterator[Task]:
    sql = "SELECT body FROM task WHERE task_set = ? ORDER BY number"
    with db.read() as connection:
        for body in connection.exec_driver_sql(sql, (key,)).scalars():
            yield Task.model_validate(decode_own(body))


def read_page(db: Database, key: str, start: int, count: int) -> list[Task]:
    """As one row, since each row that SQLite hands over costs a wait for the interpreter."""
    sql = "SELECT group_concat(body) FROM task WHERE task_set = ? AND number >= ? AND number < ?"
    with db.read() as connection:
        bodies = connection.exec_driver_sql(sql, (key, start, start + count)).scalar() or ""
    return sorted(map(Task.model_validate, decode_own(f"[{bodies}]")), key=lambda task: task.number)


def find_task(db: Database, key: str, task_id: str) -> Task | None:
    with db.read() as connection:
        sql = "SELECT body FROM task WHERE task_set = ? AND id = ?"
        body = connection.exec_driver_sql(sql, (key, scrub(task_id))).scalar()
    return Task.model_validate(decode_own(body)) if body else None


def count_solved(db: Database, run_id: int) -> int:
    with db.read() as connection:
        sql = "SELECT count(DISTINCT task) FROM episode WHERE run = ? AND success AND status != 'error'"
        return int(connection.exec_driver_sql(sql, (run_id,)).scalar_one())


def forget_if_unused(connection: Connection, key: str) -> None:
    sql = "SELECT 1 FROM run WHERE json_extract(plan, '$.tasks.key') = ?"
    if not connection.exec_driver_sql(sql, (key,)).first():
        connection.exec_driver_sql("DELETE FROM task_set WHERE key = ?", (key,))
        connection.exec_driver_sql("DELETE FROM task WHERE task_set = ?", (key,))
