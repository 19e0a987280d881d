"""A file of tasks, checked as a whole before any of it is used."""

import hashlib
import re
import threading
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Self

from rollbook.backend.core import limits
from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.system.reading.sources import Source
from rollbook.backend.system.reading.text import checked_encoding
from rollbook.backend.tasks.cells import Row
from rollbook.backend.tasks.columns import settle
from rollbook.backend.tasks.fields import (
    ColumnError,
    Roles,
    choice_of,
    is_none,
    joined,
    listed,
    read_fields,
)
from rollbook.backend.tasks.headerless import is_a_question, no_header, starts_with_a_title
from rollbook.backend.tasks.leftovers import Leftovers
from rollbook.backend.tasks.names import is_expectation
from rollbook.backend.tasks.records import Rows
from rollbook.backend.tasks.rows import LACKS_ITS_IMAGE, RowReader
from rollbook.backend.tasks.survey import Survey
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import canonical, decode_own, snapshot
from rollbook.db.library.tasks import Task, TaskSet, Twins
from rollbook.db.records import Json
from rollbook.db.scratch import Scratch
from rollbook.db.space import temporary_file

# The most tasks, and about the most bytes, that are read back together. Only each block's place is kept in memory.
_BLOCK, _BLOCK_BYTES = 32, 2**18
_ENDINGS = re.compile(r"(?:\.(?:jsonl?|ndjson|[ct]sv|txt|xls[xm]|parquet|gz|zip))+$", re.IGNORECASE)


class TaskFile:
    """The tasks of a file, a folder or a zip. They wait in a temporary file, and any thread may read them.

    `fields` maps a role to its column, where the usual names do not. `notes` says what was changed or assumed.
    With `db`, the validation file of one of its datasets gives the tasks that its rows came from.
    Tasks `for_server` keep every column, since a reset may be sent any, and need no prompt.
    In tasks `for_user`, a scenario is the simulated user's, and never part of the question.
    """

    task_set: TaskSet
    columns: list[str]
    roles: dict[str, str]
    notes: list[str]
    leftovers: Leftovers | None = None

    def __init__(
        self,
        target: Path | BinaryIO,
        name: str | None = None,
        fields: Mapping[str, str] | None = None,
        encoding: str | None = None,
        db: Database | None = None,
        for_server: bool = False,
        for_user: bool = False,
    ) -> None:
        self._for_server, self._for_user = for_server, for_user
        self._name = name or (str(target) if isinstance(target, Path) else "tasks")
        self._fields = read_fields(fields or {})
        rows = Rows(target, self._name, self._fields, checked_encoding(encoding), for_server)
        self._lock, self._offsets, self._firsts = threading.Lock(), array("q"), array("q")
        self._spool = temporary_file()
        try:
            if fields or db is None or not self._load_frozen(db, rows.sources):
                self._load(rows)
        except BaseException:
            self.close()
            raise

    def at(self, number: int) -> Task:
        if not 0 <= number < self.task_set.size:
            raise IndexError(f"{self._name} has no task number {number}")
        index = bisect_right(self._firsts, number) - 1
        return _task(self._block(index)[number - self._firsts[index]])

    def find(self, task_id: str) -> Task | None:
        mark = b'"id":' + canonical(task_id)
        tasks = (_task(line) for line in self._lines() if mark in line)
        return next((task for task in tasks if task.id == task_id), None)

    def __iter__(self) -> Iterator[Task]:
        return map(_task, self._lines())

    def close(self) -> None:
        with self._lock:
            self._spool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _lines(self) -> Iterator[bytes]:
        return chain.from_iterable(map(self._block, range(len(self._offsets))))

    def _block(self, index: int) -> list[bytes]:
        end = self._firsts[index + 1] if index + 1 < len(self._firsts) else self.task_set.size
        with self._lock:
            self._spool.seek(self._offsets[index])
            return list(islice(self._spool, end - self._firsts[index]))

    def _load_frozen(self, db: Database, files: list[Source]) -> bool:
        """Returns whether the file is a dataset's validation file, whose tasks the dataset has kept."""
        dataset = _dataset_of(db, files[0]) if len(files) == 1 else None
        if dataset is None:
            return False
        self._write(renumbered(datasets.validation_tasks(db, dataset.id)))
        self.columns, self.roles = [], {}
        self.notes = [
            f"This is the validation file of the dataset {dataset.title}, so its tasks are played as they were, "
            "with their own references and columns."
        ]
        return self.task_set.size > 0

    def _load(self, rows: Rows) -> None:
        survey, roles = self._settle(rows)
        self.leftovers = leftovers = Leftovers(survey, roles, self._fields, RowReader(roles).text_sent)
        # A run on a server deals with these columns itself, once it knows which are sent there.
        if leftovers.doubts and not self._for_server:
            raise leftovers.stop(self._name, leftovers.doubts, self._for_user)
        self.columns, self.roles = survey.columns, joined(roles)
        self._write_rows(rows, roles)
        self.notes += rows.notes
        if not self._for_server:
            self.notes += leftovers.notes()

    def _settle(self, rows: Rows) -> tuple[Survey, Roles]:
        """Returns what the columns hold, and their roles."""
        paths = [part.strip().lower() for given in self._fields.values() for part in given.split("+")]
        try:
            survey = Survey(rows, [path for path in [*paths, "reward_model.ground_truth"] if "." in path])
            if not survey.size:
                raise RollbookError(" ".join([f"{self._name} holds no tasks.", *rows.notes]))
            roles = settle(self._name, survey, self._fields, self._for_server, self._for_user)
        except RollbookError as error:
            if rows.has_header or rows.is_by_place:
                raise
            raise no_header(self._name, rows) or error from None
        if rows.is_by_place and starts_with_a_title(survey):
            raise RollbookError(
                f"{survey.sample[0].where}: this row seems to be a title, and no task. Remove it, or fill it in."
            )
        # An option such as "input" can make a question's row pass for a header.
        if (
            survey.from_table
            and not self._fields
            and is_a_question(survey.columns)
            and (refusal := no_header(self._name, rows))
        ):
            raise refusal
        return survey, roles

    def _write_rows(self, rows: Rows, roles: Roles) -> None:
        def noted(fields: Json) -> Json:
            twins.note(Task(**fields))
            return fields

        def with_key(fields: Json) -> Json:
            key = twins.key_of(Task(**fields))
            return fields | {"key": key} if key else fields

        if not roles.keys() & {"prompt", "scenario"}:  # What its server is sent tells such tasks apart.
            self._write(self._read(rows, roles))
            return
        with closing(Twins(has_ids="id" in roles)) as twins:
            self._write(map(noted, self._read(rows, roles)))
            if twins.found:
                self._write(map(with_key, self._read(rows, roles)))

    def _write(self, tasks: Iterable[Json]) -> None:
        self._spool.seek(0)
        self._spool.truncate()
        del self._offsets[:], self._firsts[:]
        content, size, written = hashlib.blake2b(digest_size=16), 0, 0
        for task in tasks:
            if not size or size - self._firsts[-1] == _BLOCK or written - self._offsets[-1] > _BLOCK_BYTES:
                self._offsets.append(written)
                self._firsts.append(size)
            line = canonical(task) + b"\n"
            written += self._spool.write(line)
            content.update(line)
            size += 1
        self._spool.flush()
        stem = _ENDINGS.sub("", PurePosixPath(self._name.replace("\\", "/")).name)
        self.task_set = TaskSet(content.hexdigest(), stem or "tasks", size)

    def _read(self, rows: Rows, roles: Roles) -> Iterator[Json]:
        reader, size = RowReader(roles, self._for_server), 0
        reader.learn_references(rows)
        needed = roles.get("prompt", []) + roles.get("scenario", []) or self.columns[:1]
        with closing(_Ids()) as ids:
            for row in rows:
                if row.sheet and not rows.is_by_place and not any(_has(row, column) for column in needed):
                    rows.notes[f"Left out: {row.file}, {row.sheet}: it has no column '{needed[0]}'."] = None
                    continue
                if size == limits.MAX_EPISODES:
                    raise RollbookError(f"{self._name} is over the limit of {size:,} tasks. Split it.")
                try:
                    task = reader.read(row, size)
                    if "id" in roles:
                        task["id"] = ids.checked(task["id"], row) or str(size)
                except BadRecord as fault:
                    raise RollbookError(f"{row.where}: {fault}") from None
                yield task
                size += 1
        if size and reader.changes[LACKS_ITS_IMAGE] == size and not self._is_none("image"):
            raise ColumnError(
                f"{self._name}: every prompt has an <image> tag, and no column holds an image. Name one with "
                f"{choice_of('image')}, or send the text alone with {choice_of('image', 'none')}.",
                self.columns,
                self.roles,
            )
        self.notes = [f"{change} ({count:,} of {size:,} tasks)." for change, count in reader.changes.items()]
        if unnamed := sorted(rows.images - reader.image_files):
            self.notes.append(f"Left out, since no task names them: {listed(unnamed)}.")
        has_answers = reader.has_references or any(map(is_expectation, self.columns))
        if self.leftovers and not (has_answers or self._for_server or self._is_none("reference")):
            self.notes.append(self.leftovers.why_no_answers())

    def _is_none(self, role: str) -> bool:
        """Returns whether the user has said that no column has this role."""
        return role in self._fields and is_none(self._fields[role])


