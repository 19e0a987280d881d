"""Stored tasks. A set of them is named by a hash of its content, so it never changes."""

import operator
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from pydantic import Field

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.jsontext import decode_own, digest, encode, scrub
from rollbook.db.records import Episode, Json, Message, Record
from rollbook.db.records.identity import (
    opening_messages,
    prompt_key,
    reference_of,
    scenario_key,
    shown_task,
    told_apart,
)
from rollbook.db.scratch import Scratch

BATCH = 500


class Task(Record):
    number: int
    """Its place in its file, from 0."""
    id: str
    prompt: str | list[Message]
    """Exactly what a model is sent. Messages end with the user's, and earlier answers among them are masked.

    It is empty, or its last message is, where a server states the task or a simulated user opens it.
    """
    reference: Any = None
    columns: Json = Field(default_factory=dict)
    """The rest of its row, for graders. `choices` is a list of texts."""
    role_cells: dict[str, Json] = Field(default_factory=dict, exclude_if=operator.not_)
    """For a server, whose reset may be sent them: the columns of each role, with their values as the file has them."""
    key: str = Field(default="", exclude_if=operator.not_)
    """Its key, where its own fields do not give that."""

    @property
    def messages(self) -> list[Message]:
        return [Message(role="user", content=self.prompt)] if isinstance(self.prompt, str) else self.prompt

    @property
    def has_prompt(self) -> bool:
        if isinstance(self.prompt, str):
            return bool(self.prompt)
        return bool(self.prompt[-1].content or self.prompt[-1].images)

    @property
    def scenario(self) -> Any:
        """What only a simulated user is told, as the file has it."""
        return self.columns.get("scenario") or self.columns.get("user_scenario")

    @property
    def is_stated(self) -> bool:
        """Whether its file says what it asks. Otherwise only its server knows that."""
        return bool(self.has_prompt or self.scenario)

    @property
    def task_key(self) -> str:
        if not self.key and self.scenario and not self.has_prompt:
            return scenario_key(self.messages[:-1], self.reference, self.columns, self.id)
        return self.key or prompt_key(self.prompt, self.reference, self.columns)


class Twins:
    """Tells apart the tasks of one file that ask the same: by their other columns, or else by their ids."""

    def __init__(self, has_ids: bool) -> None:
        self._has_ids, self._first = has_ids, Scratch()
        self.found: dict[str, bool] = {}
        """For each key that several tasks would have: whether their columns differ."""

    def note(self, task: Task) -> None:
        key, columns = task.task_key, digest(task.columns)
        first = self._first.remember(key.encode(), columns)
        if first is not None and first != columns:
            self.found[key] = True
        elif first is not None and self._has_ids:
            self.found.setdefault(key, False)

    def key_of(self, task: Task) -> str:
        """Once all are noted, returns a twin's own key, and nothing for any other task."""
        key = task.task_key
        if key not in self.found:
            return ""
        return told_apart(key, digest(task.columns) if self.found[key] else task.id)

    def close(self) -> None:
        self._first.close()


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
                connection.run_many(sql, batch)
    sql = "REPLACE INTO task_set (key, name, size) VALUES (?, ?, ?)"
    db.change(sql, task_set.key, scrub(task_set.name), task_set.size)


def find_set(db: Database, key: str) -> TaskSet | None:
    row = db.row("SELECT key, name, size FROM task_set WHERE key = ?", key)
    return TaskSet(*row) if row else None


def all_sets(db: Database) -> list[TaskSet]:
    """The one that was last used comes first."""
    rows = db.rows("SELECT key, name, size FROM task_set ORDER BY rowid DESC")
    return [TaskSet(*row) for row in rows]


def read_tasks(db: Database, key: str) -> Iterator[Task]:
    sql = "SELECT body FROM task WHERE task_set = ? ORDER BY number"
    with db.read() as connection:
        for body in connection.run(sql, key).scalars():
            yield Task.model_validate(decode_own(body))


def read_page(db: Database, key: str, start: int, count: int) -> list[Task]:
    """As one row, since each row that SQLite hands over costs a wait for the interpreter."""
    sql = "SELECT group_concat(body) FROM task WHERE task_set = ? AND number >= ? AND number < ?"
    bodies = db.value(sql, key, start, start + count) or ""
    return sorted(map(Task.model_validate, decode_own(f"[{bodies}]")), key=lambda task: task.number)


def find_task(db: Database, key: str, task_id: str) -> Task | None:
    sql = "SELECT body FROM task WHERE task_set = ? AND id = ?"
    body = db.value(sql, key, scrub(task_id))
    return Task.model_validate(decode_own(body)) if body else None


def task_of(db: Database, episode: Episode) -> Task | None:
    """Returns the task that an episode had, without its key, to be played again. A game has none."""
    task_set = episode.env_spec.task_set
    stored = find_task(db, task_set.key, episode.task or "") if task_set else None
    if stored:
        return stored.model_copy(update={"key": ""})
    is_game = any(step.observation is not None for step in episode.steps)
    prompt = shown_task(episode) or (None if is_game else opening_messages(episode))
    if not prompt:
        return None
    columns = episode.meta.get("task", {}) if task_set else {}
    if episode.scenario:
        columns = columns | {"scenario": episode.scenario}
    return Task(
        number=0, id=episode.task or "", prompt=prompt, reference=reference_of(episode), columns=columns
    )


def count_solved(db: Database, run_id: int) -> tuple[int, int]:
    """Returns how many tasks a run has solved at least once, and how many it has played."""
    sql = "SELECT count(DISTINCT task_key) FILTER (WHERE success), count(DISTINCT task_key) FROM episode"
    solved, played = db.row(f"{sql} WHERE run = ? AND parent IS NULL", run_id)
    return solved, played


def forget_if_unused(connection: Connection, key: str) -> None:
    """A set stays while a run needs it, or the plan of a game that was played by hand."""
    sql = (
        "SELECT 1 FROM run WHERE json_extract(plan, '$.tasks.key') = ?1 "
        "UNION ALL SELECT 1 FROM definition WHERE kind = 'plan' AND json_extract(body, '$.key') = ?1"
    )
    if not connection.row(sql, key):
        connection.run("DELETE FROM task_set WHERE key = ?", key)
        connection.run("DELETE FROM task WHERE task_set = ?", key)
