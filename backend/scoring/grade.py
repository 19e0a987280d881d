"""Adds named scores to stored episodes. No player is called, and no return or success changes."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rollbook.backend.core.fields import field_at
from rollbook.backend.core.limits import DEFAULT_MAX_WAIT
from rollbook.backend.jobs.job import Job
from rollbook.backend.scoring.graders.base import Attempt
from rollbook.backend.scoring.grading import Grading, answer_of, conversation_of, fields_of, make_graders
from rollbook.db.database import Database
from rollbook.db.episodes import scores
from rollbook.db.episodes.queries import load_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.library import tasks
from rollbook.db.records import Episode, Json, Message, Score

BATCH = 200
MODEL_CONCURRENCY = 4
FAILURES_AT_START = 20
REFERENCE_KEYS = ("reference", "answer", "target", "ground_truth", "expected", "expected_answer")
"""Where other tools' files keep a reference, which an import leaves in the metadata."""


@dataclass
class Grades:
    """What one grader made of the episodes."""

    scored: int = 0
    passed: int = 0
    total: float = 0
    replaced: int = 0
    """How many had another score under this name."""
    kept: int = 0
    """How many the same model had already graded by the same rubric. They are among the scored."""
    failed: int = 0
    first_failure: str = ""


@dataclass
class GradeReport:
    by_name: dict[str, Grades]
    skipped: Counter[str] = field(default_factory=Counter)


class GradingJob(Job[Episode]):
    kind = "grade"

    def __init__(
        self,
        db: Database,
        grading: Grading,
        where: str = "",
        *,
        reference: str | None = None,
        concurrency: int | None = None,
        max_wait: float = DEFAULT_MAX_WAIT,
    ) -> None:
        """`reference` is the key of the metadata that holds it, for episodes that have none of their own."""
        self._graders, self._reference_key = make_graders(grading), reference
        # Fixed now, because new scores change what a filter such as `score.number:none` matches.
        self._ids = scores.matching_ids(db, where)
        if not self._ids:
            raise RollbookError("No episode matches the filter. `rollbook ls` lists the stored ones.")
        super().__init__(db, where, len(self._ids), max_wait)
        self._is_paid = any(grader.is_paid for grader in self._graders)
        self.threads = concurrency or (MODEL_CONCURRENCY if self._is_paid else 0)
        self.found = GradeReport({grader.name: Grades() for grader in self._graders})
        self._unstored: list[tuple[int, str, Score]] = []
        self._lock = threading.Lock()

    def items(self) -> Iterator[Episode]:
        for start in range(0, len(self._ids), BATCH):
            with self.db.read() as connection:
                yield from load_episodes(self.db, connection, self._ids[start : start + BATCH])

    def work(self) -> None:
        try:
            super().work()
        finally:
            with self._lock:
                self._store()

    def do(self, episode: Episode) -> None:
        attempt, why_not = self._attempt(episode), _why_not(episode)
        for grader in () if why_not else self._graders:
            earlier = episode.scores.get(grader.name)
            if grader.is_paid and earlier and earlier.value is not None and earlier.scorer == grader.scorer:
                self._count(episode, grader.name, earlier)
            else:
                self._count(episode, grader.name, grader.score(attempt))
        with self._lock:
            self.done += 1
            if why_not:
                self.found.skipped[why_not] += 1

    def _count(self, episode: Episode, name: str, score: Score) -> None:
        grades, earlier = self.found.by_name[name], episode.scores.get(name)
        with self._lock:
            if score is earlier:
                grades.kept += 1
            else:
                self._unstored.append((episode.id or 0, name, score))
            if self._is_paid or len(self._unstored) >= BATCH:
                self._store()
            if score.value is not None:
                grades.scored += 1
                grades.passed += score.value >= 1
                grades.total += score.value
                grades.replaced += earlier is not None and earlier.value not in (None, score.value)
                return
            grades.failed += 1
            grades.first_failure = grades.first_failure or f"Episode {episode.id}: {score.explanation}"
            if self._is_paid and not grades.scored and grades.failed >= FAILURES_AT_START:
                raise RollbookError(
                    f"{name} failed on its first {FAILURES_AT_START} episodes, so it was stopped."
                )

    def _store(self) -> None:
        due, self._unstored = self._unstored, []
        scores.store_scores(self.db, due)

    def _attempt(self, episode: Episode) -> Attempt:
        messages = conversation_of(episode)
        task_set = episode.env_spec.task_set
        task = tasks.find_task(self.db, task_set.key, episode.task or "") if task_set else None
        fields = fields_of(task) if task else _imported_fields(episode, messages)
        return Attempt(answer_of(episode, messages), self._reference(episode, fields), fields, messages)

    def _reference(self, episode: Episode, fields: Json) -> Any:
        if key := self._reference_key:
            # A task's columns are kept in lower case.
            return fields.get(key.lower(), field_at(episode.meta, key.removeprefix("meta.")))
        if episode.reference is not None:
            return episode.reference
        named = [value for key, value in episode.meta.items() if key.lower() in REFERENCE_KEYS]
        if any(value != named[0] for value in named):
            keys = " and ".join(key for key in episode.meta if key.lower() in REFERENCE_KEYS)
            raise RollbookError(f"Episode {episode.id} has {keys}. Name its reference with --reference KEY.")
        return named[0] if named else None


def _imported_fields(episode: Episode, messages: list[Message]) -> Json:
    prompt = next((message.content for message in messages if message.role == "user"), "")
    return episode.meta | {"id": episode.task, "prompt": prompt}


def _why_not(episode: Episode) -> str:
    if episode.status == "running":
        return "still running"
    return "ended in error" if episode.status == "error" and episode.fault != "grader" else ""
