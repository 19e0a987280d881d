"""A recording: the proxy on its port, as a run that any process can watch and stop."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from dataclasses import asdict

import uvicorn

from rollbook.backend.jobs.job import Job
from rollbook.backend.recording.proxy.app import Proxy
from rollbook.backend.recording.proxy.routes import Upstream
from rollbook.backend.recording.proxy.settings import RecordingSettings
from rollbook.backend.recording.proxy.writer import Writer
from rollbook.backend.system.origin import OriginGuard
from rollbook.backend.system.outbound import check_allowed
from rollbook.backend.system.ports import listen, url_of
from rollbook.backend.system.token import token_for_serving
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.jobs import JobLease, job_of_run
from rollbook.db.jobs.runs import create_run
from rollbook.db.recorded import PROXY, endings
from rollbook.db.records import Json

REPORT_SECONDS = 0.5
SHUTDOWN_SECONDS = 3
"""For how long the calls that are under way may go on."""
KEEP_ALIVE_SECONDS = 75
"""Longer than clients keep an idle connection, so that none is closed just as it is used."""


class Recording(Job[None]):
    """Making one takes the port and adds the run. Connections wait until it runs."""

    kind = PROXY

    def __init__(self, db: Database, settings: RecordingSettings) -> None:
        super().__init__(db)
        self._settings, upstream = settings, Upstream(settings.upstream)
        check_allowed(upstream.url)
        token = token_for_serving(settings.host)
        self._listener = listen(settings.host, settings.port)
        self.url = url_of(self._listener)
        if upstream.url.replace("//localhost:", "//127.0.0.1:").startswith(f"{self.url}/"):
            self._listener.close()
            raise RollbookError("The upstream is the recorder itself. Give the provider's own URL.")
        endings.end_abandoned(db)
        plan = settings.model_dump() | {"url": self.url}
        self.run_id = create_run(db, kind=PROXY, env=settings.name, policy=upstream.host, plan=plan, total=0)
        self._writer = Writer(db, self.run_id, settings.name)
        self.counts = self._writer.counts
        self._proxy = Proxy(upstream, self._writer, token)
        config = uvicorn.Config(
            OriginGuard(self._proxy, loopback_only=not token),
            # Its logs would hold URLs, and a URL may hold a key.
            log_level="critical",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        self._server = uvicorn.Server(config)

    def claim(self) -> JobLease:
        with self.db.write() as connection:
            return JobLease(self.db, connection, job_of_run(connection, self.run_id).id, f"Run {self.run_id}")

    def result(self) -> Json:
        return asdict(self.counts) | {"remarks": self.counts.remarks()}

    def work(self) -> None:
        serving = threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True)
        serving.start()
        try:
            while not self.waiter.stop.wait(REPORT_SECONDS) and serving.is_alive():
                self._look_after()
        finally:
            self._server.should_exit = True
            serving.join()
            self._writer.close()
            while endings.end_quiet(self.db, self.run_id, math.inf, "shutdown"):
                pass

    async def _serve(self) -> None:
        await self._server.serve([self._listener])
        await self._proxy.relay.close()

    def _look_after(self) -> None:
        # The agent's calls must go on whatever becomes of the database. Each that is lost is counted.
        with suppress(StorageError):
            self.report()
            before = self._writer.settled_until - self._settings.quiet
            deadline = time.monotonic() + REPORT_SECONDS
            while time.monotonic() < deadline and endings.end_quiet(self.db, self.run_id, before, "quiet"):
                time.sleep(0.01)
