"""The job that plays a stored run, and writes its episodes in batches."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

from rollbook.backend.core.environment import has_one_game, takes_seed
from rollbook.backend.core.wording import plural
from rollbook.backend.jobs.job import Job
from rollbook.backend.jobs.waiting import Stopped, Waiter, Waiting, notify
from rollbook.backend.llm.settings import with_credentials
from rollbook.backend.runs.duel import HistoryFiles
from rollbook.backend.runs.game import NO_REPLAY, Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.process_pool import ProcessExecutor, processes_for
from rollbook.backend.runs.ray_cluster import RayExecutor
from rollbook.backend.runs.remarks import remarks_on
from rollbook.backend.runs.seeds import difference_in_episodes, join_equal_games
from rollbook.backend.runs.threads import ThreadExecutor
from rollbook.backend.runs.tries import Tries
from rollbook.db.database import Database
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.episodes.instances import note_seeds_ignored
from rollbook.db.episodes.packing import Packed
from rollbook.db.episodes.success import missing_field
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import JobLease, JobStatus
from rollbook.db.jobs.leases import Lease
from rollbook.db.jobs.runs import Run, get_run
from rollbook.db.records import OWN_FAULTS, Json

BATCH_EPISODES = 2500
BATCH_BYTES = 8 * 2**20
BATCH_SECONDS = 0.25
# A weak model may answer badly for a long time. A broken server or policy will not get better.
FAULTS_IN_A_ROW = 10
BAD_ANSWERS_IN_A_ROW = 50
Batch = dict[tuple[int | None, str], list[Packed]]
"""By index and seat: the latest whole episode, if any, and the tails after it."""
_turns: dict[str, threading.Lock] = {}


def play_run(db: Database, run_id: int, **options: Any) -> Run:
    """Play what the run still lacks, with the options of `Playing`. The result's status and message say how it went."""
    job = Playing(db, run_id, **options)
    job.run()
    # After the lease, which a long backlog would outlast. Whoever reads ratings also catches up.
    if not job.error and not job.waiter.stop.is_set():
        catch_up(db)
    return get_run(db, run_id)


