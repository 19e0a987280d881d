"""What the check before a run is made of: made-up attempts at a sample of the tasks, and what they showed."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from rollbook.backend.core.wording import plural
from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.expectation import Expectation, with_expectation
from rollbook.backend.scoring.grading import NamedGrader, fields_of, is_users_own, reference_of
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.worlds import TaskWorld, expected_with_state
from rollbook.backend.tools.base import ToolFault, Toolset
from rollbook.db.library.tasks import Task
from rollbook.db.records import Message, Score
from rollbook.db.records.calls import Call

SLOW_SAMPLE = 40
"""The tasks that a slow grader is tried on."""
SLOW_WORLDS = 3
"""The tasks that are tried where each takes a new process."""
IDS_SHOWN = 3
MOST_WITHOUT_ANSWER = 0.1
"""With a larger share of empty references, the column is likely the wrong one."""


@dataclass
class Check:
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What would make some task's score meaningless."""


@dataclass
class Misses:
    count: int = 0
    ids: list[str] = field(default_factory=list)
    cause: str = ""

    def add(self, task: Task, cause: str = "") -> None:
        self.count += 1
        self.cause = self.cause or cause[:300]
        if len(self.ids) < IDS_SHOWN:
            self.ids.append(repr(task.id[:60]))

    def __str__(self) -> str:
        more = " and more" if self.count > len(self.ids) else ""
        return f"{plural(self.count, 'task')} ({', '.join(self.ids)}{more}). {self.cause}".strip()


class Hung(Exception):
    """The user's code ran into its time limit, which the check will not wait for again."""


class Trial:
    """Grades as a run does: in a world of the attempt's own, wherever the grader can see one."""

    def __init__(self, grader: NamedGrader, toolset: Toolset | None, timeout: float) -> None:
        self.grader, self._timeout = grader, timeout
        self.expected: dict[str, Expectation] = {}
        self.first_state: Any = None
        """That of the world which was opened last."""
        sees_a_world = grader.compares_states or is_users_own(grader.scorer)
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
            raise Hung(f"{self.grader.name}: the check ended at task {task.id!r}. {score.explanation}")
        return score

    def _score(self, task: Task, answer: str, done: Expectation) -> Score:
        actions = done.actions or []
        calls = [Call(at, each["name"], each["arguments"], "", False) for at, each in enumerate(actions)]
        attempt = replace(attempt_at(task, " ".join([answer, *done.outputs]).strip()), calls=calls)
        if self.toolset is None:
            return self.grader.own_score(attempt)
        if self.grader.compares_states:
            if task.id not in self.expected:
                self.expected[task.id] = expected_with_state(self.toolset, task)
            attempt = replace(attempt, task=with_expectation(attempt.task, self.expected[task.id]))
        with closing(TaskWorld(self.toolset, task)) as world:
            self.first_state = world.first_state
            world.make_calls(actions)
            return self.grader.inside(world.tools).own_score(world.with_state(attempt))


def tasks_to_try(tasks: TaskSource, count: int, trial: Trial) -> Iterator[Task]:
    return spread(tasks, count, trial.most_tasks) if trial.most_tasks else islice(tasks, count)


def how_many(tried: int, count: int) -> str:
    return plural(tried, "task") if tried == count else f"{tried:,} of the {count:,} tasks"


def spread(tasks: TaskSource, count: int, most: int) -> Iterator[Task]:
    return map(tasks.at, places(count, most))


def places(count: int, most: int) -> list[int]:
    taken = min(count, most)
    return [at * count // taken for at in range(taken)]


def attempt_at(task: Task, answer: str) -> Attempt:
    messages = [*task.messages, Message(role="assistant", content=answer)]
    return Attempt(answer, reference_of(task), fields_of(task), messages)


def passes(score: Score) -> bool:
    return score.value is not None and score.value >= 1
