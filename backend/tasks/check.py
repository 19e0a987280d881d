"""Tries the graders and the tools' setup on the tasks themselves, before any model is paid."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from rollbook.backend.core.limits import DEFAULT_TOOL_TIMEOUT
from rollbook.backend.core.wording import plural
from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.expectation import EXPECTED_STATE, Expectation, expectation_of
from rollbook.backend.scoring.graders.reading import is_stand_in
from rollbook.backend.scoring.graders.suggestion import suggest_grader
from rollbook.backend.scoring.grading import NamedGrader, fields_of, is_users_own, reference_of
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.worlds import TaskWorld, expected_with_state
from rollbook.backend.tools.base import ToolFault, Toolset
from rollbook.db.jsontext import as_written
from rollbook.db.library.tasks import Task
from rollbook.db.records import Json, Message, Score
from rollbook.db.records.calls import Call

SAMPLE = 500
"""The tasks that constant answers are tried on."""
SLOW_SAMPLE = 40
"""The tasks that a slow grader is tried on."""
SLOW_WORLDS = 3
"""The tasks that are tried where each takes a new process."""
CONSTANTS = 3
IDS_SHOWN = 3
SUSPECT_CONSTANT = 0.5
MOST_WITHOUT_ANSWER = 0.1
"""With a larger share of empty references, the column is likely the wrong one."""
NO_RULE_FITS = "The references are long texts, which no rule can grade, so no answer is scored."


@dataclass
class Check:
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What would make some task's score meaningless."""


@dataclass
class _Misses:
    count: int = 0
    ids: list[str] = field(default_factory=list)
    cause: str = ""

    def add(self, task: Task, score: Score) -> None:
        self.count += 1
        self.cause = self.cause or score.explanation[:300]
        if len(self.ids) < IDS_SHOWN:
            self.ids.append(repr(task.id[:60]))

    def __str__(self) -> str:
        more = " and more" if self.count > len(self.ids) else ""
        return f"{plural(self.count, 'task')} ({', '.join(self.ids)}{more}). {self.cause}".strip()


class _Hung(Exception):
    """The user's code ran into its time limit, which the check will not wait for again."""


class _Trial:
    """Grades as a run does: in a world of the attempt's own, wherever the grader can see one."""

    def __init__(self, grader: NamedGrader, toolset: Toolset | None, timeout: float) -> None:
        self.grader, self._timeout = grader, timeout
        self._states: Json = {}
        sees_a_world = grader.scorer == "state" or is_users_own(grader.scorer)
        self.toolset = toolset if sees_a_world else None
        is_slow = grader.is_slow or self.toolset is not None
        self.most_tasks = SLOW_SAMPLE if is_slow else None
        if self.toolset and self.toolset.opens_slowly:
            self.most_tasks = SLOW_WORLDS

    def score(self, task: Task, answer: str, done: Expectation | None = None) -> Score:
        """With `done`, the attempt has made the calls and said the words that are expected."""
        started = time.monotonic()
        try:
            score = self._score(task, answer, done or Expectation())
        except (GraderError, ToolFault) as fault:
            score = Score(value=None, explanation=str(fault))
        if score.value is None and time.monotonic() - started >= self._timeout:
            raise _Hung(f"{self.grader.name}: the check ended at task {task.id!r}. {score.explanation}")
        return score

    def _score(self, task: Task, answer: str, done: Expectation) -> Score:
        actions = done.actions or []
        calls = [Call(at, each["name"], each["arguments"], "", False) for at, each in enumerate(actions)]
        attempt = replace(_attempt(task, " ".join([answer, *done.outputs]).strip()), calls=calls)
        if self.toolset is None:
            return self.grader.own_score(attempt)
        if self.grader.scorer == "state":
            if task.id not in self._states:
                self._states[task.id] = expected_with_state(self.toolset, task).state
            attempt = replace(attempt, task=attempt.task | {EXPECTED_STATE: self._states[task.id]})
        with closing(TaskWorld(self.toolset, task)) as world:
            world.make_calls(actions)
            return self.grader.inside(world.tools).own_score(world.with_state(attempt))


