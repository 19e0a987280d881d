"""Tries the graders on the tasks themselves, before any model is paid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from rollbook.backend.core.limits import DEFAULT_TOOL_TIMEOUT
from rollbook.backend.core.options import worded
from rollbook.backend.core.wording import plural
from rollbook.backend.scoring.graders.base import GraderError
from rollbook.backend.scoring.graders.expectation import expectation_of
from rollbook.backend.scoring.graders.reading import is_stand_in
from rollbook.backend.scoring.graders.suggestion import suggest_grader
from rollbook.backend.scoring.grading import NamedGrader, is_users_own
from rollbook.backend.tasks.check_worlds import check_deeds, check_setup
from rollbook.backend.tasks.names import is_expectation
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.trials import (
    MOST_WITHOUT_ANSWER,
    SLOW_SAMPLE,
    Check,
    Hung,
    Misses,
    Trial,
    attempt_at,
    how_many,
    passes,
    places,
    spread,
    tasks_to_try,
)
from rollbook.backend.tools.base import Toolset
from rollbook.db.jsontext import as_written
from rollbook.db.library.tasks import Task

SAMPLE = 500
"""The tasks that constant answers are tried on."""
CONSTANTS = 3
SUSPECT_CONSTANT = 0.5
NO_RULE_FITS = "The references are long texts, which no rule can grade, so no answer is scored."


def fitting_grader(tasks: TaskSource, toolset: Toolset | None = None, has_tools: bool = False) -> str | None:
    """The one that the references call for, if any. `has_tools` is for those of an environment server."""
    sample = list(spread(tasks, tasks.task_set.size, SAMPLE))
    has_state = toolset is not None and toolset.has_state
    states = calls = 0
    for task in sample if toolset or has_tools else ():
        try:
            # Without a state to compare it with, a reference that is an object is an answer in JSON.
            is_answer = isinstance(task.reference, dict) and "actions" not in task.reference and not has_state
            expected = expectation_of(task.columns, None if is_answer else task.reference)
        except GraderError:
            calls += 1  # The check says what is wrong with it.
            continue
        states += expected.state is not None
        calls += expected.actions is not None
    if states or calls:
        return "state" if has_state or not calls else "calls"
    return suggest_grader([replace(attempt_at(task, ""), reference=task.reference) for task in sample])


def has_references(tasks: TaskSource) -> bool:
    return any(task.reference is not None for task in spread(tasks, tasks.task_set.size, SLOW_SAMPLE))


def check_tasks(
    tasks: TaskSource,
    count: int,
    graders: Sequence[NamedGrader],
    toolset: Toolset | None = None,
    timeout: float = DEFAULT_TOOL_TIMEOUT,
) -> Check:
    """Of the first `count` tasks."""
    check = Check()
    try:
        opens_them = any(grader.compares_states for grader in graders)
        if toolset and not (toolset.opens_slowly or opens_them):
            check_setup(tasks, count, toolset, timeout, check)
        for grader in [] if check.faults else graders:
            if grader.is_paid:
                check.facts.append(f"{grader.name}: not checked, since it calls a model.")
            elif grader.judges_deeds:
                check_deeds(tasks, count, Trial(grader, toolset, timeout), toolset, check)
            else:
                _check_grader(tasks, count, Trial(grader, toolset, timeout), check)
    except Hung as hung:
        check.warnings.append(str(hung))
    if not graders:
        check.facts.append("There is no grader, so no answer is scored.")
        if toolset is None and count and _expects_deeds(tasks.at(0)):
            way_out = worded("Name their tools with --tools.", "Choose their Tools.")
            check.warnings.append(f"The tasks expect calls or a state. {way_out}")
    return check


def _expects_deeds(task: Task) -> bool:
    return any(map(is_expectation, task.columns))


def _check_grader(tasks: TaskSource, count: int, trial: Trial, check: Check) -> None:
    grader = trial.grader
    failing, lenient, tried, shown_right = Misses(), Misses(), 0, 0
    sampled = set(places(count, trial.most_tasks or SAMPLE))
    sample: list[Task] = []
    answers: Counter[str] = Counter()
    unanswered = _without_answer(tasks, count, grader, check)
    for task in tasks_to_try(tasks, count, trial):
        if task.number in unanswered:
            continue
        tried += 1
        if task.number in sampled:
            sample.append(task)
        if passes(empty := trial.score(task, "")):
            lenient.add(task, empty.explanation)
        if (answer := _right_answer(grader, task)) is not None:
            shown_right += 1
            if not passes(own := trial.score(task, answer)):
                failing.add(task, own.explanation)
            if task.number in sampled:
                # The extract of a reference is the bare answer, such as the 18 of a worked solution.
                answers[own.extracted or answer] += 1
        elif empty.value is None:
            failing.add(task, empty.explanation)
    # Nothing says that the user's own grader takes a reference for an answer.
    found = check.warnings if is_users_own(grader.scorer) else check.faults
    if failing.count:
        found.append(f"{grader.name}: the reference does not pass in {failing}")
    if lenient.count:
        found.append(f"{grader.name}: an empty reply passes in {lenient}")
    if not failing.count and not lenient.count:
        right = "the reference passes and " if shown_right == tried else ""
        check.facts.append(f"{grader.name}: in {how_many(tried, count)}, {right}an empty reply fails.")
    _check_constants(sample, answers, trial, check)


def _without_answer(tasks: TaskSource, count: int, grader: NamedGrader, check: Check) -> set[int]:
    """Returns the numbers of the few tasks whose reference is empty or n/a. They are named, and stop no run."""
    misses, numbers = Misses(), set[int]()
    if is_users_own(grader.scorer):
        return numbers
    for task in islice(tasks, count):
        if is_stand_in(task.reference) and (score := grader.own_score(attempt_at(task, ""))).value is None:
            misses.add(task, score.explanation)
            numbers.add(task.number)
            if len(numbers) > MOST_WITHOUT_ANSWER * count:
                return set()
    if numbers:
        check.warnings.append(
            f"{grader.name}: there is no answer to grade by in {misses} Such attempts will be void."
        )
    return numbers


def _check_constants(sample: list[Task], answers: Counter[str], trial: Trial, check: Check) -> None:
    grader = trial.grader
    if grader.demonstrable and grader.is_slow:
        return  # One task's program is no answer to another.
    wins = {
        answer: sum(passes(trial.score(task, answer)) for task in sample)
        for answer, _ in answers.most_common(CONSTANTS)
    }
    if wins:
        best = max(wins, key=wins.__getitem__)
        share = wins[best] / len(sample)
        is_suspect = share > SUSPECT_CONSTANT and wins[best] > 2
        (check.warnings if is_suspect else check.facts).append(
            f"{grader.name}: the best constant answer, {best[:60]!r}, scores {share:.1%} "
            f"on {plural(len(sample), 'task')}."
        )


def _right_answer(grader: NamedGrader, task: Task) -> str | None:
    if grader.demonstrable:
        return grader.demonstrable.right_answer(attempt_at(task, ""))
    reference = task.reference[0] if isinstance(task.reference, list) and task.reference else task.reference
    if reference is None:
        return None
    return as_written(reference)
