"""Stores what a scan finds, leaving out the records that are already there."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple, cast

from rollbook.backend.formats.reader import ReadResult
from rollbook.backend.importing.namings import Alias
from rollbook.backend.importing.scan import Scan
from rollbook.backend.importing.summary import Summary
from rollbook.backend.importing.writer import BatchWriter, NewRecord
from rollbook.backend.jobs.job import Job
from rollbook.db.database import Database
from rollbook.db.episodes.imports import IMPORTED, HiddenRun, already_imported
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import canonical
from rollbook.db.records import Json
from rollbook.db.scratch import Scratch

BATCH_RECORDS = 500
BATCH_BYTES = 4 * 2**20
PREVIEWED = 3


def preview(
    db: Database, scan: Scan, sizes: dict[bytes, tuple[int, int]] | None = None
) -> tuple[Summary, list[ReadResult]]:
    """What an import would add, and its first records. Stores nothing.

    `sizes` gets the episodes and matches of each new record by its fingerprint, to count several files together.
    """
    first: list[ReadResult] = []
    for batch in _new_records(db, scan):
        first += [record.found for record in batch[: PREVIEWED - len(first)]]
        if sizes is not None:
            sizes |= {new.fingerprint: (len(new.found.episodes), len(new.found.matches)) for new in batch}
    return scan.summary, first


class Importing(Job[Scan]):
    """Each file becomes a run, whole or not at all. One that is refused does not hold up the others."""

    kind = IMPORTED
    # A second would take this one's records for stored ones, although they may yet be taken back.
    exclusive = True

    def __init__(self, db: Database, name: str | None = None) -> None:
        """`name` replaces the environment's, or the arena's. Progress is in bytes."""
        super().__init__(db)
        self._name, self._bytes_before = name, 0
        self._sizes: dict[Scan, int] = {}
        self._writer: BatchWriter | None = None
        self.outcomes: list[Summary | RollbookError] = []

    def add(self, scan: Scan, size: int = 0) -> None:
        """For progress, make the scan with `on_bytes=job.note_bytes`, and give its size."""
        self._sizes[scan] = size
        self.total += size

    def note_bytes(self, read: int) -> None:
        self.done = self._bytes_before + read
        # A report would wait for the write lock.
        if not (self._writer and self._writer.is_busy):
            self._report_and_check()

    def _report_and_check(self) -> None:
        self.report()
        self.waiter.check_stop()

    def items(self) -> list[Scan]:
        return list(self._sizes)

    def do(self, scan: Scan) -> None:
        try:
            self._import(scan)
            self.outcomes.append(scan.summary)
        except RollbookError as error:
            self.outcomes.append(error)
            self.message = str(error)
        self.done = self._bytes_before = self._bytes_before + self._sizes[scan]

    def work(self) -> None:
        super().work()
        if self.outcomes and all(isinstance(outcome, RollbookError) for outcome in self.outcomes):
            raise cast(RollbookError, self.outcomes[-1])

    def result(self) -> Json:
        files: list[Json] = [{"name": scan.name} for scan in self._sizes]
        for file, outcome in zip(files, self.outcomes, strict=False):
            if isinstance(outcome, RollbookError):
                file["fault"] = str(outcome)
            else:
                counts = {"episodes": outcome.episodes, "matches": outcome.matches}
                file |= counts | {
                    "run": outcome.run,
                    "remarks": outcome.remarks(),
                    "readings": outcome.readings(),
                }
        return {"files": files}

    def _import(self, scan: Scan) -> None:
        summary = scan.summary
        with (
            HiddenRun(self.db, self.lease, scan.name) as run,
            closing(BatchWriter(run, self._name, self._report_and_check)) as writer,
        ):
            self._writer = writer
            for batch in _new_records(self.db, scan):
                writer.write(batch)
            summary.orphans = writer.finish()
            if summary.episodes or summary.matches:
                run.publish(summary.episodes, ", ".join(summary.formats))
                summary.run = run.id


def import_records(db: Database, scan: Scan, name: str | None = None) -> Summary:
    """One file or folder, now. The summary has no run when nothing was new."""
    job = Importing(db, name)
    job.add(scan)
    if job.run().status != "finished":
        raise job.error or RollbookError(f"The import of {scan.name} was stopped, and nothing was imported.")
    return scan.summary


class _Candidate(NamedTuple):
    record: NewRecord
    aliases: dict[bytes, Alias]
    """By the fingerprint that the record would have under each."""


def _new_records(db: Database, scan: Scan) -> Iterator[list[NewRecord]]:
    summary = scan.summary
    with closing(Scratch()) as seen:
        for batch in _batches(scan, seen):
            wanted = [each for record, aliases in batch for each in (record.fingerprint, *aliases)]
            known = already_imported(db, wanted)
            unknown = [candidate.record for candidate in batch if not _is_known(candidate, known)]
            new = [record for record in unknown if seen.remember(record.fingerprint) is None]
            summary.known += len(batch) - len(new)
            for record in new:
                summary.count(record.found, record.place)
            yield new


def _is_known(candidate: _Candidate, known: set[bytes]) -> bool:
    if candidate.record.fingerprint in known:
        return True
    return any(alias.holds() for fingerprint, alias in candidate.aliases.items() if fingerprint in known)


def _batches(scan: Scan, seen: Scratch) -> Iterator[list[_Candidate]]:
    batch, size = [], 0
    for number, records in enumerate(scan.files()):
        for found, place, aliases, file in records:
            content = canonical(found.content)
            key = _key(content)
            # Repeats are counted within a file, so the overlap of two checkpoints counts once.
            repeat = b"%x" % seen.count(b"%d:%s" % (number, key))
            found.content = None
            others = {_key(canonical(alias.content)) + repeat: alias for alias in aliases}
            batch.append(_Candidate(NewRecord(key + repeat, found, place, file), others))
            size += len(content)
            if len(batch) >= BATCH_RECORDS or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _key(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=14).digest()
