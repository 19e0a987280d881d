"""The job that runs a command for each task and attempt of a stored run, and grades what it prints."""

import secrets
import threading
from collections.abc import Iterator
from dataclasses import asdict

from rollbook.backend.agents import outcomes
from rollbook.backend.agents.answers import answer_in
from rollbook.backend.agents.calls import Failure, WatchedWriter
from rollbook.backend.agents.command import Command, environment
from rollbook.backend.agents.outcomes import Ending
from rollbook.backend.agents.unattended import CannotStart, Exit, run_on
from rollbook.backend.core.environment import closing_env
from rollbook.backend.core.wording import plural
from rollbook.backend.jobs.job import Job
from rollbook.backend.jobs.waiting import Stopped, notify
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.recording.proxy.server import ProxyServer
from rollbook.backend.runs.game import Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.tries import Tries
from rollbook.backend.runs.worker import ErrorStreak
from rollbook.backend.tasks.environment import TaskEnv
from rollbook.db.database import Database
from rollbook.db.episodes.packing import pack
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import JobLease, JobStatus
from rollbook.db.jobs.leases import Lease
from rollbook.db.jobs.runs import get_run
from rollbook.db.library.tasks import Task
from rollbook.db.recorded import Ledger, attempts, endings
from rollbook.db.records import OWN_FAULTS, Episode, Json, PolicySpec, Score
from rollbook.db.records.tries import Try

FAULTS_AT_FIRST = 3
"""A command that fails on its first tasks is most likely not set up right."""


def plan_of(db: Database, run_id: int) -> Plan:
    """Returns the plan of a run of a command, and refuses any other run."""
    run = get_run(db, run_id)
    if run.kind != attempts.AGENT:
        way_out = f" Use `rollbook run --resume {run_id}`." if run.kind == "play" else ""
        raise RollbookError(f"Run {run_id} did not run a command over tasks.{way_out}")
    return Plan.model_validate(run.plan)


