"""The row of a piece of long work, and the lease of the process that does it."""

import math
import time
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.owners import is_gone, new_owner
from rollbook.db.jsontext import decode, encode, scrub
from rollbook.db.records import Json

JobStatus = Literal["queued", "running", "stopping", "stopped", "interrupted", "failed", "finished"]
LEASE_SECONDS = 90.0
"""Longer than a writer may wait for the lock. A dead process on this machine is noticed at once."""
JOBS_KEPT = 100
"""Of each kind. A run's job stays for as long as the run."""
NOTICES = "notices"
"""Their key in a job's result."""


class Progress(NamedTuple):
    done: int = 0
    total: int = 0
    waiting: str = ""
    retry_at: float | None = None
    message: str = ""
    result: Json | None = None
    """None leaves the stored one."""


@dataclass(frozen=True)
class JobState:
    id: int
    kind: str
    subject: str
    status: JobStatus
    done: int
    total: int
    waiting: str
    retry_at: float | None
    message: str
    """Its latest fault, or why it failed."""
    result: Json
    done_at_start: int
    seconds: float
    """From when it was last started or resumed to its last sign of life."""

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running", "stopping")

    @property
    def notices(self) -> list[str]:
        """What it did otherwise than it was asked to, such as a parameter that the endpoint does not take."""
        return list(self.result.get(NOTICES, []))

    @property
    def rate(self) -> float | None:
        done = self.done - self.done_at_start
        return done / self.seconds if done > 0 and self.seconds > 0 else None

    @property
    def seconds_left(self) -> float | None:
        return max(0, self.total - self.done) / self.rate if self.rate else None

    def describe_waiting(self) -> str:
        """Empty when it waits for nothing."""
        if not (self.waiting and self.active):
            return ""
        if self.retry_at is None:
            return f"{self.waiting}."
        seconds = math.ceil(self.retry_at - time.time())
        return f"{self.waiting}, trying again {f'in {seconds} s' if seconds > 0 else 'now'}."


def add_job(
    connection: Connection,
    kind: str,
    subject: str = "",
    total: int = 0,
    *,
    run: int | None = None,
    status: JobStatus = "queued",
) -> int:
    return connection.exec_driver_sql(
        "INSERT INTO job (kind, subject, run, status, total, heartbeat, started_at, stop_requested, done, "
        "done_at_start, waiting, message, result) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, 0, 0, 0, '', '', '{}')",
        (kind, scrub(subject), run, status, total, time.time()),
    ).lastrowid


def get_job(db: Database, job_id: int) -> JobState:
    with db.read() as connection:
        return _read_job(connection, job_id)


def job_of_run(connection: Connection, run_id: int) -> JobState:
    return _read(connection, "run = ?", run_id)[0]


def latest_jobs(db: Database, kind: str) -> list[JobState]:
    """Latest first, and without the jobs of runs."""
    with db.read() as connection:
        return _read(connection, "run IS NULL AND kind = ?", kind)


def any_run_active(db: Database) -> bool:
    with db.read() as connection:
        return any(job.active for job in _read(connection, "run IS NOT NULL AND status = ?", "running"))


def request_stop(db: Database, job_id: int) -> None:
    with db.write() as connection:
        connection.exec_driver_sql("UPDATE job SET stop_requested = 1 WHERE id = ?", (job_id,))


def forget_ended(connection: Connection) -> None:
    """Of the jobs that belong to no run."""
    for job in _read(connection, "run IS NULL"):
        if not job.active:
            connection.exec_driver_sql("DELETE FROM job WHERE id = ?", (job.id,))


def requeue(connection: Connection, job_id: int) -> None:
    connection.exec_driver_sql(
        "UPDATE job SET status = 'queued', waiting = '', message = '', owner = NULL, heartbeat = ?, "
        "stop_requested = 0 WHERE id = ?",
        (time.time(), job_id),
    )


