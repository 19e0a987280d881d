"""Stores the proxy's exchanges, one at a time and off its event loop. A fault here never reaches the agent."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from rollbook.backend.recording.proxy.background import Background, Poll
from rollbook.backend.recording.proxy.conversations import ConversationChange
from rollbook.backend.recording.proxy.exchange import Exchange
from rollbook.backend.recording.proxy.memory import RecordedCalls, with_stored_history
from rollbook.backend.recording.proxy.stitcher import Stitching
from rollbook.backend.stitching.links import find_link
from rollbook.db.database import Database
from rollbook.db.errors import describe
from rollbook.db.recorded import Ledger
from rollbook.db.recorded.endings import note_failed_try
from rollbook.db.records.cut_prompts import WAY_OUT, has_cut_prompt

MAX_WAITING_BYTES = 256 * 2**20
FAILURES_REMEMBERED = 10_000
READ_EARLY_BYTES = 2**14


@dataclass
class Counts:
    calls: int = 0
    """Those that are stored."""
    cut_off: int = 0
    """Of those, the ones whose reply broke off."""
    cut_prompts: int = 0
    """And the ones whose prompt the server did not read whole."""
    failed: int = 0
    """Those that got an error, or no reply."""
    lost: int = 0
    """Those that got a reply, and could not be stored."""
    passed: int = 0
    """Requests to other routes."""
    pending: int = 0
    """Calls that the provider took for the background, and whose reply has not passed since."""
    websockets: int = 0
    """WebSockets, which are refused."""
    last_failure: str = ""
    last_loss: str = ""

    def remarks(self) -> list[str]:
        lines = {
            f"Calls that were answered but not recorded: {self.lost:,}. The last: {self.last_loss}": self.lost,
            f"Calls that got no reply: {self.failed:,}. The last: {self.last_failure}": self.failed,
            f"Replies that broke off, and are not trained on: {self.cut_off:,}": self.cut_off,
            f"Replies to a prompt that the server cut short, which are not trained on: {self.cut_prompts:,}. "
            f"{WAY_OUT}": self.cut_prompts,
            "Background calls that are not recorded, since their replies were not fetched through the recorder "
            f"in time: {self.pending:,}": self.pending,
            f"WebSockets that were refused, since only HTTP is recorded: {self.websockets:,}": self.websockets,
        }
        return [f"{line.rstrip('.')}." for line, count in lines.items() if count]


class Writer:
    def __init__(self, db: Database, run_id: int, env: str, *, one_try_a_session: bool = False) -> None:
        self.db, self.run_id, self._env = db, run_id, env
        self._one_try_a_session = one_try_a_session
        self.counts = Counts()
        self.background = Background()
        self._thread = ThreadPoolExecutor(1)
        self._under_way: dict[int, Exchange] = {}
        self._waiting: dict[int, int] = {}
        """The size of each exchange that is complete, and not yet stored."""
        self._failures: dict[str, int] = {}
        """For each request, its failed tries that no retry has followed yet."""

    @property
    def settled_until(self) -> float:
        """No call that began before this time is still under way."""
        return min((each.started_at for each in list(self._under_way.values())), default=time.time())

    def begin(self, exchange: Exchange) -> None:
        self._under_way[id(exchange)] = exchange
        if len(exchange.body) > READ_EARLY_BYTES and not isinstance(exchange, Poll):
            self._thread.submit(lambda: exchange.prompt)  # While the model works.

    def finish(self, exchange: Exchange, failure: str = "") -> Future[None]:
        """`failure` says why no reply came, where its status does not."""
        if sum(list(self._waiting.values())) > MAX_WAITING_BYTES:
            del self._under_way[id(exchange)]
            return self._thread.submit(self._count_loss, "the database took too long")
        self._waiting[id(exchange)] = len(exchange.body) + exchange.size
        return self._thread.submit(self._store_or_count, exchange, failure)

    def close(self) -> None:
        self._thread.shutdown()

    def _store_or_count(self, exchange: Exchange, failure: str) -> None:
        try:
            if isinstance(exchange, ConversationChange):
                exchange.note(self.db)
                return
            if isinstance(exchange, Poll):
                # Of two fetches that both find the response complete, only the first is stored.
                if not (exchange.has_last_word and self.background.forget(exchange.response_id)):
                    return
                self.counts.pending -= 1
            if exchange.is_pending:
                self.background.keep(exchange)
                self.counts.pending += 1
            elif exchange.status != 200 or not self._store(exchange):
                self._count_failure(exchange, failure)
        except Exception as error:
            self._count_loss(exchange.without_secrets(describe(error))[:300])
        finally:
            del self._under_way[id(exchange)], self._waiting[id(exchange)]

    def _store(self, exchange: Exchange) -> bool:
        """Whether there was a reply."""
        if not (replies := exchange.replies()):
            return False
        # A retry that follows a failure has nothing to replace, and must not replace another conversation's call.
        may_be_retry = exchange.is_marked_as_retry and not self._failures.get(exchange.request_key)
        with self.db.write() as connection:
            ledger = Ledger(self.db, connection)
            follows = with_stored_history(ledger, exchange.prompt)
            for number, reply in enumerate(replies):
                stitching = Stitching(
                    ledger, self.run_id, self._env, exchange, reply, is_one_try=self._one_try_a_session
                )
                stitching.store(follows, may_be_retry=may_be_retry, is_other_choice=number > 0)
        self._follow_failure(exchange)
        self.counts.calls += 1
        self.counts.cut_off += any(reply.fault for reply in replies)
        self.counts.cut_prompts += has_cut_prompt(replies[0].message)
        return True

    def _count_failure(self, exchange: Exchange, failure: str) -> None:
        # Never the reply's own words, in which providers repeat part of a key.
        refusal = f"The model's API answered HTTP {exchange.status}" if exchange.status > 200 else ""
        self.counts.failed += 1
        self.counts.last_failure = (
            refusal or failure or "The reply broke off before the model had said anything"
        )
        self._follow_failure(exchange)
        self._failures[exchange.request_key] = self._failures.pop(exchange.request_key, 0) + 1
        if len(self._failures) > FAILURES_REMEMBERED:
            del self._failures[next(iter(self._failures))]
        # It has been counted, and may be no request that can be read.
        with suppress(Exception), self.db.write() as connection:
            ledger = Ledger(self.db, connection)
            link = with_stored_history(ledger, exchange.prompt)
            link = link or find_link(RecordedCalls(ledger), exchange.prompt.history)
            if link and link.call.is_last:
                ledger.note_refusal(link.call, f"Its last call failed. {self.counts.last_failure}.")
            elif not link and (session := exchange.prompt.session):
                note_failed_try(ledger, session, f"Its first call failed. {self.counts.last_failure}.")

    def _follow_failure(self, exchange: Exchange) -> None:
        if exchange.is_marked_as_retry and self._failures.get(exchange.request_key):
            self._failures[exchange.request_key] -= 1

    def _count_loss(self, why: str) -> None:
        self.counts.lost += 1
        self.counts.last_loss = why