class _Ids:
    """Ids must differ, and be in every row or in none."""

    def __init__(self) -> None:
        self._seen = Scratch()
        self._first: dict[bool, Row] = {}
        self._files: dict[str, int] = {}

    def checked(self, task_id: str, row: Row) -> str:
        self._first.setdefault(bool(task_id), row)
        if len(self._first) == 2:
            other = self._first[not task_id]
            there = other.place if other.file == row.file else other.where
            fault = (
                f"this row has an id, but {there} has none"
                if task_id
                else f"the id is empty, but {there} has one"
            )
            raise BadRecord(f"{fault}. Give every task an id, or number them with {choice_of('id', 'none')}.")
        file = self._files.setdefault(row.file, len(self._files))
        if task_id and (earlier := self._seen.remember(task_id.encode(), f"{file} {row.place}")):
            number, place = earlier.split(" ", 1)
            there = place if int(number) == file else f"{list(self._files)[int(number)]}, {place}"
            raise BadRecord(
                f"the id {shown(task_id)} is also at {there}. Make the ids differ, or number the tasks with "
                f"{choice_of('id', 'none')}."
            )
        return task_id

    def close(self) -> None:
        self._seen.close()


def _has(row: Row, column: str) -> bool:
    return column in row.values or column.partition(".")[0] in row.values


def _dataset_of(db: Database, file: Source) -> datasets.Dataset | None:
    """Knows a validation file under any name, by its hash."""
    frozen = datasets.all_datasets(db)
    if not frozen or file.nested:
        return None
    with file.open() as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    return next((dataset for dataset in frozen if datasets.has_validation_file(db, dataset, found)), None)


def renumbered(tasks: Iterable[Task]) -> Iterator[Json]:
    """Tasks from several files may have one id, or none."""
    with closing(Scratch()) as ids:
        for number, task in enumerate(tasks):
            is_free = task.id and ids.remember(task.id.encode()) is None
            yield snapshot(task) | {"number": number, "id": task.id if is_free else task.key}


def _task(line: bytes) -> Task:
    return Task.model_validate(decode_own(line))
