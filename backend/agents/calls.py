"""Follows each attempt's calls, to tell a fault of the endpoint from the agent's own failure."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from rollbook.backend.recording.proxy.exchange import Exchange
from rollbook.backend.recording.proxy.writer import Writer
from rollbook.db.database import Database
from rollbook.db.recorded import attempts
from rollbook.db.records import Episode
from rollbook.db.records.facts import is_overflow

STORE_SECONDS = 60


class Failure(NamedTuple):
    """Why a call got no whole reply."""

    why: str
    is_overflow: bool = False
    is_hang_up: bool = False
    """Whether the client gave up on it."""


class Calls:
    """Those of one session."""

    def __init__(self, start: Episode) -> None:
        self.unplaced: Episode | None = start
        """It holds the attempt's task until its first reply is stored."""
        self.failure: Failure | None = None
        """That of the latest call to begin, of those that have ended."""
        self._latest = 0.0
        self._unstored = 0
        self._changed = threading.Condition()

    def begin(self) -> None:
        with self._changed:
            self._unstored += 1

    def end(self, exchange: Exchange, failure: str) -> None:
        if exchange.started_at >= self._latest:
            self._latest, self.failure = exchange.started_at, _failure_of(exchange, failure)

    def count_stored(self) -> None:
        with self._changed:
            self._unstored -= 1
            self._changed.notify_all()

    def wait_until_stored(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._unstored <= 0, STORE_SECONDS)


class WatchedWriter(Writer):
    """Stores each session's calls as one try, and tells whoever watches that session."""

    def __init__(self, db: Database, run_id: int, env: str) -> None:
        super().__init__(db, run_id, env, one_try_a_session=True)
        self._watched: dict[str, Calls] = {}

    @contextmanager
    def watching(self, session: str, start: Episode) -> Iterator[Calls]:
        calls = self._watched[session] = Calls(start)
        try:
            yield calls
        finally:
            del self._watched[session]

    def begin(self, exchange: Exchange) -> None:
        if calls := self._watched.get(exchange.route.session):
            calls.begin()
        super().begin(exchange)

    def finish(self, exchange: Exchange, failure: str = "") -> Future[None]:
        calls = self._watched.get(exchange.route.session)
        if calls is None:
            return super().finish(exchange, failure)
        calls.end(exchange, failure)
        stored = super().finish(exchange, failure)
        stored.add_done_callback(lambda _: calls.count_stored())
        return stored

    def _store(self, exchange: Exchange) -> bool:
        has_reply = super()._store(exchange)
        calls = self._watched.get(exchange.route.session)
        if has_reply and calls and calls.unplaced:
            attempts.name_task(self.db, exchange.route.session, calls.unplaced)
            calls.unplaced = None
        return has_reply


def _failure_of(exchange: Exchange, failure: str) -> Failure | None:
    if exchange.status > 200:
        # The reply's own words are not kept, since providers repeat part of a key in them.
        said = b"".join(exchange.chunks[:4]).decode(errors="replace")
        return Failure(f"The model's API answered HTTP {exchange.status}", is_overflow(said))
    if exchange.is_whole:
        return None
    return Failure(failure or "The reply broke off", is_hang_up="hung up" in failure)
