"""Records every rollout of TRL's GRPO trainer, by standing around its reward functions.

No callback is given the rollouts, and TRL's own log keeps only the latest batch of each logging step.
"""

import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from rollbook.backend.recording.recorder import DbPath, at_exit
from rollbook.backend.recording.trl_rollouts import Batch
from rollbook.db.database import Database, locate
from rollbook.db.episodes.instances import follow_stated_ids
from rollbook.db.episodes.packing import pack
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jobs import Progress
from rollbook.db.jobs.leases import Lease
from rollbook.db.jobs.runs import create_run
from rollbook.db.records.identity import place_in_source
from rollbook.db.statistics.training import RECORDED

HEARTBEAT_SECONDS = 20


def record_rewards(reward_funcs: Any, *, db: DbPath = None, name: str = "grpo") -> list[Any]:
    """The reward functions to give `GRPOTrainer`, which now also store each rollout under the environment `name`.

    A reward model is passed on as it is. A fault in storing costs a warning, and never the training.
    """
    given = list(reward_funcs) if isinstance(reward_funcs, list | tuple) else [reward_funcs]
    names = {place: _name_of(function) for place, function in enumerate(given) if _is_function(function)}
    if not names:
        raise RollbookError(
            "record_rewards needs a reward function. It cannot see what a reward model is asked."
        )
    for place, own in names.items():
        if own in [other for at, other in names.items() if at < place]:
            names[place] = f"{own}_{place}"
    recorder = _Recorder(db, name, names)
    return [
        _wrapped(function, place, recorder) if place in names else function
        for place, function in enumerate(given)
    ]


def _is_function(given: object) -> bool:
    return callable(given) and not hasattr(given, "state_dict")


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _wrapped(function: Callable[..., Any], place: int, recorder: "_Recorder") -> Callable[..., Any]:
    def rewards(**arguments: Any) -> list[Any]:
        return recorder.add(place, arguments, function(**arguments))

    async def async_rewards(**arguments: Any) -> list[Any]:
        return recorder.add(place, arguments, await function(**arguments))

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    wrapper = async_rewards if is_async else rewards
    wrapper.__name__ = _name_of(function)  # TRL logs each reward under it.
    return wrapper


class _Run:
    def __init__(self, db: Database, env: str, policy: str) -> None:
        self.id = create_run(db, kind=RECORDED, env=env, policy=policy, plan={}, total=0)
        self.lease, self.rollouts = Lease(db, self.id), 0


class _Recorder:
    def __init__(self, db: DbPath, env: str, names: dict[int, str]) -> None:
        self._path, self._env, self._names = locate(db), env, names
        Database(self._path).close()  # A wrong path should fail now, and not an hour into training.
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._db: Database | None = None
        self._runs: dict[bool, _Run] = {}
        """For training, and for evaluation."""
        self._batch: Batch | None = None
        self._lost, self._fault = 0, ""

    def add(self, place: int, arguments: dict[str, Any], rewards: Sequence[Any]) -> list[Any]:
        rewards = list(rewards)
        with self._lock:
            # Every function of a step is given the same list.
            if self._batch is None or self._batch.completions is not arguments["completions"]:
                self._batch = Batch(arguments, self._names)
            self._batch.rewards[place] = rewards
            if len(self._batch.rewards) == len(self._names):
                batch, self._batch = self._batch, None
                self._store_or_warn(batch)
        return rewards

    def _store_or_warn(self, batch: Batch) -> None:
        try:
            self._store(batch)
        except Exception as error:
            self._lost += len(batch.completions)
            if not self._fault:
                warnings.warn(
                    f"Rollbook is missing rollouts ({describe(error)}). Training goes on.", stacklevel=1
                )
            self._fault = describe(error)

    def _store(self, batch: Batch) -> None:
        if self._db is None:
            self._db = Database(self._path)
            at_exit(self._close)
            threading.Thread(target=self._keep_leases, daemon=True).start()
        env = f"{self._env}-eval" if batch.is_evaluation else self._env
        if batch.is_evaluation not in self._runs:
            self._runs[batch.is_evaluation] = _Run(self._db, env, batch.policy)
        run, episodes = self._runs[batch.is_evaluation], batch.episodes(env)
        for index, episode in enumerate(episodes, run.rollouts):
            episode.run, episode.run_index = run.id, index
            place_in_source(episode, f"run {run.id}")
        run.lease.store([pack(episode) for episode in episodes], Progress(message=self._message))
        run.rollouts += len(episodes)
        follow_stated_ids(self._db, run.id, run.rollouts - len(episodes))

    @property
    def _message(self) -> str:
        return f"Rollouts that could not be stored: {self._lost:,}. {self._fault}" if self._lost else ""

    def _keep_leases(self) -> None:
        while not self._closed.wait(HEARTBEAT_SECONDS):
            with self._lock, suppress(RollbookError):
                for run in self._runs.values():
                    run.lease.store([])

    def _close(self) -> None:
        self._closed.set()
        has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
        with self._lock, suppress(RollbookError):
            for run in self._runs.values():
                run.lease.release("interrupted" if has_crashed else "finished", self._message)
