"""Writes an import in short batches into a hidden run, which appears all at once or not at all."""

import pickle
import time
from collections.abc import Iterator, Sequence
from typing import Self

from rollbook.db.database import Database
from rollbook.db.derived import keeping, matches
from rollbook.db.derived.matches import Match
from rollbook.db.episodes import deletion, instances, storing
from rollbook.db.episodes.packing import Packed
from rollbook.db.jobs import JobLease, add_job, take_over
from rollbook.db.jsontext import encode
from rollbook.db.records import Judgement
from rollbook.db.space import temporary_file
from rollbook.db.sql import HIDDEN, LISTED, insert_rows

IMPORTED = "import"
_ASKED_AT_ONCE = 500
_ANY_CHILD = "SELECT 1 FROM episode INDEXED BY episode_parent WHERE parent NOT NULL AND run = ?"


class HiddenRun:
    def __init__(self, db: Database, lease: JobLease, source: str) -> None:
        """`lease` is that of the one import job that may be under way, so any other hidden run is abandoned."""
        self._db, self._lease = db, lease
        self._matches = temporary_file()
        with db.write() as connection:
            lease.renew(connection)
            abandoned = connection.values(HIDDEN)
        for run_id in abandoned:
            deletion.discard_hidden(db, run_id)
        run = {"kind": IMPORTED, "env": source, "policy": "", "seat": "", "total": 0}
        with db.write() as connection:
            self.id = connection.insert(
                "run", **run, plan={"source": source}, created_at=time.time(), hidden=True
            )

    def store(
        self, fingerprints: Sequence[bytes], packed: Sequence[Packed], said: Sequence[tuple[int, Judgement]]
    ) -> list[int]:
        """`said` pairs a position in `packed` with a judgement of that episode. Returns the episodes' ids."""
        with self._db.write(bulk=True) as connection:
            self._lease.renew(connection)
            if not fingerprints:
                return []
            rows = [(fingerprint, self.id) for fingerprint in sorted(fingerprints)]
            insert_rows(connection, "INSERT INTO imported (fingerprint, run)", rows)
            ids = storing.insert(connection, packed)
            storing.insert_judgements(
                connection, [(ids[at], judgement) for at, judgement in said], self.batch
            )
        return ids

    def follow_stated_ids(self) -> None:
        """Makes one task of the episodes that state one id within a source."""
        instances.follow_stated_ids(self._db, self.id)

    def link_branches(self, parents: dict[int, int | str]) -> int:
        """Takes each branch's id with its parent's id or outside id. Returns how many parents are not stored."""
        with self._db.write(bulk=True) as connection:
            self._lease.renew(connection)
            wanted = encode([parent for parent in parents.values() if isinstance(parent, str)]).decode()
            sql = f"SELECT outside_id, max(id) FROM episode WHERE outside_id IN {LISTED} GROUP BY 1"
            stored = {row[0]: row[1] for row in connection.run(sql, wanted)}
            found = {branch: stored.get(to) if isinstance(to, str) else to for branch, to in parents.items()}
            links = {branch: parent for branch, parent in found.items() if parent not in (None, branch)}
            connection.run_many("UPDATE episode SET parent = ?2 WHERE id = ?1", list(links.items()))
            if connection.row(_ANY_CHILD, self.id):
                instances.inherit(connection)
        return len(parents) - len(links)

    @property
    def batch(self) -> str:
        return deletion.import_batch(self.id)

    def add_matches(self, played: Sequence[Match]) -> None:
        if played:
            pickle.dump([match._replace(batch=self.batch) for match in played], self._matches)

    def publish(self, total: int, formats: str) -> None:
        with self._db.write() as connection:
            self._lease.renew(connection)
            for played in self._spooled_matches():
                matches.store(connection, played)
            keeping.reveal(connection, self.id)
            connection.run("UPDATE run SET total = ?, policy = ? WHERE id = ?", total, formats, self.id)
            add_job(connection, IMPORTED, run=self.id, status="finished")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._matches.close()
        deletion.discard_hidden(self._db, self.id)

    def _spooled_matches(self) -> Iterator[list[Match]]:
        end = self._matches.tell()
        self._matches.seek(0)
        while self._matches.tell() < end:
            yield pickle.load(self._matches)


def any_hidden(db: Database) -> bool:
    return db.row(HIDDEN) is not None


def discard_abandoned(db: Database) -> int:
    """Remove what killed imports left, unless one is under way. Returns the number of episodes."""
    with db.write() as connection:
        if not take_over(connection, IMPORTED, ""):
            return 0
        abandoned = connection.values(HIDDEN)
    return sum(deletion.discard_hidden(db, run_id) for run_id in abandoned)


def already_imported(db: Database, fingerprints: Sequence[bytes]) -> set[bytes]:
    known: set[bytes] = set()
    with db.read() as connection:
        for start in range(0, len(fingerprints), _ASKED_AT_ONCE):
            some = tuple(fingerprints[start : start + _ASKED_AT_ONCE])
            sql = f"SELECT fingerprint FROM imported WHERE fingerprint IN ({', '.join('?' * len(some))})"
            known.update(connection.run(sql, *some).scalars())
    return known
