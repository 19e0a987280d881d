"""Spreads a long run of an instant game over this machine's cores."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from multiprocessing.connection import Connection

from rollbook.backend.jobs.waiting import Waiter
from rollbook.backend.runs.game import Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.threads import TICK_SECONDS, ThreadExecutor
from rollbook.db.episodes.packing import Packed
from rollbook.db.errors import RollbookError

LEAST_EPISODES = 20_000
"""Fewer are played sooner than the processes have paid for their start."""
MOST_PROCESSES = 4
"""More than this would only wait for the one writer."""
STEPS_A_CHUNK = 2000
MOST_EPISODES_A_CHUNK = 1000


def processes_for(game: Game) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    in_any_order = not (game.plan.ladder or game.plan.until_wins)
    worth_it = game.instant and in_any_order and game.plan.total >= LEAST_EPISODES and cores > 1
    return min(cores, MOST_PROCESSES) if worth_it else 0


class ProcessExecutor:
    """Iterates as a `ThreadExecutor` does, in the order of the indexes."""

    def __init__(self, game: Game, run_id: int, indexes: Iterator[int], waiter: Waiter) -> None:
        self._game, self._run_id, self._indexes, self._stop = game, run_id, indexes, waiter.stop
        self._chunk_size = 1
        self._chunks: deque[Future[list[list[Packed]]]] = deque()

    def __iter__(self) -> Generator[list[Packed], None, None]:
        count = processes_for(self._game)
        others = set(multiprocessing.active_children())
        try:
            with _pool(count) as pool:
                with _starting_children():
                    for _ in range(count):
                        self._hand_out(pool)
                children = set(multiprocessing.active_children()) - others
                while self._chunks:
                    if not wait([self._chunks[0]], TICK_SECONDS).done:
                        # The pool does not notice a child that dies halfway through its answer.
                        if not all(child.is_alive() for child in children):
                            raise BrokenProcessPool
                        yield []
                        continue
                    played = self._chunks.popleft().result()
                    steps = sum(episodes[0].steps + 1 for episodes in played)
                    self._chunk_size = min(MOST_EPISODES_A_CHUNK, 1 + STEPS_A_CHUNK * len(played) // steps)
                    self._hand_out(pool)
                    yield from played
        except BrokenProcessPool:
            raise RollbookError("A process that played part of the run has died.") from None

    def _hand_out(self, pool: ProcessPoolExecutor) -> None:
        if not self._stop.is_set() and (chunk := list(islice(self._indexes, self._chunk_size))):
            self._chunks.append(
                pool.submit(_play_chunk, self._game.plan.model_dump_json(), self._run_id, chunk)
            )


@contextmanager
def _pool(count: int) -> Iterator[ProcessPoolExecutor]:
    """Its children end when this block does, or this process, also in a step that hangs."""
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    with _starting_children():
        pool = ProcessPoolExecutor(count, context, _prepare_child, (lifeline,))
    try:
        yield pool
    finally:
        held_end.close()
        # While our own end is open, the pool would wait for ever for the rest of a half-sent answer.
        pool._result_queue._writer.close()  # type: ignore[attr-defined]
        pool.shutdown(cancel_futures=True)
        lifeline.close()


@contextmanager
def _starting_children() -> Iterator[None]:
    """Keeps the user's folder, which may hold a `random.py`, from hiding the standard library from them."""
    was_set = "PYTHONSAFEPATH" in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop("PYTHONSAFEPATH", None)


def _prepare_child(lifeline: Connection) -> None:
    def end_with_parent() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent takes Ctrl-C, and stops in good order.
    os.dup2(2, 1)  # What an environment prints is no result.
    if hasattr(os, "nice"):
        os.nice(5)  # Whoever holds the write lock, or waits at a page, comes first.


@lru_cache(1)
def game_of(plan: str) -> Game:
    """Made once in each process that plays chunks."""
    return Game(Plan.model_validate_json(plan))


def _play_chunk(plan: str, run_id: int, chunk: list[int]) -> list[list[Packed]]:
    return list(ThreadExecutor(game_of(plan), run_id, iter(chunk), Waiter()))
