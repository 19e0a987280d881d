"""Plays a run's episodes, several at once where they wait on a server or a model."""

import queue
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress

from rollbook.backend.core.environment import (
    Connectable,
    Environment,
    ServerFull,
    Unreachable,
    close_env,
    has_one_game,
)
from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.jobs.job import STOP_GRACE_SECONDS
from rollbook.backend.jobs.waiting import Stopped, Waiter, working_for
from rollbook.backend.runs.game import Game
from rollbook.db.episodes.packing import Length, Packed, pack
from rollbook.db.records import Episode

TICK_SECONDS = 0.1
GATHER_SECONDS = 0.01
"""Waking the reader for each episode would take the interpreter from the players."""
CHECKPOINT_SECONDS = 1.0
PAID_CHECKPOINT_SECONDS = 0.05
"""Shorter than a real model's turn, so that each of its steps is saved."""


class ThreadExecutor:
    """Iterate for the episodes as they end, those of one index together.

    A slow episode also comes as a `running` copy, and then as tails. An empty list comes when nothing has happened for
    a moment, so that the reader can keep its lease and see a request to stop.
    """

    def __init__(self, game: Game, run_id: int, indexes: Iterator[int], waiter: Waiter) -> None:
        self._game, self._run_id, self._indexes = game, run_id, indexes
        self._waiter, self._stop = waiter, waiter.stop
        self._lock = threading.Lock()
        self._handed_back: list[int] = []
        self._threads = 0
        self._under_way: dict[int, Sequence[Episode]] = {}
        # Bounded, so that players wait for a slow disk instead of filling memory.
        self._results: queue.Queue[list[Packed]] = queue.Queue(2 * game.plan.concurrency + 64)
        self._failure: BaseException | None = None
        self._abandoned = False

    def __iter__(self) -> Generator[list[Packed], None, None]:
        return self._play_here() if self._game.instant else self._play_in_threads()

    def _play_here(self) -> Generator[list[Packed], None, None]:
        env, following = self._game.open_env(), None
        try:
            while (index := self._next_index(following)) is not None:
                rollout, left_behind = self._game.start(env, self._run_id, index)
                if left_behind:
                    yield list(map(pack, left_behind))
                ended = list(map(pack, self._game.finish(rollout, index)))
                following = self._game.next_try(index, ended)
                yield ended
        finally:
            close_env(env)

    def _play_in_threads(self) -> Generator[list[Packed], None, None]:
        plan = self._game.plan
        self._threads = 1 if has_one_game(self._game.spec) else min(plan.concurrency, plan.total)
        for _ in range(self._threads):
            threading.Thread(target=self._work, daemon=True).start()
        give_up = None
        try:
            while self._threads or not self._results.empty():
                if self._stop.is_set():
                    give_up = give_up or time.monotonic() + STOP_GRACE_SECONDS
                    if time.monotonic() > give_up and self._results.empty():
                        # Their threads hang in a request, and are left to it.
                        self._abandoned = True
                        for episodes in filter(_has_begun, list(self._under_way.values())):
                            yield list(map(pack, episodes))
                        break
                if self._results.empty() and self._threads:
                    time.sleep(GATHER_SECONDS)
                try:
                    yield self._results.get(timeout=TICK_SECONDS)
                except queue.Empty:
                    yield []
        finally:
            self._abandoned = True
            if self._threads:
                self._stop.set()  # Ends their waiting too.
        if self._failure:
            raise self._failure

    def _next_index(self, following: int | None) -> int | None:
        """The next index to play, which is `following` if there is one. A thread that is given None has ended."""
        with self._lock:
            index = None
            if not (self._stop.is_set() or self._abandoned):
                if following is not None:
                    return following
                index = self._handed_back.pop() if self._handed_back else next(self._indexes, None)
            self._threads -= index is None
            return index

    def _work(self) -> None:
        env = following = None
        try:
            env = self._game.open_env()
            on_a_server = env if isinstance(env, Connectable) else None
            with working_for(self._waiter):
                while (index := self._next_index(following)) is not None:
                    if on_a_server and not self._take_slot(on_a_server, index):
                        return
                    self._game.check_server(env, self._run_id)
                    following = self._play(env, index)
        except BaseException as error:
            if not isinstance(error, Stopped):
                self._failure = self._failure or error
            self._stop.set()
            with self._lock:
                self._threads -= 1
        finally:
            with suppress(queue.Full):
                self._results.put_nowait([])  # So that the reader sees the last thread's end at once.
            if env is not None:
                close_env(env)

    def _take_slot(self, env: Connectable, index: int) -> bool:
        """Connect. At a full server, leave the work to the other threads; the last one waits its turn."""
        with self._waiter.backoff("the environment") as backoff:
            while True:
                try:
                    env.connect()
                    self._game.has_connected = True
                    return True
                except ServerFull as fault:
                    with self._lock:
                        if self._threads > 1:
                            self._threads -= 1
                            self._handed_back.append(index)
                            return False
                    backoff.pause("no free slot", str(fault))
                except Unreachable as fault:
                    if not self._game.has_connected:
                        raise
                    backoff.pause("no session", str(fault))

    def _play(self, env: Environment, index: int) -> int | None:
        rollout, left_behind = self._game.start(env, self._run_id, index, self._waiter)
        if left_behind:
            self._hand_in(list(map(pack, left_behind)))
        saved_at = time.monotonic()
        saved: list[Length | None] = [None] * len(rollout.episodes)

        def on_step(episodes: Sequence[Episode]) -> None:
            nonlocal saved_at
            if self._stop.is_set() or self._abandoned:
                raise Stopped
            paid = any(episode.messages for episode in episodes)
            if time.monotonic() - saved_at > (PAID_CHECKPOINT_SECONDS if paid else CHECKPOINT_SECONDS):
                self._hand_in(list(map(pack, episodes, saved)))
                saved[:] = [Length(len(episode.steps), len(episode.messages)) for episode in episodes]
                saved_at = time.monotonic()

        self._under_way[index] = rollout.episodes
        try:
            ended = list(map(pack, self._game.finish(rollout, index, on_step)))
            self._hand_in(ended)
            return self._game.next_try(index, ended)
        except (Stopped, CannotPlay, Unreachable):
            if _has_begun(rollout.episodes):
                self._hand_in(list(map(pack, rollout.episodes)))
            raise
        finally:
            del self._under_way[index]

    def _hand_in(self, packed: list[Packed]) -> None:
        while not self._abandoned:
            with suppress(queue.Full):
                return self._results.put(packed, timeout=TICK_SECONDS)
        return None


def _has_begun(episodes: Sequence[Episode]) -> bool:
    return any(episode.steps or episode.messages for episode in episodes)