class Attempting(Job[int]):
    """Its items are the run's indexes. The command comes from its caller, and never from the database."""

    kind = attempts.AGENT

    def __init__(
        self,
        db: Database,
        run_id: int,
        plan: Plan,
        command: Command,
        server: ProxyServer,
        retry_errors: bool = False,
    ) -> None:
        assert plan.agent is not None
        super().__init__(db, total=plan.total, max_wait=plan.max_wait)
        self.threads = min(plan.concurrency, plan.total)
        self._run_id, self._plan, self._time_limit = run_id, plan, plan.agent.time_limit
        self._command, self._server, self._retry_errors = command, server, retry_errors
        self._errors, self._lock = ErrorStreak(plan, FAULTS_AT_FIRST), threading.Lock()
        self._writer = WatchedWriter(db, run_id, plan.env_name or plan.env)
        self.counts = self._writer.counts
        self._kept_outside = 0

    def claim(self) -> JobLease:
        self._run_lease = Lease(self.db, self._run_id)
        self.cost_before = self._run_lease.run.job.cost
        return self._run_lease.of_job

    def result(self) -> Json:
        return asdict(self.counts) | {"remarks": self.counts.remarks()}

    def items(self) -> Iterator[int]:
        return self._tries.due()

    def work(self) -> None:
        self._void_unfinished()
        if self._retry_errors:
            self._kept_outside += attempts.free_void(self.db, self._run_id)
        self._game = Game(self._plan, db=self.db)
        for notice in self._game.notices:
            notify(notice)
        ended = self._run_lease.ended_indexes()
        self.done, self._tries = len(ended) - ended.count(0), Tries(self._plan, ended)
        try:
            with self._server.serving(self._writer):
                super().work()
        except Stopped:
            if not self._errors.verdict:
                raise
        finally:
            self._void_unfinished()
        if self._errors.verdict:
            raise RollbookError(self._errors.verdict)

    def do(self, item: int) -> None:
        """With `until_wins`, it goes on to the attempts that the outcome calls for."""
        index: int | None = item
        while index is not None:
            self.waiter.check_stop()
            packed = pack(self._attempt(index))
            with self._lock:
                self.done += 1
                self._errors.add(packed)
                index = self._tries.record(index, packed.won)
            if self._errors.verdict:
                self.stop()

    def release(self, status: JobStatus) -> None:
        if self._kept_outside:
            kept = plural(self._kept_outside, "attempt")
            told = f"Kept outside the run, as void: {kept} (meta.left_run:{self._run_id})."
            self.message = f"{self.message} {told}".strip()
        super().release(status)

    def _void_unfinished(self) -> None:
        with self.db.write() as connection:
            self.lease.renew(connection)
            self._kept_outside += attempts.void_unfinished(Ledger(self.db, connection), self._run_id)

    def _attempt(self, index: int) -> Episode:
        """Runs the command once, stores its try in one transaction, and returns the root."""
        # A name that is never used twice, since a killed run has left sessions for the same indexes.
        session = f"run{self._run_id}-{index}-{secrets.token_hex(4)}"
        with closing_env(self._game.open_env()) as env:
            assert isinstance(env, TaskEnv)
            [start] = self._game.unplayed(self._run_id, index)
            start.policy_spec = PolicySpec(name=start.policy)
            Rollout(env, [start]).reset()
            try:
                ended, failure = self._run(env.task, start, session)
            except CannotStart as refusal:
                return self._store(session, start, Ending("no-start", "environment", str(refusal)), {})
            with self.db.read() as connection:
                recorded = attempts.episodes_of(Ledger(self.db, connection), session)
            ending = outcomes.ending_of(ended, failure, bool(recorded))
            answer = answer_in(ended.stdout, outcomes.last_said(recorded)) if ending.has_answer else ""
            start.meta[attempts.COMMAND] = outcomes.output_of(ended, answer)
            if ending.fault not in (None, *OWN_FAULTS):
                return self._store(session, start, ending, {})
            tried = Try(next((each for each in recorded if each.parent is None), start), recorded)
            whole = tried.whole()
            graded = start.model_copy(update={"steps": whole.steps, "messages": whole.messages})
            scores = env.grade(graded, ending.has_answer, tried.delegated())
            return self._store(session, start, ending, outcomes.doubting_other_answers(scores, whole))

    def _run(self, task: Task, start: Episode, session: str) -> tuple[Exit, Failure | None]:
        """Returns how the command ended, and how its last call failed. All of its calls are stored by then."""
        variables = environment(self._server.url_for(session), session, self._server.upstream.host)
        variables |= {"ROLLBOOK_TASK_ID": task.id.replace("\0", ""), "ROLLBOOK_ATTEMPT": str(start.attempt)}
        failures: list[Failure | None] = []
        with self._writer.watching(session, start) as calls:
            ended = run_on(
                self._command,
                task,
                variables,
                self._time_limit,
                self.waiter,
                before_ending=lambda: failures.append(calls.failure),
            )
            calls.wait_until_stored()
        # A call that we cut short says less than one before it, which the endpoint may have refused.
        is_cut_short = calls.failure and calls.failure.is_hang_up
        return ended, (is_cut_short and failures[0]) or calls.failure

    def _store(self, session: str, start: Episode, ending: Ending, scores: dict[str, Score]) -> Episode:
        with self.db.write() as connection:
            self.lease.renew(connection)
            ledger = Ledger(self.db, connection)
            root_id = endings.end_session(ledger, session, ending.ended_by)
            recorded = attempts.episodes_of(ledger, session)
            root = next((each for each in recorded if each.id == root_id), start)
            others = [each for each in recorded if each is not root]
            if root is not start:
                # Only the stitched conversation shows an error that came inside a stream.
                if ending.has_answer and root.fault == "policy":
                    why = root.error or "Its last reply broke off."
                    ending, scores = Ending(ending.ended_by, "policy", why), {}
                outcomes.place_under_task(root, others, start)
            outcomes.conclude(root, ending, scores)
            outcomes.end_line_alike(root, others)
            attempts.settle(ledger, session, root, others)
        return root
