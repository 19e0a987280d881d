"""Does a request once, however often it arrives while it is being done or just after."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")

REPEAT_SECONDS = 3.0
"""For how long after a request was done an equal one counts as a slip of the hand."""


class _Act(Future[Any]):
    ended_at = math.inf


class Once:
    """Remembers the requests that are being done, and those that were done a moment ago."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._acts: dict[Hashable, _Act] = {}
        self._lock = threading.Lock()

    def submit(self, request: Hashable, act: Callable[[], Result]) -> tuple[Future[Result], bool]:
        """Start `act` in a thread, unless the request is a repeat. Gives the outcome, and whether it is one.

        A request that has failed can be tried again at once.
        """
        with self._lock:
            since = self._clock() - REPEAT_SECONDS
            self._acts = {known: each for known, each in self._acts.items() if each.ended_at > since}
            if request in self._acts:
                return self._acts[request], True
            started = self._acts[request] = _Act()
        threading.Thread(target=self._do, args=(started, act), daemon=True).start()
        return started, False

    def _do(self, started: _Act, act: Callable[[], object]) -> None:
        try:
            result = act()
        except BaseException as error:
            started.ended_at = -math.inf
            started.set_exception(error)
        else:
            started.ended_at = self._clock()
            started.set_result(result)