class JobLease:
    """One process's hold on a job. Every write checks it, so two never both do one job."""

    def __init__(self, db: Database, connection: Connection, job_id: int, name: str) -> None:
        """`name` starts a sentence, as "Run 3" does."""
        self._db, self.job_id, self._name, self._owner = db, job_id, name, new_owner()
        job = _read_job(connection, job_id)
        if (
            job.active
            and connection.exec_driver_sql("SELECT owner FROM job WHERE id = ?", (job_id,)).scalar()
        ):
            raise RollbookError(f"{name} is already being played by another process.")
        connection.exec_driver_sql(
            "UPDATE job SET status = 'running', waiting = '', message = '', owner = ?1, heartbeat = ?2, "
            "started_at = ?2, stop_requested = ?3 WHERE id = ?4",
            (self._owner, time.time(), job.status == "stopping", job_id),
        )

    def count_from(self, connection: Connection, done: int) -> None:
        """What was done before does not count towards the rate."""
        connection.exec_driver_sql("UPDATE job SET done_at_start = ? WHERE id = ?", (done, self.job_id))

    def renew(self, connection: Connection, progress: Progress | None = None) -> bool:
        """Returns whether to stop."""
        stop = connection.exec_driver_sql(
            "UPDATE job SET heartbeat = ? WHERE id = ? AND owner = ? RETURNING stop_requested",
            (time.time(), self.job_id, self._owner),
        ).scalar()
        if stop is None:
            raise RollbookError(
                f"{self._name} was deleted, or stood still for so long that another process replaced it."
            )
        if progress:
            self._store(connection, progress)
        return bool(stop)

    def release(self, status: JobStatus, progress: Progress) -> None:
        with self._db.write() as connection:
            self._store(connection, progress._replace(waiting="", retry_at=None))
            connection.exec_driver_sql(
                "UPDATE job SET status = ?, owner = NULL, heartbeat = ?, stop_requested = 0 "
                "WHERE id = ? AND owner = ?",
                (status, time.time(), self.job_id, self._owner),
            )

    def _store(self, connection: Connection, progress: Progress) -> None:
        done, total, waiting, retry_at, message, result = progress
        stored = None if result is None else encode(result).decode()
        connection.exec_driver_sql(
            "UPDATE job SET done = ?, total = ?, waiting = ?, retry_at = ?, message = ?, "
            "result = coalesce(?, result) WHERE id = ? AND owner = ?",
            (done, total, scrub(waiting), retry_at, scrub(message), stored, self.job_id, self._owner),
        )


def new_lease(db: Database, kind: str, subject: str, total: int, *, exclusive: bool) -> JobLease:
    """Of a new job that belongs to no run."""
    with db.write() as connection:
        if exclusive and not take_over(connection, kind, scrub(subject)):
            raise RollbookError(
                f"Another {kind} job is under way in this database. "
                f"Try again when it has ended, or in {LEASE_SECONDS:.0f} s if it was killed."
            )
        connection.exec_driver_sql(
            "DELETE FROM job WHERE owner IS NULL AND id IN "
            "(SELECT id FROM job WHERE run IS NULL AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (kind, JOBS_KEPT - 1),
        )
        return JobLease(db, connection, add_job(connection, kind, subject, total), f"This {kind} job")


def take_over(connection: Connection, kind: str, subject: str) -> bool:
    """End the leases of such jobs that were interrupted. False if one is under way.

    Silence counts too: in a new container or a restored backup, nothing is known of the old process.
    """
    for job in _read(
        connection, "run IS NULL AND owner IS NOT NULL AND kind = ? AND subject = ?", kind, subject
    ):
        if job.active:
            return False
        connection.exec_driver_sql(
            "UPDATE job SET status = 'interrupted', owner = NULL WHERE id = ?", (job.id,)
        )
    return True


def _read_job(connection: Connection, job_id: int) -> JobState:
    for job in _read(connection, "id = ?", job_id):
        return job
    raise RollbookError(f"Job {job_id} was deleted.")


def _read(connection: Connection, where: str, *parameters: object) -> list[JobState]:
    rows = connection.exec_driver_sql(f"SELECT * FROM job WHERE {where} ORDER BY id DESC", parameters)
    return [_state(row) for row in rows]


def _state(row: Any) -> JobState:
    status = row.status
    if status in ("queued", "running"):
        if time.time() - row.heartbeat > LEASE_SECONDS or (row.owner and is_gone(row.owner)):
            status = "interrupted"
        elif row.stop_requested:
            status = "stopping"
    return JobState(
        id=row.id,
        kind=row.kind,
        subject=row.subject,
        status=status,
        done=row.done,
        total=row.total,
        waiting=row.waiting,
        retry_at=row.retry_at,
        message=row.message,
        result=decode(row.result),
        done_at_start=row.done_at_start,
        seconds=row.heartbeat - row.started_at,
    )
