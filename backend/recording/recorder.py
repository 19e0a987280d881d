"""The training process's end of a recorded run.

Storing a short episode costs about as much as playing it, so a child process does that (`writer.py`).
It also holds the run's lease, and outlives a crash for long enough to store what it was sent.
"""

import os
import threading
import warnings
from collections import deque
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any

from rollbook.backend.system import processes
from rollbook.db.database import Database
from rollbook.db.errors import describe
from rollbook.db.jobs import JobStatus
from rollbook.db.jobs.runs import create_run
from rollbook.db.jsontext import encode
from rollbook.db.records import EnvSpec, PolicySpec
from rollbook.db.statistics.training import RECORDED

DbPath = str | os.PathLike[str] | None
SEND_SECONDS = 0.5
MAX_WAITING_BYTES = 8 * 2**20
"""Past this, training waits for the writer, so that memory stays bounded."""


class Trace:
    """An episode under way. In Blackjack, an observation is the arguments of `cards.Table.show`."""

    __slots__ = ("actions", "observations", "reset", "rewards")

    def __init__(self, first_observation: Any, reset: dict[str, Any] | None = None) -> None:
        self.reset = reset
        self.observations = [first_observation]
        self.actions: list[Any] = []
        self.rewards: list[float | str] = []
        """Where a reward was no number, its `repr`."""

    def add(self, action: Any, reward: float | str, observation: Any) -> None:
        self.actions.append(action)
        self.rewards.append(reward)
        self.observations.append(observation)


class Recording:
    """A fault in storing costs a warning, and never the training."""

    def __init__(self, db: DbPath, env: EnvSpec, policy: PolicySpec) -> None:
        with Database(db) as database:
            self.run = create_run(database, kind=RECORDED, env=env.name, policy=policy.name, plan={}, total=0)
        self._writer = processes.spawn("rollbook.backend.recording.writer", str(database.path), str(self.run))
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = self._lost = 0
        self._fault = ""
        self._sending, self._closed = threading.Lock(), threading.Event()
        self._header: bytes | None = encode({"env": env, "policy": policy})
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def add(
        self, trace: Trace, train_step: int, *, done: bool, truncated: bool, success: bool | None = None
    ) -> None:
        ending = (train_step, done, truncated, success)
        try:
            # Encoded at once: lists that wait set off full garbage collections, which are slow beside torch.
            episode = encode((trace.reset, trace.observations, trace.actions, trace.rewards, *ending))
        except (TypeError, ValueError) as error:
            self._lost += 1
            self._warn(describe(error))
            return
        self._waiting.append(episode)
        self._waiting_bytes += len(episode)
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self._send()

    def close(self, status: JobStatus, unfinished: int) -> None:
        """Returns when every episode is stored. `unfinished` counts those that were still under way."""
        self._closed.set()
        self._send()
        assert self._writer.stdin is not None
        with suppress(OSError), self._writer.stdin as pipe:
            pipe.write(encode({"status": status, "unfinished": unfinished, "lost": self._lost}) + b"\n")
        if self._writer.wait():
            self._warn("its writer failed")

    def _keep_sending(self) -> None:
        while not self._closed.wait(SEND_SECONDS):
            self._send()

    def _send(self) -> None:
        assert self._writer.stdin is not None
        with self._sending:
            batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
            self._waiting_bytes = 0
            if self._writer.stdin.closed or (not batch and not self._header and self._closed.is_set()):
                return
            try:
                if self._header:
                    self._writer.stdin.write(self._header + b"\n")
                    self._header = None
                # An empty batch renews the lease during a long episode.
                self._writer.stdin.write(b"[%b]\n" % b",".join(batch))
                self._writer.stdin.flush()
            except OSError as error:
                self._warn(describe(error))

    def _warn(self, fault: str) -> None:
        if not self._fault:
            self._fault = fault
            warnings.warn(f"Run {self.run} is missing episodes ({fault}). Training goes on.", stacklevel=1)


def at_exit(close: Any) -> "Finalize[Any]":
    """Unlike `atexit`, this also runs in a multiprocessing worker, and never in a fork of its owner."""
    return Finalize(None, close, exitpriority=0)
