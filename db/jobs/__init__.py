"""The row of a piece of long work, and the lease of the process that does it."""

import math
import time
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.owners import is_gone, new_owner
from rollbook.db.jsontext import decode, scrub
from rollbook.db.records import Json

JobStatus = Literal["queued", "running", "stopping", "stopped", "interrupted", "failed", "finished"]
LEASE_SECONDS = 90.0
"""Longer than a writer may wait for the lock. A dead process on this machine is noticed at once."""
JOBS_KEPT = 100
"""Of each kind. A run's job stays for as long as the run."""
NOTICES, COST = "notices", "cost"
"""Their keys in a job's result."""
_AFRESH = {"waiting": "", "message": "", "stop_requested": False}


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
    def cost(self) -> float:
        """In dollars, for the models whose prices are known."""
        return float(self.result.get(COST, 0))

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
    now = time.time()
    place = {"kind": kind, "subject": subject, "run": run, "status": status, "total": total}
    return connection.insert(
        "job", **place, **_AFRESH, heartbeat=now, started_at=now, done=0, done_at_start=0, result={}
    )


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
    db.change("UPDATE job SET stop_requested = 1 WHERE id = ?", job_id)


def forget_ended(connection: Connection) -> None:
    """Of the jobs that belong to no run."""
    for job in _read(connection, "run IS NULL"):
        if not job.active:
            connection.run("DELETE FROM job WHERE id = ?", job.id)


def requeue(connection: Connection, job_id: int) -> None:
    connection.update("job", {"id": job_id}, **_AFRESH, status="queued", owner=None, heartbeat=time.time())


class JobLease:
    """One process's hold on a job. Every write checks it, so two never both do one job."""

    def __init__(self, db: Database, connection: Connection, job_id: int, name: str) -> None:
        """`name` starts a sentence, as "Run 3" does."""
        self._db, self.job_id, self._name, owner = db, job_id, name, new_owner()
        self._held = {"id": job_id, "owner": owner}
        job = _read_job(connection, job_id)
        if job.active and connection.value("SELECT owner FROM job WHERE id = ?", job_id):
            raise RollbookError(f"{name} is already being played by another process.")
        now, afresh = time.time(), _AFRESH | {"stop_requested": job.status == "stopping"}
        connection.update(
            "job", {"id": job_id}, **afresh, status="running", owner=owner, heartbeat=now, started_at=now
        )

    def count_from(self, connection: Connection, done: int) -> None:
        """What was done before does not count towards the rate."""
        connection.run("UPDATE job SET done_at_start = ? WHERE id = ?", done, self.job_id)

    def renew(self, connection: Connection, progress: Progress | None = None) -> bool:
        """Returns whether to stop."""
        sql = "UPDATE job SET heartbeat = ? WHERE id = ? AND owner = ? RETURNING stop_requested"
        stop = connection.value(sql, time.time(), *self._held.values())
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
            connection.update(
                "job", self._held, status=status, owner=None, heartbeat=time.time(), stop_requested=False
            )

    def _store(self, connection: Connection, progress: Progress) -> None:
        columns = progress._asdict()
        if progress.result is None:
            del columns["result"]
        connection.update("job", self._held, **columns)


def new_lease(db: Database, kind: str, subject: str, total: int, *, exclusive: bool) -> JobLease:
    """Of a new job that belongs to no run."""
    with db.write() as connection:
        if exclusive and not take_over(connection, kind, scrub(subject)):
            raise RollbookError(
                f"Another {kind} job is under way in this database. "
                f"Try again when it has ended, or in {LEASE_SECONDS:.0f} s if it was killed."
            )
        connection.run(
            "DELETE FROM job WHERE owner IS NULL AND id IN "
            "(SELECT id FROM job WHERE run IS NULL AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            kind,
            JOBS_KEPT - 1,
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
        connection.run("UPDATE job SET status = 'interrupted', owner = NULL WHERE id = ?", job.id)
    return True


def _read_job(connection: Connection, job_id: int) -> JobState:
    for job in _read(connection, "id = ?", job_id):
        return job
    raise RollbookError(f"Job {job_id} was deleted.")


def _read(connection: Connection, where: str, *parameters: object) -> list[JobState]:
    rows = connection.run(f"SELECT * FROM job WHERE {where} ORDER BY id DESC", *parameters)
    return [_state(row) for row in rows]


def _state(row: Any) -> JobState:
    status = row.status
    if status in ("queued", "running"):
        if time.time() - row.heartbeat > LEASE_SECONDS or (row.owner and is_gone(row.owner)):
            status = "interrupted"
        elif row.stop_requested:
            status = "stopping"
    stored = {field.name: row._mapping.get(field.name) for field in fields(JobState)}
    return JobState(
        **stored | {"status": status, "result": decode(row.result), "seconds": row.heartbeat - row.started_at}
    )
