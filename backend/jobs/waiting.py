"""Waits out an outage of a model or a server, and says what is being waited for."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self

from rollbook.backend.core.limits import DEFAULT_MAX_WAIT
from rollbook.backend.core.policy import CannotPlay

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 20.0
SLOW_SECONDS = 10
"""A request is reported once it has had no answer for this long."""
WAIT_OUTSIDE_A_JOB = 8.0
"""Somebody is looking at a page or a prompt, and has no Stop."""


class Stopped(BaseException):
    """Leaves the work where it is, after a request to stop. A game's episodes stay `running`."""


class GaveUp(CannotPlay):
    """An outage has lasted for longer than the job may wait."""


class Waiting(NamedTuple):
    cause: str = ""
    retry_at: float | None = None


class Waiter:
    """One for each job, shared by its threads."""

    def __init__(self, max_wait: float = DEFAULT_MAX_WAIT, stop: threading.Event | None = None) -> None:
        self.max_wait = max_wait
        self.way_out = "Go on once it answers again, or allow a longer wait."
        self.stop = stop or threading.Event()
        self.outages: dict[object, Waiting] = {}
        self.notices: dict[str, None] = {}
        """What the user should be told once, in order."""
        self._requests: dict[object, tuple[str, float]] = {}
        self.spent = 0.0
        """The dollars that the job's models have cost, where their prices are known."""
        self._spending = threading.Lock()
        self.at_end: ExitStack | None = None
        """While its job is under way: takes what is to be closed when that ends, such as a model's server."""

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """Around the whole of its job."""
        with ExitStack() as self.at_end, working_for(self):
            try:
                yield
            finally:
                self.at_end = None

    def spend(self, dollars: float) -> None:
        with self._spending:
            self.spent += dollars

    @property
    def waiting(self) -> Waiting:
        """The oldest outage, or else the oldest request if that is slow."""
        if outages := list(self.outages.values()):
            return outages[0]
        for whom, since in list(self._requests.values()):
            if seconds := int(time.monotonic() - since) // SLOW_SECONDS * SLOW_SECONDS:
                return Waiting(f"Waiting for {whom}: no answer for {seconds} s")
        return Waiting()

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def sleep(self, seconds: float) -> None:
        self.stop.wait(seconds)
        self.check_stop()

    def request(self, whom: str) -> "_Request":
        """Around one try of a call."""
        return _Request(self._requests, whom)

    def backoff(self, whom: str) -> "Backoff":
        """Around all the tries of one call."""
        return Backoff(self, whom)


# Classes, since each step of a game enters both, and a generator costs several times as much.
class _Request:
    def __init__(self, under_way: dict[object, tuple[str, float]], whom: str) -> None:
        self._under_way, self._whom = under_way, whom

    def __enter__(self) -> None:
        self._under_way[self] = self._whom, time.monotonic()

    def __exit__(self, *_: object) -> None:
        del self._under_way[self]


class Backoff:
    """The pauses between the tries of one call. The time that it may wait counts from its first failure."""

    def __init__(self, waiter: Waiter, whom: str) -> None:
        self._waiter, self._whom = waiter, whom
        self._deadline: float | None = None
        self._pause = FIRST_PAUSE_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._waiter.outages.pop(self, None)

    def pause(self, cause: str, detail: str = "", retry_after: float | None = None) -> None:
        """Returns when it is time for the next try. Raises `Stopped` or `GaveUp` if there is to be none."""
        waiter = self._waiter
        waiter.check_stop()
        if self._deadline is None:
            self._deadline = time.monotonic() + waiter.max_wait
        left = self._deadline - time.monotonic()
        said = f"{cause}: {detail}" if detail else cause
        way_out = waiter.way_out
        if left <= 0:
            raise GaveUp(f"Gave up on {self._whom} after {waiter.max_wait:g} s ({said}). {way_out}")
        if retry_after and retry_after > left:
            raise GaveUp(
                f"Gave up on {self._whom}, which asks for a pause of {retry_after:.0f} s ({said}). {way_out}"
            )
        seconds = max(retry_after or 0, min(left, self._pause * random.uniform(0.75, 1.25)))
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        waiter.outages[self] = Waiting(f"Waiting for {self._whom}: {cause}", time.time() + seconds)
        waiter.sleep(seconds)


# Not an argument, since a model's client is called from inside a policy, which knows nothing of jobs.
_current: ContextVar[Waiter | None] = ContextVar("waiter", default=None)


def current_waiter() -> Waiter:
    """That of the job which this thread works for."""
    return _current.get() or outside_a_job()


def outside_a_job() -> Waiter:
    waiter = Waiter(WAIT_OUTSIDE_A_JOB)
    waiter.way_out = "Try again later."  # No setting makes this wait longer.
    return waiter


def notify(text: str) -> None:
    """Tell the user, through the row of the job that this thread works for, or else through the log."""
    if waiter := _current.get():
        waiter.notices[text] = None
    else:
        logging.getLogger("rollbook").warning(text)


@contextmanager
def working_for(waiter: Waiter) -> Iterator[None]:
    token = _current.set(waiter)
    try:
        yield
    finally:
        _current.reset(token)
