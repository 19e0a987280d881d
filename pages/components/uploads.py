"""A file that was dropped on the Import page: how it is to be read, what that gives, and what has become of it."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from streamlit.runtime.uploaded_file_manager import UploadedFile

from rollbook.backend.formats.reader import ReadResult
from rollbook.backend.importing.fields import ROLES
from rollbook.backend.importing.importer import Importing, preview
from rollbook.backend.importing.scan import Found, Scan, UnknownFormat
from rollbook.backend.importing.summary import Summary
from rollbook.backend.system.reading.results import is_about_encoding
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import get_job
from rollbook.db.records import Json
from rollbook.pages.components import context, job_status

POLICY_NAME, ENCODING = "policy-name", "encoding"
CHOICES = (*ROLES, POLICY_NAME, ENCODING)
LARGE_BYTES = 2**18
SAMPLED_RECORDS = 200


class Preview(NamedTuple):
    summary: Summary
    first: list[ReadResult]
    partial: bool = False
    """Whether only the file's first records were read."""
    error: RollbookError | None = None
    sizes: Mapping[bytes, tuple[int, int]] = {}
    """The episodes and matches of each new record, by its fingerprint."""

    @property
    def importable(self) -> bool:
        return not self.error and (bool(self.first) or self.partial)


class _Sample(Scan):
    """Stops early, so that the preview of a large file keeps up with the user's choices."""

    stopped = False
    _taken = 0

    def files(self) -> Iterator[Iterator[Found]]:
        for records in super().files():
            yield self._first(records)
            if self.stopped:
                return

    def _first(self, records: Iterator[Found]) -> Iterator[Found]:
        for found in records:
            if self._taken == SAMPLED_RECORDS:
                self.stopped = True
                return
            self._taken += 1
            yield found


@dataclass
class Upload:
    file: UploadedFile
    choices: dict[str, str] = field(default_factory=dict)
    """Those of `CHOICES` that the user has made."""
    record: Json = field(default_factory=dict)
    """Its first, from which the fields are offered."""
    roles: dict[str, str] = field(default_factory=dict)
    """From a role to the field that is read as it when none is chosen."""
    unknown: bool = False
    not_utf8: bool = False
    place: tuple[int, int] | None = None
    """The last job that it was given to, and its place among that job's files."""
    outcome: Json = field(default_factory=dict)
    _last_import: int | None = None
    _previews: dict[object, Preview] = field(default_factory=dict)

    @property
    def done(self) -> bool:
        return "run" in self.outcome

    def scan(self, skip_bad: bool, on_bytes: Callable[[int], object], kind: type[Scan] = Scan) -> Scan:
        # A reader of its own, since a job reads on while the page previews. The bytes are shared.
        return kind(
            io.BytesIO(self.file.getvalue()),
            self.file.name,
            skip_bad=skip_bad,
            on_bytes=on_bytes,
            fields={role: path for role, path in self.choices.items() if role in ROLES},
            policy_name=self.choices.get(POLICY_NAME),
            encoding=self.choices.get(ENCODING),
        )

    def catch_up(self) -> None:
        if self.place:
            job = get_job(context.db(), self.place[0])
            if files := job.result.get("files"):
                self.outcome = files[self.place[1]]
            if not job.active:
                self.place = None

    def preview(self, skip_bad: bool, on_bytes: Callable[[int], object]) -> Preview:
        # An import of another file may have stored some of this one's records.
        last = job_status.latest(Importing.kind)
        if last and not last.active and not self.done and last.id != self._last_import:
            self._last_import, self._previews = last.id, {}
        key = (skip_bad, *sorted(self.choices.items()))
        if key not in self._previews:
            self._previews[key] = self._read(skip_bad, on_bytes)
        return self._previews[key]

    def _read(self, skip_bad: bool, on_bytes: Callable[[int], object]) -> Preview:
        kind = _Sample if self.choices and self.file.size > LARGE_BYTES else Scan
        try:
            scan = self.scan(skip_bad, on_bytes, kind)
        except RollbookError as error:
            return Preview(Summary(), [], error=error)
        sizes: dict[bytes, tuple[int, int]] = {}
        try:
            summary, first = preview(context.db(), scan, sizes)
            read = Preview(summary, first, isinstance(scan, _Sample) and scan.stopped, sizes=sizes)
        except RollbookError as error:
            # Without its traceback, which would keep all that was being read.
            read = Preview(scan.summary, [], error=error.with_traceback(None))
        self._learn_from(scan, read.error)
        return read

    def _learn_from(self, scan: Scan, error: RollbookError | None) -> None:
        summary = scan.summary
        self.record = scan.first_record or self.record
        self.not_utf8 |= any(map(is_about_encoding, (str(error), *summary.faults)))
        if isinstance(error, UnknownFormat):
            self.unknown, self.record = True, error.record
        elif summary.other_files and not summary.formats and (record := self._first_in_archive()):
            self.unknown, self.record = True, record
        if self.choices.keys().isdisjoint(ROLES):
            self.roles = {role: path for path, role in summary.roles.items()}

    def _first_in_archive(self) -> Json:
        """A scan passes over an archive's unknown files, unless it is told which field to read."""
        content, encoding = io.BytesIO(self.file.getvalue()), self.choices.get(ENCODING)
        scan = Scan(content, self.file.name, fields={"messages": "messages"}, encoding=encoding)
        with suppress(RollbookError):
            next(chain.from_iterable(scan.files()), None)
        return scan.first_record
