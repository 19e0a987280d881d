"""From paths to records: detects each file's format, and turns every fault into a message with its place."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from pydantic import ValidationError

from rollbook.backend.core.job_options import ImportOptions
from rollbook.backend.core.options import named, worded
from rollbook.backend.formats.chats.chat_row import is_messages
from rollbook.backend.formats.chats.response_list import ResponseList
from rollbook.backend.formats.paths import paths_of, value_at
from rollbook.backend.formats.reader import (
    BadRecord,
    LogReader,
    Reader,
    ReadResult,
    TextReader,
    rest_of,
    shown,
)
from rollbook.backend.formats.registry import READERS
from rollbook.backend.formats.shapes.images import load_images
from rollbook.backend.importing.fields import Fields
from rollbook.backend.importing.namings import Alias, Namings
from rollbook.backend.importing.summary import LISTED, Summary
from rollbook.backend.system.reading.documents import documents
from rollbook.backend.system.reading.results import Broken, Document, UnknownContent, not_utf8_record
from rollbook.backend.system.reading.sources import Source, sources
from rollbook.backend.system.reading.text import checked_encoding
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import encode
from rollbook.db.records import Json

DOCUMENTS_TO_DETECT = 20
MAX_LOG_BYTES = 256 * 2**20
_MOST_BESIDE_A_LIST = 2**12
_FAULTS_IN_AN_ERROR = 6
# Names under which a file is exported, and the reader that takes it.
_ALIASES = {
    "openai": "messages",
    "axolotl": "messages",
    "ragen": "messages",
    "parquet": "messages",
    "kto": "prompt-completion",
    "dpo": "preference",
}
_Read = Callable[[], Iterable[ReadResult | BadRecord]]


class UnknownFormat(RollbookError):
    """`record` is the file's first, from which the user can name its fields."""

    def __init__(self, message: str, record: Json) -> None:
        super().__init__(message)
        self.record = record


class Found(NamedTuple):
    result: ReadResult
    place: str
    """Its file and line."""
    aliases: list[Alias]
    file: str
    """Stands for its file, also once that has grown, and for no other of the same name."""


