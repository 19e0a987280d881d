"""Spreads a run over a Ray cluster. Its workers play, and this process stays the one writer."""

import os
import secrets
import socket
import tempfile
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rollbook.backend.jobs.waiting import Waiter, Waiting
from rollbook.backend.llm.endpoint import budget_spent
from rollbook.backend.runs.game import NO_REPLAY, Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.process_pool import game_of
from rollbook.backend.runs.threads import TICK_SECONDS, ThreadExecutor
from rollbook.backend.runs.tries import Tries
from rollbook.backend.system.extras import require
from rollbook.backend.tasks.sources import HeldTasks
from rollbook.db.episodes.packing import Packed
from rollbook.db.errors import RollbookError, describe
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode

LOCAL = "local"
CHUNK_SECONDS = 1.0
MOST_EPISODES_A_CHUNK = 10_000
BATCH_SECONDS = 0.25
BATCHES_AHEAD = 4
"""A worker waits once the writer is this many of its batches behind."""
DEATHS_A_CHUNK = 3

Batch = tuple[list[list[Packed]], tuple[int, float], Waiting, list[str]]
"""Episodes by index, the tokens and dollars that they took, what their worker waits for, and its notices."""


def load_ray(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == LOCAL:
        # Read on import. Despite its name, it keeps a cluster on loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # Otherwise Ray keeps a token in the home folder, which `_start_local` replaces.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    return require("ray", "ray")


def check_spreadable(plan: Plan) -> None:
    if plan.ladder:
        raise RollbookError("Rising difficulty needs one duel at a time, so it cannot be spread with --ray.")
    if any((name or "").startswith("specialist:") for name in (plan.policy, plan.opponent)):
        raise RollbookError("A specialist needs the database, which Ray's workers lack. Leave --ray out.")
    for settings in plan.all_model_settings():
        for model in (settings, *settings.others):
            if model.served:
                raise RollbookError(
                    f"{model.name} is served on this machine, where Ray's workers cannot reach it. Leave --ray out."
                )


@dataclass
class _Chunk:
    unended: set[int]
    size: int
    started: float = field(default_factory=time.monotonic)


@dataclass
class _Order:
    """A chunk, with all that its worker would otherwise need the database for."""

    indexes: list[int]
    unfinished: dict[int | None, list[Episode]]
    tasks: list[Task]
    tries: dict[int, bytes]


class RayExecutor:
    """Iterates as a `ThreadExecutor` does. Each CPU of the cluster plays one chunk of the indexes at a time."""

    def __init__(self, address: str, game: Game, run_id: int, indexes: Iterator[int], waiter: Waiter) -> None:
        check_spreadable(game.plan)
        self._address, self._game, self._run_id, self._indexes = address, game, run_id, indexes
        self._waiter, self._stop = waiter, waiter.stop
        self._chunk_size = game.plan.concurrency
        self._chunks: dict[Any, _Chunk] = {}
        self._handed_back: deque[list[int]] = deque()
        self._deaths: Counter[int] = Counter()
        self._tokens = 0
        # OpenEnv 0.1, which serves no schema, has one environment for all of its clients.
        self._one_environment = bool(game.plan.url) and not game.spec.action_schema

    def __iter__(self) -> Generator[list[Packed], None, None]:
        with _connected(self._address) as ray:
            # Ray's own retry would play the chunk's stored episodes again too.
            task = ray.remote(max_retries=0, _generator_backpressure_num_objects=BATCHES_AHEAD)(_play_chunk)
            try:
                while not self._stop.is_set():
                    cpus = int(ray.cluster_resources().get("CPU", 0))
                    self._note_waiting(
                        self, Waiting("" if cpus else "Waiting for the Ray cluster to get a CPU")
                    )
                    self._hand_out(task, 1 if self._one_environment else max(1, cpus))
                    if not self._chunks:
                        return
                    for stream in ray.wait(list(self._chunks), timeout=TICK_SECONDS)[0]:
                        yield from self._read(ray, stream)
                    yield []
            finally:
                for stream in self._chunks:
                    ray.cancel(stream, force=True)

    def _note_waiting(self, who: object, waiting: Waiting) -> None:
        if waiting.cause:
            self._waiter.outages[who] = waiting
        else:
            self._waiter.outages.pop(who, None)

    def _hand_out(self, task: Any, cpus: int) -> None:
        while len(self._chunks) < cpus:
            chunk = (
                self._handed_back.popleft()
                if self._handed_back
                else list(islice(self._indexes, self._chunk_size))
            )
            if not chunk:
                return
            stream = task.remote(self._game.plan.model_dump_json(), self._run_id, self._order(chunk))
            self._chunks[stream] = _Chunk(set(chunk), len(chunk))

    def _order(self, chunk: list[int]) -> _Order:
        game, attempts = self._game, self._game.plan.attempts
        starts = {index // attempts for index in chunk}
        return _Order(
            chunk,
            {index: begun for index, begun in game.unfinished.items() if (index or 0) // attempts in starts},
            list(filter(None, map(game.tasks.stored_task, sorted(starts)))),
            {index: game.tries.known(index) for index in chunk} if game.plan.until_wins else {},
        )

    def _read(self, ray: Any, stream: Any) -> Iterator[list[Packed]]:
        chunk = self._chunks.pop(stream)
        self._note_waiting(stream, Waiting())
        try:
            played, taken, waiting, notices = ray.get(next(stream))
        except StopIteration:
            # Chunks grow until handing them out costs little.
            fitting = int(chunk.size * CHUNK_SECONDS / (time.monotonic() - chunk.started))
            self._chunk_size = max(
                self._game.plan.concurrency, min(fitting, 4 * chunk.size, MOST_EPISODES_A_CHUNK)
            )
        except ray.exceptions.RayTaskError as error:
            raise RollbookError(f"On a Ray worker: {describe(error.cause)}") from None
        except ray.exceptions.RayError as error:
            self._hand_back(sorted(chunk.unended), error)
        else:
            # To the end, so that every worker has its turn.
            self._chunks[stream] = chunk
            self._note_waiting(stream, waiting)
            self._waiter.notices.update(dict.fromkeys(notices))
            for episodes in played:
                first, index = episodes[0], episodes[0].place[0] or 0
                if first.status != "running" and first.fault != NO_REPLAY:
                    chunk.unended.discard(index)
                    if (following := self._game.next_try(index, episodes)) is not None:
                        chunk.unended.add(following)
            yield from played
            self._spend(*taken)

    def _hand_back(self, unended: list[int], cause: Exception) -> None:
        if unended:
            self._deaths[unended[0]] += 1
            if self._deaths[unended[0]] >= DEATHS_A_CHUNK:
                raise RollbookError(
                    f"{DEATHS_A_CHUNK} Ray workers died on the chunk from index {unended[0]} ({str(cause)[:300]})."
                )
            self._handed_back.append(unended)

    def _spend(self, tokens: int, cost: float) -> None:
        self._tokens += tokens
        self._waiter.spend(cost)
        plan = self._game.plan
        for model in plan.all_model_settings():
            if spent := budget_spent(model, self._tokens if model is plan.model else 0, self._waiter.spent):
                raise RollbookError(spent)


def _play_chunk(plan: str, run_id: int, order: _Order) -> Iterator[Batch]:
    game = game_of(plan)
    game.unfinished = order.unfinished
    if isinstance(game.tasks.source, HeldTasks):
        game.tasks.source.hold(order.tasks)
    if order.tries:
        game.tries = Tries(game.plan)
        for index, known in order.tries.items():
            game.tries.learn(index, known)
    played: list[list[Packed]] = []
    counted, sent_at = (game.tokens_used, 0.0), time.monotonic()
    waiter, told = Waiter(game.plan.max_wait), Waiting()

    def taken() -> tuple[int, float]:
        nonlocal counted
        before, counted = counted, (game.tokens_used, waiter.spent)
        return counted[0] - before[0], counted[1] - before[1]

    try:
        for episodes in ThreadExecutor(game, run_id, iter(order.indexes), waiter):
            played += [episodes] if episodes else []
            if time.monotonic() - sent_at > BATCH_SECONDS and (played or waiter.waiting != told):
                yield played, taken(), (told := waiter.waiting), list(waiter.notices)
                played, sent_at = [], time.monotonic()
    except RollbookError:
        yield played, (0, taken()[1]), Waiting(), list(waiter.notices)
        raise
    yield played, taken(), Waiting(), list(waiter.notices)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Leaving ends a local cluster, and only disconnects from any other."""
    ray = load_ray(address)
    with tempfile.TemporaryDirectory() as home:
        try:
            if address == LOCAL:
                _start_local(ray, Path(home))
            else:
                _knock(address)
                ray.init(address, logging_level="ERROR")
        except (OSError, ValueError, RuntimeError) as error:
            raise RollbookError(
                f"Cannot use the Ray cluster at {address} ({error}). Give its head's HOST:PORT, or `local`."
            ) from error
        try:
            yield ray
        finally:
            ray.shutdown()


def _knock(address: str) -> None:
    """Ray would go on trying a dead address for many minutes."""
    if (parts := urlsplit(address if "://" in address else f"//{address}")).port:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()


def _start_local(ray: Any, home: Path) -> None:
    # Even with its statistics off, Ray asks the cloud providers' metadata addresses where it runs,
    # unless it finds this file in its home folder.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real_home, os.environ["HOME"] = str(Path.home()), str(home)
    try:
        ray.init(
            LOCAL,
            include_dashboard=False,
            logging_level="ERROR",
            runtime_env={"env_vars": {"HOME": real_home}},
        )
    finally:
        os.environ["HOME"] = real_home
