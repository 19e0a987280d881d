"""A file of tasks, checked as a whole before any of it is used."""

import hashlib
import re
import threading
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Self

from rollbook.backend.core import limits
from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.system.reading.documents import documents
from rollbook.backend.system.reading.results import Broken, Document, UnknownContent, UnreadSheet
from rollbook.backend.system.reading.sources import Source, sources
from rollbook.backend.system.reading.text import checked_encoding
from rollbook.backend.tasks.columns import (
    BACKGROUND,
    USUAL_NAMES,
    joined,
    plain,
    prompt_names,
    read_fields,
    settle,
)
from rollbook.backend.tasks.rows import Row, RowReader
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import canonical, decode_own, snapshot
from rollbook.db.library.tasks import Task, TaskSet, Twins
from rollbook.db.records import Json
from rollbook.db.scratch import Scratch
from rollbook.db.space import temporary_file

_BLOCK = 32  # The tasks that are read back together. Only each block's offset is kept in memory.
_SAMPLE = 100
_MOST_COLUMNS = 2000
_ENDINGS = re.compile(r"(?:\.(?:jsonl?|ndjson|[ct]sv|txt|xls[xm]|parquet|gz|zip))+$", re.IGNORECASE)


class TaskFile:
    """The tasks of a file, a folder or a zip. They wait in a temporary file, and any thread may read them.

    `fields` maps a role to its column, where the usual names do not. `notes` says what was changed or assumed.
    With `db`, the validation file of one of its datasets gives the tasks that its rows came from.
    Tasks `for_server` keep every column, since a reset may be sent any, and need no prompt.
    """

    task_set: TaskSet
    columns: list[str]
    roles: dict[str, str]
    notes: list[str]

    def __init__(
        self,
        target: Path | BinaryIO,
        name: str | None = None,
        fields: Mapping[str, str] | None = None,
        encoding: str | None = None,
        db: Database | None = None,
        for_server: bool = False,
    ) -> None:
        self._for_server = for_server
        self._name = name or (str(target) if isinstance(target, Path) else "tasks")
        rows = _Rows(target, self._name, read_fields(fields or {}), checked_encoding(encoding), for_server)
        self._lock, self._offsets = threading.Lock(), array("q")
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
        return _task(self._block(number // _BLOCK)[number % _BLOCK])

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
        with self._lock:
            self._spool.seek(self._offsets[index])
            return list(islice(self._spool, _BLOCK))

    def _load_frozen(self, db: Database, files: list[Source]) -> bool:
        """Returns whether the file is a dataset's validation file, whose tasks the dataset has kept."""
        dataset = _dataset_of(db, files[0]) if len(files) == 1 else None
        if dataset is None:
            return False
        self._write(_renumbered(datasets.validation_tasks(db, dataset.id)))
        self.columns, self.roles = [], {}
        self.notes = [
            f"This is the validation file of the dataset {dataset.name}, so its tasks are played as they were, "
            "with their own references and columns."
        ]
        return self.task_set.size > 0

    def _load(self, rows: "_Rows") -> None:
        if not sum(1 for _ in islice(rows, _SAMPLE)):
            raise RollbookError(" ".join([f"{self._name} holds no tasks.", *rows.notes]))
        roles = rows.roles()
        self._write_rows(rows, roles)
        # In JSON, a column may first appear far down the file.
        if (later := rows.roles()) != roles:
            roles = later
            self._write_rows(rows, roles)
        self.columns, self.roles = list(rows.columns), joined(roles)
        self.notes += rows.notes
        if self._for_server:
            return  # Its run says which columns go nowhere, once it knows which are sent.
        self.notes += [
            f"The column '{column}' is not shown to the model. To show it, use "
            f"--field prompt={'+'.join([column, *roles['prompt']])}."
            for column in BACKGROUND
            if column in rows.columns and not any(column in used for used in roles.values())
        ]

    def _write_rows(self, rows: "_Rows", roles: dict[str, list[str]]) -> None:
        def noted(fields: Json) -> Json:
            twins.note(Task(**fields))
            return fields

        def with_key(fields: Json) -> Json:
            key = twins.key_of(Task(**fields))
            return fields | {"key": key} if key else fields

        if "prompt" not in roles:  # What its server is sent tells such tasks apart.
            self._write(self._read(rows, roles))
            return
        with closing(Twins(has_ids="id" in roles)) as twins:
            self._write(map(noted, self._read(rows, roles)))
            if twins.found:
                self._write(map(with_key, self._read(rows, roles)))

    def _write(self, tasks: Iterable[Json]) -> None:
        self._spool.seek(0)
        self._spool.truncate()
        del self._offsets[:]
        content, size = hashlib.blake2b(digest_size=16), 0
        for task in tasks:
            if size % _BLOCK == 0:
                self._offsets.append(self._spool.tell())
            line = canonical(task) + b"\n"
            self._spool.write(line)
            content.update(line)
            size += 1
        self._spool.flush()
        stem = _ENDINGS.sub("", PurePosixPath(self._name.replace("\\", "/")).name)
        self.task_set = TaskSet(content.hexdigest(), stem or "tasks", size)

    def _read(self, rows: "_Rows", roles: dict[str, list[str]]) -> Iterator[Json]:
        reader, size = RowReader(roles, self._for_server), 0
        if "choices" in roles and "reference" in roles:
            reader.learn_references(rows)
        needed = roles.get("prompt", list(rows.columns))[0]
        with closing(_Ids()) as ids:
            for row in rows:
                if row.sheet and needed not in row.values and needed.partition(".")[0] not in row.values:
                    rows.notes[f"Left out: {row.file}, {row.sheet}: it has no column '{needed}'."] = None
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
        self.notes = [f"{change} ({count:,} of {size:,} tasks)." for change, count in reader.changes.items()]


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
            raise BadRecord(f"{fault}. Give every task an id, or number them with --field id=none.")
        file = self._files.setdefault(row.file, len(self._files))
        if task_id and (earlier := self._seen.remember(task_id.encode(), f"{file} {row.place}")):
            number, place = earlier.split(" ", 1)
            there = place if int(number) == file else f"{list(self._files)[int(number)]}, {place}"
            raise BadRecord(
                f"the id {shown(task_id)} is also at {there}. Make the ids differ, or number the tasks with "
                "--field id=none."
            )
        return task_id

    def close(self) -> None:
        self._seen.close()


class _Rows:
    """The rows of all the files. They can be read again, and `columns` grows as they are read."""

    def __init__(
        self,
        target: Path | BinaryIO,
        name: str,
        fields: dict[str, str],
        encoding: str | None,
        for_server: bool,
    ) -> None:
        self._encoding, self._for_server = encoding, for_server
        self.sources, self._name, self._fields = list(sources(target, name)), name, fields
        self._prompts = prompt_names(fields)
        self._header_names = set(self._prompts)
        if for_server:  # A table may then be one column of ids.
            self._header_names.update(map(plain, ("task", *USUAL_NAMES["id"], *BACKGROUND)))
        self._keys: dict[tuple[str, ...], list[str]] = {}
        self._nested: dict[str, None] = {}
        # The dotted paths that may give a role.
        self._paths = ["reward_model.ground_truth"]
        self._paths += [part.strip().lower() for given in fields.values() for part in given.split("+")]
        self.columns: dict[str, None] = {}
        self.notes: dict[str, None] = {}

    def roles(self) -> dict[str, list[str]]:
        nested = [path for path in self._nested if path not in self.columns]
        roles = settle(self._name, list(self.columns), nested, self._fields, not self._for_server)
        if "prompt" not in roles:
            # There is nothing to add them to, so they are columns like any other.
            return {role: found for role, found in roles.items() if role not in ("system", "choices")}
        return roles

    def __iter__(self) -> Iterator[Row]:
        unseen = [path for path in self._paths if "." in path]
        for source in self.sources:
            try:
                for document in self._documents(source):
                    row = self._row(source.name, document)
                    for path in unseen:
                        if path.partition(".")[0] in row.values and row.get(path) is not None:
                            self._nested[path] = None
                            unseen = [other for other in unseen if other != path]
                    yield row
            except UnknownContent as error:
                if not source.nested:
                    raise
                self.notes[f"Left out: {error}"] = None

    def _documents(self, source: Source) -> Iterator[Document]:
        records = documents(
            source, is_column=lambda name: plain(name) in self._header_names, encoding=self._encoding
        )
        first = list(islice(records, 2))
        if len(first) == 1 and isinstance(first[0], Document) and (items := self._unwrapped(first[0].value)):
            key, values = items
            yield from (Document(f"item {at} of '{key}'", value) for at, value in enumerate(values, 1))
            return
        for record in chain(first, records):
            if isinstance(record, UnreadSheet):
                self.notes[f"Left out: {source.name}, {record.place}: {record.cause}"] = None
            elif isinstance(record, Broken):
                raise RollbookError(f"{source.name}, {record.place}: {record.cause}")
            else:
                yield record

    def _unwrapped(self, value: Any) -> tuple[str, list[Any]] | None:
        """The one list of tasks in an object that is not itself a task."""
        if not isinstance(value, dict) or prompt_names(self._fields, weak=False) & set(map(plain, value)):
            return None
        lists = [(key, items) for key, items in value.items() if isinstance(items, list) and items]
        objects = [(key, items) for key, items in lists if isinstance(items[0], dict)]
        if not objects and self._prompts & set(map(plain, value)):
            return None
        found = objects or lists
        return found[0] if len(found) == 1 else None

    def _row(self, file: str, document: Document) -> Row:
        value = document.value
        if isinstance(value, str | list):  # Just the prompt, as text or as messages.
            value = {"prompt": value}
        elif not isinstance(value, dict):
            raise RollbookError(
                f"{file}, {document.place}: a task must be an object or text, not {shown(value)}."
            )
        cells = list(value.values())
        if document.from_table:
            cells = [cell.replace("\r\n", "\n") for cell in cells]
        keys = self._keys.get(tuple(value)) or self._new_keys(value, f"{file}, {document.place}")
        return Row(file, document.place, dict(zip(keys, cells, strict=True)), document.from_table)

    def _new_keys(self, value: Json, where: str) -> list[str]:
        keys = [key.strip().lower() for key in value]
        if len(set(keys)) < len(keys):
            twice = next(key for key in keys if keys.count(key) > 1)
            raise RollbookError(f"{where}: two keys are named '{twice}' but for letter case. Rename one.")
        self.columns.update(dict.fromkeys(keys))
        if len(self.columns) > _MOST_COLUMNS:
            raise RollbookError(
                f"{where}: there are over {_MOST_COLUMNS:,} columns. Put one task in each row."
            )
        if len(self._keys) < _MOST_COLUMNS:
            self._keys[tuple(value)] = keys
        return keys


def _dataset_of(db: Database, file: Source) -> datasets.Dataset | None:
    """Knows a validation file under any name, by the hash that its dataset's card gives."""
    frozen = datasets.all_datasets(db)
    if not frozen or file.nested:
        return None
    with file.open() as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    listed = re.compile(rf"^\| validation\.\w+ .*`{found}`".encode(), re.MULTILINE)
    for dataset in frozen:
        if listed.search(b"".join(datasets.files(db, dataset.name)["README.md"])):
            return dataset
    return None


def _renumbered(tasks: Iterable[Task]) -> Iterator[Json]:
    """Tasks from several files may have one id, or none."""
    with closing(Scratch()) as ids:
        for number, task in enumerate(tasks):
            is_free = task.id and ids.remember(task.id.encode()) is None
            yield snapshot(task) | {"number": number, "id": task.id if is_free else task.key}


def _task(line: bytes) -> Task:
    return Task.model_validate(decode_own(line))