class Scan:
    def __init__(
        self,
        target: Path | BinaryIO,
        name: str | None = None,
        *,
        format: str | None = None,
        skip_bad: bool = False,
        on_bytes: Callable[[int], object] = lambda done: None,
        fields: Mapping[str, str] | None = None,
        policy_name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.name = name or str(target)
        self.summary = Summary()
        self._target, self._given_name, self._skip_bad, self._on_bytes = target, name, skip_bad, on_bytes
        self._cut_off, self._file = False, ""
        self._forced = _ALIASES.get(format, format) if format else None
        self._readers = {self._forced: _new_reader(self._forced)} if self._forced else self._every_reader
        self._fields, self._encoding = Fields(fields, policy_name), checked_encoding(encoding)
        self._namings = Namings(self._fields.conversation, self._fields.policy_name, self._detected_reader)
        if self._fields.conversation:
            if self._forced not in (None, "table", "response-list"):
                raise RollbookError("Name either a format, or the fields that hold the conversation.")
            self._readers = {"table": ResponseList(self._fields.conversation)}
        self._images: set[str] = set()
        self.first_record: Json = {}
        """Once it has been read."""

    @cached_property
    def _every_reader(self) -> dict[str, Reader]:
        return {name: _new_reader(name) for name in READERS.names()}

    def files(self) -> Iterator[Iterator[Found]]:
        """The records of each file. Read one file's to the end before asking for the next."""
        done = 0
        for source in sources(self._target, self._given_name):
            yield self._records(source, done)
            done += source.size
        self.summary.other_files = [name for name in self.summary.other_files if name not in self._images]
        if not self.summary.formats and self.summary.bad:
            raise RollbookError(self._nothing_readable())
        if not self.summary.formats:
            found = (
                f"only {', '.join(self.summary.other_files[:5])}" if self.summary.other_files else "no files"
            )
            raise RollbookError(_unknown(f"{self.name} holds {found}"))
        if self._fields.unseen and not self.summary.bad:
            raise RollbookError(
                f"No record of {self.name} has the field '{min(self._fields.unseen)}', so nothing was imported. "
                f"The first has {_fields_of(self.first_record)}."
            )

    def _nothing_readable(self) -> str:
        """Every file broke before its format could be told, so skipping bad records left none."""
        way_out = "It seems cut off: get a whole copy." if self._cut_off else "Mend it, and try again."
        remarks = " ".join(self.summary.remarks()[:_FAULTS_IN_AN_ERROR])
        return f"{self.name} holds no record that can be read, so nothing was imported. {remarks} {way_out}"

    def _records(self, source: Source, before: int) -> Iterator[Found]:
        def progress(done: int) -> None:
            self._on_bytes(before + done)

        try:
            stream = self._unwrapped(
                documents(
                    source,
                    progress,
                    is_column=self._holds_messages,
                    is_log=partial(self._is_log, source),
                    encoding=self._encoding,
                )
            )
            first = list(islice(stream, 1))
            # A bad first record should be named as one, and not make the whole file unknown.
            while not (name := self._detect(first[-1:], source)) and len(first) < DOCUMENTS_TO_DETECT:
                if (following := next(stream, None)) is None:
                    break
                first.append(following)
            if not name:
                self._refuse(source, first)
                return
        except UnknownContent as error:
            if not source.nested:
                raise RollbookError(_unknown(str(error).rstrip("."))) from None
            self._pass_over(source)
            return
        others = (reader for reader in self._readers.values() if reader is not self._readers[name])
        if source.nested and (why := next(filter(None, (each.supersedes(source) for each in others)), "")):
            self.summary.passed_over[why] += 1
            return
        self.summary.formats[name] += 1
        start = [each.value for each in first if isinstance(each, Document)][:1]
        path = os.path.abspath(source.name) if isinstance(self._target, Path) else source.name
        self._file = hashlib.blake2b(encode([path, start]), digest_size=16).hexdigest()
        reader, records = self._readers[name], self._sound(chain(first, stream), source)
        if isinstance(reader, LogReader):
            if log := _whole_log(records, source):
                yield from self._read(reader, partial(reader.read_log, log, source), log[0].value, source, "")
            return
        for record in records:
            yield from self._read(
                reader, partial(reader.read, record.value, source), record.value, source, record.place
            )

    def _is_log(self, source: Source, head: str) -> bool:
        readers = [reader for reader in self._readers.values() if isinstance(reader, TextReader)]
        if self._forced and not source.nested:
            return bool(readers)
        return any(reader.fits_text(head, source) for reader in readers)

    def _holds_messages(self, column: str) -> bool:
        """Such a column can be a table's only one."""
        named = self._fields.conversation.get("messages", "")
        return column.strip().lower() in ("messages", "conversations", "conversation", named.lower() or None)

    def _unwrapped(self, stream: Iterator[Document | Broken]) -> Iterator[Document | Broken]:
        """A list of messages is a conversation, and a lone object may only hold the list of the records."""
        first = list(islice(stream, 2))
        lone = first[0].value if len(first) == 1 and isinstance(first[0], Document) else None
        if isinstance(lone, dict) and (rows := _data_frame_rows(lone)):
            first = list(rows)
        elif isinstance(lone, dict) and (key := self._records_in(lone)):
            beside = rest_of(lone, key)
            if len(encode(beside)) > _MOST_BESIDE_A_LIST:
                self.summary.passed_over[f"standing beside the list '{key}' ({', '.join(beside)[:200]})"] += 1
                beside = {}
            first = [
                Document(f"item {at} of '{key}'", beside | item if isinstance(item, dict) else item)
                for at, item in enumerate(lone[key], 1)
            ]
        for document in chain(first, stream):
            if isinstance(document, Document) and is_messages(document.value):
                document.value = {"messages": document.value}
            yield document

    def _records_in(self, lone: Json) -> str | None:
        lists = [
            key
            for key, items in lone.items()
            if isinstance(items, list) and items and isinstance(items[0], dict)
        ]
        if len(lists) != 1 or is_messages(lone[lists[0]]):
            return None
        if self._fields.conversation:
            paths = [path for joined in self._fields.conversation.values() for path in joined.split("+")]
            is_record = any(value_at(lone, path.strip()) is not None for path in paths)
        else:
            is_record = self._format_of(lone) is not None
        return None if is_record else lists[0]

    def _sound(self, documents: Iterator[Document | Broken], source: Source) -> Iterator[Document]:
        for document in documents:
            if isinstance(document, Broken):
                self._fault(source, document.place, document.cause, document.cut_off)
            elif isinstance(document.value, dict):
                self.first_record = self.first_record or document.value
                yield document
            else:
                self._fault(
                    source, document.place, f"a record must be an object, not {shown(document.value)}"
                )

    def _only_repeats(self, source: Source) -> bool:
        return source.nested and any(reader.only_repeats(source) for reader in self._readers.values())

    def _pass_over(self, source: Source) -> None:
        if not self._only_repeats(source):
            self.summary.other_files.append(source.name)

    def _detect(self, latest: list[Document | Broken], source: Source) -> str | None:
        if self._forced and not source.nested:
            return self._forced
        values = [
            each.value for each in latest if isinstance(each, Document) and isinstance(each.value, dict)
        ]
        return next(filter(None, map(self._format_of, values)), None)

    def _format_of(self, record: Json) -> str | None:
        return _first_fitting(self._readers, record)

    def _detected_reader(self, record: Json) -> Reader | None:
        """Returns the reader that a record would have if no format or field were named."""
        name = _first_fitting(self._every_reader, record)
        return self._every_reader[name] if name else None

    def _refuse(self, source: Source, first: list[Document | Broken]) -> None:
        if first and isinstance(first[0], Broken) and not self._only_repeats(source):
            self._fault(source, first[0].place, first[0].cause, first[0].cut_off)
        elif source.nested:
            self._pass_over(source)
        elif not first:
            raise RollbookError(_unknown(f"{source.name} holds no records"))
        elif isinstance(record := cast(Document, first[0]).value, dict):
            finding = f"{source.name} is of no known format: its first record has {_fields_of(record)}"
            way_out = worded(
                "Say which is which, as in --field prompt=COLUMN --field response=COLUMN, or --field messages=COLUMN",
                "Choose the fields that hold its conversation",
            )
            raise UnknownFormat(_unknown(f"{finding}. {way_out}"), record)
        else:
            raise RollbookError(
                _unknown(
                    f"{source.name} is of no known format: its first record has the value {shown(record)}"
                )
            )

    def _read(self, reader: Reader, read: _Read, record: Json, source: Source, place: str) -> Iterator[Found]:
        for item in _attempt(read, partial(self._complete, reader, record, source)):
            if isinstance(item, BadRecord):
                self._fault(source, place, str(item))
            elif item.passed_over:
                self.summary.passed_over[item.passed_over] += 1
            else:
                self._note_bad_rewards(source, place, item.bad_rewards)
                aliases = self._namings.aliases(record, item, reader, source)
                item.content = self._namings.content(item.content)
                yield Found(item, _where(source, place), aliases, self._file)

    def _complete(self, reader: Reader, record: Json, source: Source, found: ReadResult) -> None:
        self._fields.apply(record, found)
        if not reader.verbatim:
            for episode in found.episodes:
                self._images.update(load_images(episode.messages, source))

    def _note_bad_rewards(self, source: Source, place: str, bad_rewards: list[str]) -> None:
        self.summary.bad_rewards += len(bad_rewards)
        for fault in bad_rewards[: LISTED - len(self.summary.reward_faults)]:
            self.summary.reward_faults.append(f"{_where(source, place)}: {fault}.")

    def _fault(self, source: Source, place: str, cause: str, cut_off: bool = False) -> None:
        if cause == not_utf8_record() and self._encoding:
            cause = f"the text is not valid {self._encoding}. Name another encoding"
        fault = f"{_where(source, place)}: {cause.rstrip('.')}."
        if not self._skip_bad:
            if cause == not_utf8_record():
                raise RollbookError(f"{fault} Nothing was imported.")
            if cut_off and not (self.summary.formats or source.nested):
                raise RollbookError(
                    f"{fault} Nothing was imported. The file seems cut off: get a whole copy."
                )
            way_out = "The file seems cut off:" if cut_off else "Mend it, or"
            skip = named(ImportOptions, "skip_bad")
            raise RollbookError(
                f"{fault} Nothing was imported. {way_out} use {skip} to take the good records."
            )
        self.summary.bad += 1
        self._cut_off |= cut_off
        if len(self.summary.faults) < LISTED:
            self.summary.faults.append(fault)


def _new_reader(name: str) -> Reader:
    reader = READERS.load(name)()
    if not isinstance(reader, Reader):
        raise RollbookError(
            f"The plug-in format '{name}' must be a subclass of rollbook.Reader. Update or remove it."
        )
    return reader


def _first_fitting(readers: dict[str, Reader], record: Json) -> str | None:
    return next((name for name, reader in readers.items() if reader.fits(record)), None)


def _attempt(read: _Read, complete: Callable[[ReadResult], None]) -> Iterator[ReadResult | BadRecord]:
    try:
        for item in read():
            if isinstance(item, ReadResult):
                complete(item)
            yield item
    except BadRecord as fault:
        yield fault
    except ValidationError as error:
        yield BadRecord(describe(error))


def _data_frame_rows(lone: Json) -> list[Document]:
    """By default, pandas writes an object of columns, each an object by row number."""
    first = next(iter(lone.values()), None)
    if not isinstance(first, dict) or not all(number.isdecimal() for number in first):
        return []
    if not all(isinstance(cells, dict) and cells.keys() == first.keys() for cells in lone.values()):
        return []
    return [
        Document(f"row {number}", {name: cells[number] for name, cells in lone.items()}) for number in first
    ]


def _whole_log(records: Iterator[Document], source: Source) -> list[Document]:
    log, size = [], 0
    for record in records:
        log.append(record)
        size += len(encode(record.value))
        if max(size, source.size) > MAX_LOG_BYTES:
            raise RollbookError(
                f"{source.name} is a log of over {MAX_LOG_BYTES >> 20} MiB, which must be read whole. Split it."
            )
    return log


def _where(source: Source, place: str) -> str:
    return f"{source.name}, {place}" if place else source.name


def _fields_of(record: Json) -> str:
    paths = [path for path, value in islice(paths_of(record, depth=3), 200) if not isinstance(value, dict)]
    return f"the fields {', '.join(paths[:20])[:400]}"


def _unknown(finding: str) -> str:
    return f"{finding}. Rollbook reads: {', '.join(READERS.names())}."
