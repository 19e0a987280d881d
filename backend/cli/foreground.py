"""Follows a job in the foreground, for the commands that start one."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from rollbook.backend.cli.common import progress_bar, say, warn
from rollbook.backend.core.wording import dollars, plural
from rollbook.backend.llm.advice import AFTER_PAIRING
from rollbook.db.errors import RollbookError

if TYPE_CHECKING:
    from rollbook.backend.jobs.job import Job
    from rollbook.db.database import Database
    from rollbook.db.jobs import JobState
    from rollbook.db.jobs.runs import Run

REPEAT_SECONDS = 10


@contextmanager
def following(description: str, total: int) -> Iterator[Callable[["JobState"], None]]:
    """Yields what draws a job's progress bar, and says what it waits for and what it has to tell."""
    said: tuple[str, float | None] = ("", None)
    said_at = 0.0
    warn_once = cache(warn)
    with progress_bar(description, total or None) as show:

        def on_progress(job: "JobState") -> None:
            nonlocal said, said_at
            show(job.done, f" · {dollars(job.cost)}" if job.cost else "")
            for notice in job.notices:
                warn_once(notice)
            waiting = job.waiting, job.retry_at
            is_news = job.waiting != said[0] or time.monotonic() - said_at > REPEAT_SECONDS
            if job.waiting and waiting != said and is_news:
                said, said_at = waiting, time.monotonic()
                warn(job.describe_waiting())

        yield on_progress


@contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C stops in good order, the second at once."""

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def leaving_ctrl_c() -> Iterator[None]:
    """A terminal sends Ctrl-C to our child too, and an interactive one may well go on after it."""
    if not _has_terminal():
        yield
        return
    # A signal that is ignored would stay so in the child, and one that is handled does not.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _has_terminal() -> bool:
    if os.name != "posix":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def run_in_foreground(job: "Job[Any]", description: str, total: int) -> "JobState":
    with stopping_on_signals(job.waiter.stop), following(description, total) as show:
        state = job.run(show)
        show(state)
    if state.cost:
        warn(f"Cost: {dollars(state.cost)}.")
    return state


def play_in_foreground(db: "Database", run_id: int, **options: Any) -> "Run":
    """Takes the options of `play_run`."""
    from rollbook.backend.runs.worker import play_run
    from rollbook.db.jobs.runs import get_run

    stop, warn_once = threading.Event(), cache(warn)
    with stopping_on_signals(stop), following(f"Run {run_id}", get_run(db, run_id).total) as show:

        def on_progress(run: "Run") -> None:
            show(run.job)
            if run.seed_warning:
                warn_once(run.seed_warning)

        ended = play_run(db, run_id, stop=stop, on_progress=on_progress, **options)
        on_progress(ended)
        return ended


def report(db: "Database", run: "Run") -> None:
    from rollbook.backend.analysis.tasks import seen_in_training
    from rollbook.backend.runs.amendments import refused_role, resume_command
    from rollbook.backend.runs.costs import spent

    tally = run.tally
    played = f"{plural(tally.episodes, 'episode')} of {run.env} by {run.policy}"
    served = (run.plan.get("model") or {}).get("served")
    if served and served["seed"] is not None:
        played += f" of training seed {served['seed']}"
    mean = f", mean return {tally.describe()}" if tally.scored else ""
    warn(*seen_in_training(db, f"run:{run.id}"))
    say(f"Run {run.id}: {played}{mean}")
    if run.kind == "play" and run.job.cost:
        warn(spent(db, run))
    if run.mean_caveat and tally.scored:
        warn(run.mean_caveat)
    if run.status == "finished" and run.message:
        warn(run.message)
    if tally.unanswered:
        warn(
            f"The model gave no usable answer in {plural(tally.unanswered, 'episode')}, which is a loss "
            f"wherever tasks are judged. To see where: `rollbook ls run:{run.id} fault:answer,context`."
        )
    if tally.errors > tally.unanswered:
        warn(
            f"To see what is void: `rollbook ls run:{run.id} outcome:void`. "
            f"To play them again: `{resume_command(run, '--retry-errors')}`."
        )
    if run.status != "finished":
        stopped = "The run was stopped. " if run.status == "stopped" else ""
        message, flags = f"{stopped}{run.message}".strip(), []
        if AFTER_PAIRING in message:
            role = refused_role(message, run.plan)
            flag = f"--{role}-api-key-env" if role else "--api-key-env"
            message = message.replace(AFTER_PAIRING, f"Or name the key's variable with {flag}")
            flags = [flag, "VARIABLE"]
        raise RollbookError(f"{message}\nTo go on with it: {resume_command(run, *flags)}")
    if tally.errors == tally.episodes and not (served and tally.unanswered):
        raise RollbookError("Every episode ended in error.")
