"""The rows of a task file, a folder or a zip, wherever in them the tasks are."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from rollbook.backend.formats.reader import shown
from rollbook.backend.system.reading.documents import documents
from rollbook.backend.system.reading.results import AN_IMAGE, Broken, Document, UnknownContent, UnreadSheet
from rollbook.backend.system.reading.sources import Source, sources
from rollbook.backend.tasks import names
from rollbook.backend.tasks.cells import Row, plain
from rollbook.backend.tasks.fields import is_none, listed, places_in
from rollbook.backend.tasks.survey import MOST_COLUMNS
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

_NAME = re.compile(r"\s*[^\W\d][\w.-]*(?: [\w.-]+){0,2}\s*")
_SHARED = names.INSTRUCTIONS + names.BACKGROUND + names.WRITINGS
_DEEPEST_GROUP = 3


class Rows:
    """The rows of all the files, which can be read again. `notes` and `images` grow as they are read."""

    def __init__(
        self,
        target: Path | BinaryIO,
        name: str,
        fields: Mapping[str, str],
        encoding: str | None,
        for_server: bool,
    ) -> None:
        self.sources, self.encoding, self._for_server = list(sources(target, name)), encoding, for_server
        given = fields.get("prompt", "")
        self._places = places_in(given)
        self.is_by_place = bool(self._places)
        self.has_header = False
        """Whether a column has been seen that is named like a prompt."""
        if given:
            wanted = {plain(part) for part in (given, *(part.split(".")[0] for part in given.split("+")))}
            self._sure_prompts = self._prompts = wanted
        else:
            self._sure_prompts = set(map(plain, names.USUAL_NAMES["prompt"]))
            self._prompts = self._sure_prompts | set(
                map(plain, names.WEAK_NAMES["prompt"] + names.RARE_PROMPTS)
            )
        told = fields.get("scenario", "").split("+") if fields.get("scenario") else names.SCENARIOS
        self._prompts = self._prompts | {plain(column.split(".")[0]) for column in told}
        self._header_names = set(self._prompts)
        if for_server:  # A table may then be one column of ids.
            others = ("task", *names.USUAL_NAMES["id"], *names.BACKGROUND, *names.WRITINGS)
            self._header_names.update(map(plain, others))
        self._named = {
            plain(part) for given in fields.values() if not is_none(given) for part in given.split("+")
        }
        self._keys: dict[tuple[str, ...], list[str]] = {}
        self.notes: dict[str, None] = {}
        self.images: set[str] = set()
        """The image files among the sources, which hold no rows."""

    def __iter__(self) -> Iterator[Row]:
        for source in self.sources:
            if source.name in self.images:
                continue
            try:
                for document in self._documents(source):
                    for task in self._tasks_in(document):
                        yield self._row(source, task)
            except UnknownContent as error:
                if not source.nested:
                    raise
                if error.found == AN_IMAGE:
                    self.images.add(source.name)
                else:
                    self.notes[f"Left out: {error}"] = None

    def _documents(self, source: Source) -> Iterator[Document]:
        first, later = self._records(source)
        if len(first) == 1 and isinstance(first[0], Document) and (held := self._unwrapped(first[0].value)):
            yield from held
            return
        for record in chain(first, later):
            if isinstance(record, UnreadSheet):
                self.notes[f"Left out: {source.name}, {record.place}: {record.cause}"] = None
            elif isinstance(record, Broken):
                raise RollbookError(f"{source.name}, {record.place}: {record.cause}")
            else:
                yield record

    def _records(self, source: Source) -> tuple[list[Document | Broken], Iterator[Document | Broken]]:
        """Returns a file's first two records, and the rest."""
        records = documents(
            source,
            is_column=lambda name: plain(name) in self._header_names,
            is_header=self._is_header if self._places else None,
            encoding=self.encoding,
        )
        try:
            return list(islice(records, 2)), records
        except UnknownContent:
            if not self._for_server or source.nested:
                raise
        # A reset may be sent a column of any name, so a list under a name is a table.
        records = documents(
            source, is_column=lambda name: bool(_NAME.fullmatch(name)), encoding=self.encoding
        )
        return list(islice(records, 2)), records

    def _is_header(self, cells: list[str]) -> bool:
        """Where the prompt is named by its place, the first row is a task unless it plainly names the columns."""
        named = [plain(cell) for cell in cells]
        place = self._places[0]
        # Numbers may be names too: pandas gives them, and so do years.
        are_numbered = all(name.isdigit() for name in named if name) or place > len(named)
        if (str(place) in named and are_numbered) or f"column{place}" in named:
            return True
        if 0 < place <= len(named) and named[place - 1] in names.USUAL_NAMES["prompt"]:
            return True
        answers = {plain(name) for name in names.USUAL_NAMES["reference"]} | self._named
        if all(_NAME.fullmatch(cell) for cell in cells) and answers.intersection(named):
            return True
        self.notes["The table was read as having no header, so its first row is a task."] = None
        return False

    def _unwrapped(self, value: Any) -> Iterator[Document] | None:
        """Returns the tasks of an object that is not itself one: its one list, or its values under their ids."""
        if not isinstance(value, dict) or self._sure_prompts & set(map(plain, value)):
            return None
        if value and all(isinstance(item, dict) and self._holds_tasks(item) for item in value.values()):
            return (Document(f"item {shown(key)}", self._with_id(item, key)) for key, item in value.items())
        lists = [key for key, items in value.items() if isinstance(items, list) and items]
        lists = [key for key in lists if not names.is_expectation(key.lower())]
        of_objects = [key for key in lists if isinstance(value[key][0], dict)]
        if not of_objects and (self._prompts & set(map(plain, value)) or _has_options(value)):
            return None
        if len(of_objects or lists) != 1:
            return None
        [key] = of_objects or lists
        shared = {name: item for name, item in value.items() if name != key and names.is_among(name, _SHARED)}
        unused = [name for name in value if name != key and name not in shared]
        if unused:
            self.notes[f"Beside the tasks in '{key}', and not used: {listed(unused)}."] = None
        return (
            Document(f"item {at} of '{key}'", _inheriting(shared, item))
            for at, item in enumerate(value[key], 1)
        )

    def _with_id(self, item: Json, key: str) -> Json:
        has_id = any(names.is_among(name, names.USUAL_NAMES["id"]) for name in item)
        return item if has_id or self._group_in(item) else {"id": key} | item

    def _holds_tasks(self, value: Json, depth: int = 0) -> bool:
        return bool(self._sure_prompts & set(map(plain, value)) or self._group_in(value, depth))

    def _group_in(self, value: Json, depth: int = 0) -> str:
        """Returns the key of the one list of questions in an object that asks none itself."""
        if depth == _DEEPEST_GROUP or not self._sure_prompts.isdisjoint(map(plain, value)):
            return ""
        groups = [
            key
            for key, items in value.items()
            if isinstance(items, list) and items and all(isinstance(item, dict) for item in items)
            if not names.GIVES_AWAY.search(key.lower()) and self._holds_tasks(items[0], depth + 1)
        ]
        return groups[0] if len(groups) == 1 else ""

    def _tasks_in(self, document: Document) -> Iterator[Document]:
        """Yields a record itself, or each of the questions that it lists about one passage."""
        value = document.value
        key = self._group_in(value) if isinstance(value, dict) and not self._for_server else ""
        # A weak name beside a list of inputs and outputs is a task with its examples.
        if not key or (self._prompts & set(map(plain, value)) and "input" in value[key][0]):
            yield document
            return
        self.notes[f"The list '{key}' was spread over tasks, which share the columns around it."] = None
        around = {name: item for name, item in value.items() if name != key}
        for name in list(around):
            if names.is_among(name, names.USUAL_NAMES["id"]):  # It names the group, and none of its tasks.
                around[f"group_{name}"] = around.pop(name)
        for at, item in enumerate(value[key], 1):
            yield from self._tasks_in(Document(f"{document.place}, item {at} of '{key}'", around | item))

    def _row(self, source: Source, document: Document) -> Row:
        value, where = document.value, f"{source.name}, {document.place}"
        if isinstance(value, str | list):  # Just the prompt, as text or as messages.
            value = {"prompt": value}
        elif not isinstance(value, dict):
            raise RollbookError(f"{where}: a task must be an object or text, not {shown(value)}.")
        cells = list(value.values())
        if document.from_table:
            cells = [cell.replace("\r\n", "\n") for cell in cells]
        keys = self._keys.get(tuple(value)) or self._new_keys(value, where)
        return Row(
            source.name, document.place, dict(zip(keys, cells, strict=True)), document.from_table, source
        )

    def _new_keys(self, value: Json, where: str) -> list[str]:
        keys = [key.strip().lower() for key in value]
        if len(set(keys)) < len(keys):
            twice = next(key for key in keys if keys.count(key) > 1)
            raise RollbookError(f"{where}: two keys are named '{twice}' but for letter case. Rename one.")
        self.has_header = self.has_header or not self._prompts.isdisjoint(map(plain, keys))
        if len(self._keys) < MOST_COLUMNS:
            self._keys[tuple(value)] = keys
        return keys


def _has_options(value: Json) -> bool:
    return any(names.is_among(key, names.USUAL_NAMES["choices"] + names.RARE_CHOICES) for key in value)


def _inheriting(shared: Json, item: Any) -> Any:
    if not shared:
        return item
    return shared | (item if isinstance(item, dict) else {"prompt": item})
