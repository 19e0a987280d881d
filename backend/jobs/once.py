"""Does a request once, however often it arrives while it is being done or just after."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

Result = TypeVar("Result")

REPEAT_SECONDS = 3.0
"""For how long after a request was done an equal one counts as a slip of the hand."""


@dataclass
class _Act:
    outcome: Future[Any] = field(default_factory=Future)
    ended_at: float | None = None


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
            self._acts = {known: each for known, each in self._acts.items() if self._is_recent(each)}
            if request in self._acts:
                return self._acts[request].outcome, True
            started = self._acts[request] = _Act()
        threading.Thread(target=self._do, args=(request, started, act), daemon=True).start()
        return started.outcome, False

    def _is_recent(self, act: _Act) -> bool:
        return act.ended_at is None or self._clock() - act.ended_at < REPEAT_SECONDS

    def _do(self, request: Hashable, started: _Act, act: Callable[[], object]) -> None:
        try:
            result = act()
        except BaseException as error:
            with self._lock:
                del self._acts[request]
            started.outcome.set_exception(error)
        else:
            started.ended_at = self._clock()
            started.outcome.set_result(result)
