"""Runs, as pages and commands see them. `leases.py` is the worker's side."""

import time
from dataclasses import dataclass, replace
from pathlib import PurePath

from sqlmodel import Session, col, select

from rollbook.db import jobs
from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.run_errors import commonest_causes, with_causes
from rollbook.db.jsontext import decode
from rollbook.db.recorded.attempts import AGENT
from rollbook.db.records import MAX_INTEGER, Json
from rollbook.db.statistics import tallies
from rollbook.db.statistics.tallies import Tally
from rollbook.db.tables import RunRow

CURVE_EPISODES = 20_000


@dataclass(frozen=True)
class Run:
    id: int
    kind: str
    env: str
    policy: str
    seat: str
    plan: Json
    total: int
    message: str
    """Why it failed and, once it has ended, the commonest error of its episodes."""
    created_at: float
    tally: Tally
    job: jobs.JobState

    @property
    def status(self) -> jobs.JobStatus:
        return self.job.status

    @property
    def name(self) -> str:
        """Its environment, or for an import its file's name."""
        return PurePath(self.env).name or self.env if self.kind == "import" else self.env

    @property
    def seed_warning(self) -> str:
        if not (evidence := self.plan.get("seeds_ignored")):
            return ""
        way_out = " If that field is only a counter or an id, name it in a profile's volatile."
        return (
            f"The server ignores seeds: {evidence}. So each episode counts as a problem of its own, "
            f"and its return is not ranked or rated against another's.{way_out if 'values of' in evidence else ''}"
        )

    @property
    def mean_caveat(self) -> str:
        if not (wins := self.plan.get("until_wins")):
            return ""
        first = "first attempt" if wins == 1 else f"first {wins:,} attempts"
        return f"The mean is of each task's {first}, since later ones were played only after a failure."

    @property
    def active(self) -> bool:
        return self.job.active


def create_run(
    db: Database, *, kind: str, env: str, policy: str, plan: Json, total: int, seat: str = ""
) -> int:
    with db.write() as connection:
        run_id = connection.insert(
            "run",
            kind=kind,
            env=env,
            policy=policy,
            seat=seat,
            plan=plan,
            total=total,
            created_at=time.time(),
        )
        jobs.add_job(connection, kind, run=run_id)
    return run_id


def replace_plan(db: Database, run_id: int, plan: Json) -> None:
    with db.write() as connection:
        if read_run(connection, run_id).active:
            raise RollbookError(f"Run {run_id} is already being played.")
        connection.update("run", {"id": run_id}, plan=plan)


def get_run(db: Database, run_id: int) -> Run:
    with db.read() as connection:
        return read_run(connection, run_id)


def read_run(connection: Connection, run_id: int) -> Run:
    with Session(connection) as session:
        row = session.get(RunRow, run_id) if 0 < run_id <= MAX_INTEGER else None
    if row is None or row.hidden:
        raise RollbookError(f"There is no run {run_id}. `rollbook ls` shows the run of each episode.")
    return _view(connection, row)


def recent_runs(db: Database, limit: int = 20, kind: str | None = None) -> list[Run]:
    wanted = select(RunRow).where(~col(RunRow.hidden))
    if kind:
        wanted = wanted.where(RunRow.kind == kind)
    with db.read() as connection, Session(connection) as session:
        rows = session.exec(wanted.order_by(col(RunRow.id).desc()).limit(limit)).all()
        return [_view(connection, row) for row in rows]


def runs_about(db: Database, about: str) -> list[Run]:
    """Returns the runs whose plans say this of themselves."""
    sql = "SELECT id FROM run WHERE kind = 'play' AND json_extract(plan, '$.about') = ? AND NOT hidden ORDER BY id"
    with db.read() as connection:
        return [read_run(connection, run_id) for run_id in connection.values(sql, about)]


def requeue(db: Database, run_id: int) -> None:
    """Show a run as queued again while a worker for it starts."""
    with db.write() as connection:
        if (run := read_run(connection, run_id)).active:
            raise RollbookError(f"Run {run_id} is already being played.")
        jobs.requeue(connection, run.job.id)


def return_curve(db: Database, run: Run, points: int = 100) -> list[Tally]:
    """Tallies of the run's first episodes, growing to all of them in at most `points` stages.

    Past `CURVE_EPISODES` a running mean hardly moves, so the curve goes straight to the run's tally.
    """
    width = max(1, min(run.tally.episodes, CURVE_EPISODES) // points)
    with db.read() as connection:
        curve = tallies.running_tallies(connection, run.id, run.seat, width, CURVE_EPISODES)
    if curve and run.tally.episodes <= CURVE_EPISODES:
        curve.pop()  # The run's own tally also says how many were cut off or void.
    return [*curve, run.tally] if run.tally.scored else curve


def _view(connection: Connection, row: RunRow) -> Run:
    only_tries = row.kind == AGENT  # Its total is a number of tries.
    tally = tallies.of_run(connection, row.id, row.seat, only_tries=only_tries)
    plan, job = decode(row.plan), jobs.job_of_run(connection, row.id)
    ended_early = job.status == "finished" and plan.get("until_wins")
    job = replace(job, done=tally.episodes, total=tally.episodes if ended_early else row.total)
    message = job.message
    if tally.errors and not job.active:
        causes = commonest_causes(connection, row.id, row.seat, only_tries=only_tries)
        message = with_causes(message, causes, tally.errors)
    stored = row.model_dump(exclude={"hidden", "plan"})
    return Run(**stored, plan=plan, message=message, tally=tally, job=job)
