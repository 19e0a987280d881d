"""A recording: the proxy on its port, as a run that any process can watch and stop."""

import math
import time
from contextlib import suppress
from dataclasses import asdict

from rollbook.backend.jobs.job import Job
from rollbook.backend.recording.proxy.server import ProxyServer
from rollbook.backend.recording.proxy.settings import RecordingSettings
from rollbook.backend.recording.proxy.writer import Writer
from rollbook.db.database import Database
from rollbook.db.errors import StorageError
from rollbook.db.jobs import JobLease, job_of_run
from rollbook.db.jobs.runs import create_run
from rollbook.db.recorded import PROXY, attempts, endings
from rollbook.db.records import Json

REPORT_SECONDS = 0.5


class Recording(Job[None]):
    """Making one takes the port and adds the run. Connections wait until it runs."""

    kind = PROXY

    def __init__(self, db: Database, settings: RecordingSettings, program: str = "") -> None:
        """`program` is the name of the command that it is made for, whose calls are one try."""
        super().__init__(db)
        self._settings, self._server = settings, ProxyServer(settings)
        self.url = self._server.url
        attempts.void_abandoned(db)
        endings.end_abandoned(db)
        plan = settings.model_dump() | {"url": self.url} | ({"program": program} if program else {})
        host = self._server.upstream.host
        self.run_id = create_run(db, kind=PROXY, env=settings.name, policy=host, plan=plan, total=0)
        self._writer = Writer(db, self.run_id, settings.name, one_try_a_session=bool(program))
        self.counts = self._writer.counts
        self._ended_by = "shutdown"

    def claim(self) -> JobLease:
        with self.db.write() as connection:
            return JobLease(self.db, connection, job_of_run(connection, self.run_id).id, f"Run {self.run_id}")

    def result(self) -> Json:
        return asdict(self.counts) | {"remarks": self.counts.remarks()}

    def work(self) -> None:
        try:
            with self._server.serving(self._writer):
                self._while_serving()
        finally:
            while endings.end_quiet(self.db, self.run_id, math.inf, self._ended_by):
                pass

    def _while_serving(self) -> None:
        while not self.waiter.stop.wait(REPORT_SECONDS) and self._server.is_serving:
            # The agent's calls must go on whatever becomes of the database. Each that is lost is counted.
            with suppress(StorageError):
                self.report()
                self._end_quiet()

    def _end_quiet(self) -> None:
        before = self._writer.settled_until - self._settings.quiet
        deadline = time.monotonic() + REPORT_SECONDS
        while time.monotonic() < deadline and endings.end_quiet(self.db, self.run_id, before, "quiet"):
            time.sleep(0.01)
