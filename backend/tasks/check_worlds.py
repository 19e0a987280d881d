"""The part of the check before a run that tries the tools' setup, and the graders of what was done."""

import time
from contextlib import suppress
from itertools import islice
from typing import Any

from rollbook.backend.scoring.graders.base import GraderError
from rollbook.backend.scoring.graders.expectation import Expectation, expectation_of
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.trials import (
    MOST_WITHOUT_ANSWER,
    SLOW_SAMPLE,
    SLOW_WORLDS,
    Check,
    Hung,
    Misses,
    Trial,
    how_many,
    passes,
    spread,
    tasks_to_try,
)
from rollbook.backend.tasks.worlds import TaskWorld, misfit
from rollbook.backend.tools.base import ToolFault, Toolset


def check_setup(tasks: TaskSource, count: int, toolset: Toolset, timeout: float, check: Check) -> None:
    failing, sample = Misses(), list(spread(tasks, count, SLOW_SAMPLE))
    for task in sample:
        started = time.monotonic()
        try:
            TaskWorld(toolset, task).close()
        except ToolFault as fault:
            if time.monotonic() - started >= timeout:
                raise Hung(f"The check ended at task {task.id!r}. {fault}") from None
            failing.add(task, str(fault))
    if failing.count == len(sample):
        check.faults.append(f"The tools cannot be set up in {failing}")
    elif failing.count:
        check.warnings.append(f"The tools cannot be set up in {failing} Such attempts will be void.")


def check_deeds(tasks: TaskSource, count: int, trial: Trial, toolset: Toolset | None, check: Check) -> None:
    """Doing nothing must fail, at least somewhere, and the expected calls must pass."""
    name, ungraded, failing, idle = trial.grader.name, Misses(), Misses(), Misses()
    strange, in_vain, tried, shown_right = Misses(), Misses(), 0, 0
    misfits = _misfits(tasks, count, toolset, is_whole=trial.toolset is not None) if toolset else Misses()
    if misfits.count:
        check.faults.append(f"{name}: no agent could make the expected calls in {misfits}")
        return
    for task in tasks_to_try(tasks, count, trial):
        tried += 1
        nothing = trial.score(task, "")
        expected = Expectation()
        with suppress(GraderError):  # The score has said so.
            expected = expectation_of(task.columns, task.reference)
        if nothing.value is None:
            ungraded.add(task, nothing.explanation)
            continue
        if expected.actions is None and (part := _unknown_part(expected.state, trial)):
            strange.add(task, f"It has no '{part}' at the start.")
        if passes(nothing):
            idle.add(task)
        if refused := trial.expected.get(task.id, expected).assertions[len(expected.assertions) :]:
            in_vain.add(task, refused[0])
        if expected.actions is not None:
            shown_right += 1
            if not passes(right := trial.score(task, "", expected)):
                failing.add(task, right.explanation)
    if ungraded.count:
        is_few = ungraded.count <= MOST_WITHOUT_ANSWER * tried
        of_sample = f"of a sample of {tried:,}, " if tried < count else ""
        said = f"{name}: {of_sample}nothing can be graded in {ungraded}"
        if is_few:
            check.warnings.append(f"{said} Such attempts will be void.")
        else:
            check.faults.append(said)
    if in_vain.count:
        check.warnings.append(f"{name}: check the expected calls in {in_vain}")
    if strange.count:
        check.warnings.append(f"{name}: the tools' state may be named otherwise than in {strange}")
    if failing.count:
        check.faults.append(f"{name}: the expected calls do not pass in {failing}")
    if idle.count:
        # Some tasks ask for what must be refused.
        said = f"{name}: doing nothing passes in {idle} That is {idle.count / tried:.0%} of those tried."
        (check.faults if idle.count == tried > SLOW_WORLDS else check.warnings).append(said)
    if not (ungraded.count or failing.count):
        which = how_many(tried, count)
        if tried != count:
            which = f"a sample of {which}"
        passed = ["the expected calls pass"] if shown_right == tried else []
        found = " and ".join(passed + ([] if idle.count else ["doing nothing fails"]))
        check.facts += [f"{name}: in {which}, {found}."] if found else []


def _unknown_part(expected: Any, trial: Trial) -> str:
    """Returns a key that seems mistyped. A folder's state, which takes a new process, is meant to gain files."""
    is_folder = trial.toolset is None or trial.toolset.opens_slowly
    if is_folder or not (
        isinstance(expected, dict) and isinstance(trial.first_state, dict) and trial.first_state
    ):
        return ""
    return next((key for key in expected if key not in trial.first_state), "")


def _misfits(tasks: TaskSource, count: int, toolset: Toolset, is_whole: bool) -> Misses:
    """This needs no world, so every task is tried."""
    misfits = Misses()
    for task in islice(tasks, count):
        with suppress(GraderError):  # The grader will say so.
            actions = expectation_of(task.columns, task.reference).actions or []
            if whys := list(filter(None, (misfit(action, toolset.tools, is_whole) for action in actions))):
                misfits.add(task, whys[0])
    return misfits