def fitting_grader(tasks: TaskSource, toolset: Toolset | None = None, has_tools: bool = False) -> str | None:
    """The one that the references call for, if any. `has_tools` is for those of an environment server."""
    sample = list(_spread(tasks, tasks.task_set.size, SAMPLE))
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
    return suggest_grader([replace(_attempt(task, ""), reference=task.reference) for task in sample])


def has_references(tasks: TaskSource) -> bool:
    return any(task.reference is not None for task in _spread(tasks, tasks.task_set.size, SLOW_SAMPLE))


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
        opens_them = any(grader.scorer == "state" for grader in graders)
        if toolset and not (toolset.opens_slowly or opens_them):
            _check_setup(tasks, count, toolset, timeout, check)
        for grader in [] if check.faults else graders:
            if grader.is_paid:
                check.facts.append(f"{grader.name}: not checked, since it calls a model.")
            elif grader.judges_deeds:
                _check_deeds(tasks, count, _Trial(grader, toolset, timeout), toolset, check)
            else:
                _check_grader(tasks, count, _Trial(grader, toolset, timeout), check)
    except _Hung as hung:
        check.warnings.append(str(hung))
    if not graders:
        check.facts.append("There is no grader, so no answer is scored.")
    return check


def _check_setup(tasks: TaskSource, count: int, toolset: Toolset, timeout: float, check: Check) -> None:
    failing, sample = _Misses(), list(_spread(tasks, count, SLOW_SAMPLE))
    for task in sample:
        started = time.monotonic()
        try:
            TaskWorld(toolset, task).close()
        except ToolFault as fault:
            if time.monotonic() - started >= timeout:
                raise _Hung(f"The check ended at task {task.id!r}. {fault}") from None
            failing.add(task, Score(value=None, explanation=str(fault)))
    if failing.count == len(sample):
        check.faults.append(f"The tools cannot be set up in {failing}")
    elif failing.count:
        check.warnings.append(f"The tools cannot be set up in {failing} Such attempts will be void.")


def _check_deeds(tasks: TaskSource, count: int, trial: _Trial, toolset: Toolset | None, check: Check) -> None:
    """Doing nothing must fail, at least somewhere, and the expected calls must pass."""
    name, ungraded, failing, idle = trial.grader.name, _Misses(), _Misses(), _Misses()
    tried = shown_right = 0
    for task in _tried(tasks, count, trial):
        tried += 1
        nothing = trial.score(task, "")
        expected = Expectation()
        with suppress(GraderError):  # The score has said so.
            expected = expectation_of(task.columns, task.reference)
        if nothing.value is None:
            ungraded.add(task, nothing)
            continue
        if _passes(nothing):
            idle.add(task, Score(value=1))
        if unknown := _unknown_tools(expected, toolset):
            failing.add(task, Score(value=0, explanation=f"There is no tool '{unknown[0]}'."))
        elif expected.actions is not None:
            shown_right += 1
            if not _passes(right := trial.score(task, "", expected)):
                failing.add(task, right)
    if ungraded.count:
        is_few = ungraded.count <= MOST_WITHOUT_ANSWER * tried
        said = f"{name}: nothing can be graded in {ungraded}"
        if is_few:
            check.warnings.append(f"{said} Such attempts will be void.")
        else:
            check.faults.append(said)
    if failing.count:
        check.faults.append(f"{name}: the expected calls do not pass in {failing}")
    if idle.count:
        # Some tasks ask for what must be refused.
        said = f"{name}: doing nothing passes in {idle} That is {idle.count / tried:.0%} of those tried."
        (check.faults if idle.count == tried > SLOW_WORLDS else check.warnings).append(said)
    if not (ungraded.count or failing.count):
        passed = ["the expected calls pass"] if shown_right == tried else []
        found = " and ".join(passed + ([] if idle.count else ["doing nothing fails"]))
        check.facts += [f"{name}: in {_which(tried, count)}, {found}."] if found else []