class Playing(Job[int]):
    """An executor does the run's indexes, since they may go to other processes."""

    kind = "play"

    def __init__(
        self,
        db: Database,
        run_id: int,
        server: str | None = None,
        retry_errors: bool = False,
        ray: str | None = None,
        max_wait: float | None = None,
        sampling: Json | None = None,
        stop: threading.Event | None = None,
        on_progress: Callable[[Run], object] | None = None,
    ) -> None:
        """`sampling` gives again the settings that hold a credential, since the stored plan has none."""
        super().__init__(db)
        if get_run(db, run_id).kind != self.kind:
            raise RollbookError(f"Run {run_id} was imported or recorded, so there is nothing to resume.")
        self._run_id, self._server, self._retry_errors, self._ray = run_id, server, retry_errors, ray
        self._max_wait, self._sampling, self._on_stored = max_wait, sampling or {}, on_progress
        self.waiter = Waiter(stop=stop)
        self._history: HistoryFiles | None = None
        self._kept_outside = 0
        self._seeds_noted = False

    def claim(self) -> JobLease:
        self._run_lease = Lease(self.db, self._run_id)
        self.cost_before = self._run_lease.run.job.cost
        return self._run_lease.of_job

    def work(self) -> None:
        game = Game(plan := self._plan(), self._server, self.db)
        self.waiter.max_wait = plan.max_wait
        if plan.model and plan.model.served:
            self._wait_for_turn(plan.model.name)
        if self._retry_errors:
            self._kept_outside += self._run_lease.reopen_errors()
        for notice in filter(None, [game.tasks.notice, *game.notices]):
            notify(notice)
        game.recall(self.db, self._run_id)
        game.tries = Tries(plan, self._run_lease.ended_indexes(), game.unfinished)
        if plan.history:
            self._history = HistoryFiles(self.db, self._run_id, plan.history)
        local = ProcessExecutor if processes_for(game) else ThreadExecutor
        is_spread = bool(self._ray) and not has_one_game(game.spec)
        executor = partial(RayExecutor, self._ray or "") if is_spread else local
        if has_one_game(game.spec) and (self._ray or plan.concurrency > 1):
            notify("The server has one game for all its clients, so episodes are played one at a time.")
        self._seeds_noted = bool(plan.seeds_ignored)
        self._store_all(executor(game, self._run_id, game.tries.due(), self.waiter), game)
        if game.doubts_seeds and not self._seeds_noted:
            self._note_seeds(difference_in_episodes(self.db, self._run_id))
        if next(Tries(plan, self._run_lease.ended_indexes()).due(), None) is not None:
            raise Stopped
        # A tool's call may have effects, so none is repeated unasked.
        may_repeat = takes_seed(game.spec) and not (self._seeds_noted or game.spec.tools or plan.tasks)
        if game.spec.hidden_chance is None and may_repeat:
            join_equal_games(self.db, self._run_id, game.open_env)
        if plan.profile and plan.profile.success:
            self._check_rule(plan.profile.success)
        if plan.url and (remarks := list(remarks_on(self.db, self._run_id, game.spec))):
            for remark in remarks:
                notify(remark)
            self._run_lease.store([], self.progress())

    def _wait_for_turn(self, model: str) -> None:
        """The seeds of a model play one after another, since each one's server may need all of the memory."""
        turn = _turns.setdefault(model, threading.Lock())
        while not turn.acquire(timeout=BATCH_SECONDS):
            self.waiter.outages[turn] = Waiting(f"Waiting for another run of {model} to end")
            self._store({}, final=False)
            self.waiter.check_stop()
        self.waiter.outages.pop(turn, None)
        assert self.waiter.at_end is not None
        self.waiter.at_end.callback(turn.release)

    def _check_rule(self, rule: str) -> None:
        where = f"run:{self._run_id}"
        with self.db.read() as connection:
            fault = missing_field(connection, rule, where)
        if fault:
            notify(f"{fault} `rollbook success {where} --rule RULE` judges them again.")
            self._run_lease.store([], self.progress())

    def release(self, status: JobStatus) -> None:
        if self._kept_outside:
            self.message += (
                f" Played again from the start, and kept outside the run: {plural(self._kept_outside, 'episode')} "
                f"(meta.left_run:{self._run_id})."
            )
        self._run_lease.release(status, self.message.strip())

    def _plan(self) -> Plan:
        waits = {} if self._max_wait is None else {"max_wait": self._max_wait}
        plan = Plan.model_validate(self._run_lease.run.plan | waits)
        if plan.model:
            plan.model.sampling = with_credentials(plan.model.sampling, self._sampling)
        return plan

    def _note_seeds(self, evidence: str) -> None:
        if evidence and not self._seeds_noted:
            note_seeds_ignored(self.db, self._run_id, evidence)
            self._seeds_noted = True

    def _store_all(self, executor: ThreadExecutor | ProcessExecutor | RayExecutor, game: Game) -> None:
        batch: Batch = {}
        size, stored_at, errors = 0, time.monotonic(), ErrorStreak(game.plan)
        played = iter(executor)
        try:
            for episodes in played:
                # On a cluster, only the episodes tell what their own process has found out.
                seen_elsewhere = bool(episodes) and episodes[0].env_spec.honours_seeds is False
                self._note_seeds(game.seeds_ignored or ("one seed gave two games" if seen_elsewhere else ""))
                if episodes and episodes[0].fault == NO_REPLAY:
                    self._run_lease.store_outside(episodes)
                    self._kept_outside += len(episodes)
                    continue
                for packed in episodes:
                    if packed.is_tail:
                        batch.setdefault(packed.place, []).append(packed)
                    else:
                        batch[packed.place] = [packed]
                    size += len(packed.body) + len(packed.text) + sum(map(len, packed.images.values()))
                if episodes:
                    errors.add(episodes[0])
                if errors.verdict:
                    self.stop()
                if (
                    len(batch) >= BATCH_EPISODES
                    or size > BATCH_BYTES
                    or time.monotonic() - stored_at > BATCH_SECONDS
                ):
                    due, batch, size = batch, {}, 0
                    self._store(due, final=False)
                    stored_at = time.monotonic()
        finally:
            played.close()
            self._store(batch, final=True)
        if errors.verdict:
            raise RollbookError(errors.verdict)

    def _store(self, batch: Batch, *, final: bool) -> None:
        if self._run_lease.store(list(chain.from_iterable(batch.values())), self.progress()):
            self.stop()
        run = get_run(self.db, self._run_id)
        if self._history:
            self._history.update(run.tally.episodes - run.tally.errors, final=final)
        if self._on_stored:
            self._on_stored(run)


class ErrorStreak:
    """Gives a `verdict` once so many episodes in a row have failed that the run should stop."""

    def __init__(self, plan: Plan, faults_at_first: int = FAULTS_IN_A_ROW) -> None:
        """`faults_at_first` holds until an episode has ended well."""
        self.verdict = ""
        self._most_faults = faults_at_first
        self._errors = 0
        self._faults: set[int] = set()
        # A model that Rollbook serves has no wrong setting to find. That an untrained one never answers is its result.
        self._most_errors = math.inf if plan.model and plan.model.served else BAD_ANSWERS_IN_A_ROW
        # One task on which a tool hangs is no sign that the others cannot be played.
        self._alike = plan.attempts if plan.tasks else 1

    def add(self, episode: Packed) -> None:
        # An episode with a bad reward was played to its end, so it is no sign that the next cannot be.
        if episode.status == "error" and episode.fault != "reward":
            self._errors += 1
            if episode.fault not in OWN_FAULTS:
                self._faults.add((episode.place[0] or 0) // self._alike)
            if len(self._faults) >= self._most_faults or self._errors >= self._most_errors:
                self.verdict = (
                    self.verdict or f"{self._errors} episodes in a row ended in error: {episode.error}"
                )
        elif episode.status != "running":
            self._errors, self._faults, self._most_faults = 0, set(), FAULTS_IN_A_ROW
