"""Work that takes long: playing, importing, judging, verifying and improving."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import ClassVar, Generic, Self, TypeVar

from rollbook.backend.core.limits import DEFAULT_MAX_WAIT
from rollbook.backend.jobs.waiting import Stopped, Waiter, working_for
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jobs import COST, NOTICES, JobLease, JobState, JobStatus, Progress, get_job, new_lease
from rollbook.db.records import Json

Item = TypeVar("Item")
OnProgress = Callable[[JobState], object]

REPORT_SECONDS = 0.25
STOP_GRACE_SECONDS = 3.0
"""After Stop, how long the replies that are on their way are waited for."""


class Job(Generic[Item]):
    """A subclass gives `items` and `do`, and counts in `done`. Making one stores nothing and asks nothing.

    While it runs, its row shows any process how far it is and what it waits for, and takes a request to stop.
    """

    kind: ClassVar[str]
    exclusive = False
    """Whether it is refused while another of its kind and subject is under way."""
    threads = 0
    """How many items are done at once. With 0 they are done by the caller's thread, which Stop cannot leave."""
    cost_before = 0.0
    """The dollars that it had cost when it was resumed."""
    lease: JobLease

    def __init__(
        self, db: Database, subject: str = "", total: int = 0, max_wait: float = DEFAULT_MAX_WAIT
    ) -> None:
        self.db, self.subject, self.total, self.done = db, subject, total, 0
        self.waiter = Waiter(max_wait)
        self.message = ""
        """Its latest fault, or something else that the user should know."""
        self.error: Exception | None = None
        """Why it failed."""
        self._on_progress: OnProgress | None = None
        self._reported_at = 0.0

    def items(self) -> Iterable[Item]:
        raise NotImplementedError

    def do(self, item: Item) -> None:
        """An exception fails the job."""
        raise NotImplementedError

    def result(self) -> Json:
        """What it has come to so far, for pages."""
        return {}

    def stop(self) -> None:
        self.waiter.stop.set()

    def run(self, on_progress: OnProgress | None = None) -> JobState:
        """Do it now. A `RollbookError` is not raised, but kept in `error` and in the state."""
        self._on_progress = on_progress
        self.lease = self.claim()
        self._work_and_release()
        return self.state()

    def start(self) -> Self:
        """Do it in the background. It is exclusive, so that a second click starts no second job."""
        self.exclusive = True
        self.lease = self.claim()
        threading.Thread(target=self._work_and_release, daemon=True).start()
        return self

    def state(self) -> JobState:
        return get_job(self.db, self.lease.job_id)

    def progress(self) -> Progress:
        result = self.result()
        if self.waiter.notices:
            result = result | {NOTICES: list(self.waiter.notices)}
        if cost := self.cost_before + self.waiter.spent:
            result = result | {COST: cost}
        return Progress(self.done, self.total, *self.waiter.waiting, self.message, result)

    def report(self) -> None:
        """Store the progress and look for a request to stop, unless that was done a moment ago."""
        if time.monotonic() - self._reported_at < REPORT_SECONDS:
            return
        with self.db.write(bulk=True) as connection:
            if self.lease.renew(connection, self.progress()):
                self.stop()
        self._reported_at = time.monotonic()
        if self._on_progress:
            self._on_progress(self.state())

    def claim(self) -> JobLease:
        return new_lease(self.db, self.kind, self.subject, self.total, exclusive=self.exclusive)

    def work(self) -> None:
        """Raises `Stopped` if items are left."""
        if self.threads:
            self._work_in_threads()
            return
        for item in self.items():
            self.waiter.check_stop()
            self.do(item)
            self.report()

    def release(self, status: JobStatus) -> None:
        self.lease.release(status, self.progress())

    def _work_and_release(self) -> None:
        status: JobStatus = "stopped"
        try:
            with suppress(Stopped), self.waiter.under_way():
                self.work()
                status = "finished"
        except Exception as error:
            status, self.error, self.message = "failed", error, describe(error)
            if not isinstance(error, RollbookError):
                raise
        finally:
            self.release(status)

    def _work_in_threads(self) -> None:
        items, lock = iter(self.items()), threading.Lock()
        failures: list[BaseException] = []

        def do_items() -> None:
            try:
                with working_for(self.waiter):
                    while True:
                        with lock:
                            if (item := next(items, None)) is None:
                                return
                        self.waiter.check_stop()
                        self.do(item)
            except BaseException as failure:
                failures.append(failure)
                self.stop()

        busy = [threading.Thread(target=do_items, daemon=True) for _ in range(self.threads)]
        give_up = math.inf
        try:
            for thread in busy:
                thread.start()
            while busy and time.monotonic() < give_up:
                busy[0].join(REPORT_SECONDS)
                self.report()
                busy = [thread for thread in busy if thread.is_alive()]
                if self.waiter.stop.is_set():
                    give_up = min(give_up, time.monotonic() + STOP_GRACE_SECONDS)
        finally:
            # A thread that is left in a hanging request sends no other.
            self.stop()
        for failure in failures:
            if not isinstance(failure, Stopped):
                raise failure
        if failures or busy:
            raise Stopped