def _unknown_tools(expected: Expectation, toolset: Toolset | None) -> list[str]:
    if toolset is None:
        return []
    known = {tool.name for tool in toolset.tools}
    return [action["name"] for action in expected.actions or [] if action["name"] not in known]


def _tried(tasks: TaskSource, count: int, trial: _Trial) -> Iterator[Task]:
    return _spread(tasks, count, trial.most_tasks) if trial.most_tasks else islice(tasks, count)


def _which(tried: int, count: int) -> str:
    return plural(tried, "task") if tried == count else f"{tried:,} of the {count:,} tasks"


def _check_grader(tasks: TaskSource, count: int, trial: _Trial, check: Check) -> None:
    grader = trial.grader
    failing, lenient, tried, shown_right = _Misses(), _Misses(), 0, 0
    sampled = set(_places(count, trial.most_tasks or SAMPLE))
    sample: list[Task] = []
    answers: Counter[str] = Counter()
    unanswered = _without_answer(tasks, count, grader, check)
    for task in _tried(tasks, count, trial):
        if task.number in unanswered:
            continue
        tried += 1
        if task.number in sampled:
            sample.append(task)
        if _passes(empty := trial.score(task, "")):
            lenient.add(task, empty)
        if (answer := _right_answer(grader, task)) is not None:
            shown_right += 1
            if not _passes(own := trial.score(task, answer)):
                failing.add(task, own)
            if task.number in sampled:
                # The extract of a reference is the bare answer, such as the 18 of a worked solution.
                answers[own.extracted or answer] += 1
        elif empty.value is None:
            failing.add(task, empty)
    # Nothing says that the user's own grader takes a reference for an answer.
    found = check.warnings if is_users_own(grader.scorer) else check.faults
    if failing.count:
        found.append(f"{grader.name}: the reference does not pass in {failing}")
    if lenient.count:
        found.append(f"{grader.name}: an empty reply passes in {lenient}")
    if not failing.count and not lenient.count:
        right = "the reference passes and " if shown_right == tried else ""
        check.facts.append(f"{grader.name}: in {_which(tried, count)}, {right}an empty reply fails.")
    _check_constants(sample, answers, trial, check)


def _without_answer(tasks: TaskSource, count: int, grader: NamedGrader, check: Check) -> set[int]:
    """Returns the numbers of the few tasks whose reference is empty or n/a. They are named, and stop no run."""
    misses, numbers = _Misses(), set[int]()
    if is_users_own(grader.scorer):
        return numbers
    for task in islice(tasks, count):
        if is_stand_in(task.reference) and (score := grader.own_score(_attempt(task, ""))).value is None:
            misses.add(task, score)
            numbers.add(task.number)
            if len(numbers) > MOST_WITHOUT_ANSWER * count:
                return set()
    if numbers:
        check.warnings.append(
            f"{grader.name}: there is no answer to grade by in {misses} Such attempts will be void."
        )
    return numbers


def _check_constants(sample: list[Task], answers: Counter[str], trial: _Trial, check: Check) -> None:
    grader = trial.grader
    if grader.demonstrable and grader.is_slow:
        return  # One task's program is no answer to another.
    wins = {
        answer: sum(_passes(trial.score(task, answer)) for task in sample)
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


def _spread(tasks: TaskSource, count: int, most: int) -> Iterator[Task]:
    return map(tasks.at, _places(count, most))


def _places(count: int, most: int) -> list[int]:
    taken = min(count, most)
    return [at * count // taken for at in range(taken)]


def _attempt(task: Task, answer: str) -> Attempt:
    messages = [*task.messages, Message(role="assistant", content=answer)]
    return Attempt(answer, reference_of(task), fields_of(task), messages)


def _right_answer(grader: NamedGrader, task: Task) -> str | None:
    if grader.demonstrable:
        return grader.demonstrable.right_answer(_attempt(task, ""))
    reference = task.reference[0] if isinstance(task.reference, list) and task.reference else task.reference
    if reference is None:
        return None
    return as_written(reference)


def _passes(score: Score) -> bool:
    return score.value is not None and score.value >= 1
