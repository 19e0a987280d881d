"""Adds named scores to stored episodes. No player is called."""

from typing import Any

from rollbook.backend.core.fields import field_at
from rollbook.backend.core.limits import DEFAULT_MAX_WAIT, SCORING_CONCURRENCY
from rollbook.backend.scoring.graders.base import Attempt
from rollbook.backend.scoring.grading import (
    Grading,
    attempt_of,
    conversation_of,
    deciding_score,
    fields_of,
    make_graders,
)
from rollbook.backend.scoring.job import BATCH, Scoring
from rollbook.backend.scoring.rubrics import check_grading_rubric
from rollbook.db.database import Database
from rollbook.db.episodes import scores
from rollbook.db.errors import RollbookError
from rollbook.db.library import tasks
from rollbook.db.records import OWN_FAULTS, Episode, Json, Message, Score
from rollbook.db.records.tries import Try

REFERENCE_KEYS = ("reference", "answer", "target", "ground_truth", "expected", "expected_answer")
"""Other tools' files keep a reference under these keys, which an import leaves in the metadata."""


class GradingJob(Scoring):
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
        self._graders = {grader.name: grader for grader in make_graders(grading)}
        check_grading_rubric(db, grading.rubric)
        ids = scores.matching_ids(db, where)
        if not ids:
            raise RollbookError("No episode matches the filter. `rollbook ls` lists the stored ones.")
        self.is_paid = grading.calls_a_model
        threads = concurrency or (SCORING_CONCURRENCY if self.is_paid else 0)
        super().__init__(db, where, ids, list(self._graders), threads, max_wait)
        self._reference_key = reference
        self._unstored: list[tuple[int, str, Score]] = []
        self._verdicts: list[tuple[int, float]] = []

    def work(self) -> None:
        try:
            super().work()
        finally:
            self._store()

    def score(self, tried: Try) -> None:
        episode, episode_id = tried.whole(), tried.root.id or 0
        if episode.status == "running":
            self.note("Not graded (still running)", episode_id)
            return
        if episode.status == "error" and episode.fault not in ("grader", *OWN_FAULTS):
            self.note("Not graded (ended in error)", episode_id)
            return
        is_unfinished_task = episode.status == "truncated" and episode.env_spec.task_set is not None
        attempt = self._attempt(episode, tried.delegated())
        for name, grader in self._graders.items():
            earlier = episode.scores.get(name)
            if grader.is_paid and earlier and earlier.value is not None and earlier.scorer == grader.scorer:
                score = earlier
            elif episode.fault in OWN_FAULTS or is_unfinished_task:
                # The model's own failure is a loss, as in a run. To skip it would raise the mean.
                score = Score(value=0, scorer=grader.scorer, explanation="It ended with no answer.")
            else:
                score = grader.score(attempt, earlier)
            with self.lock:
                self._overrule(episode, name, score)
                self._count(episode_id, name, score, earlier)

    def _overrule(self, episode: Episode, name: str, score: Score) -> None:
        """Regrading the deciding score with a second opinion decides the episode anew, as a run would have."""
        episode_id, deciding = episode.id or 0, deciding_score(episode)
        if not self._graders[name].second or score.value in (None, episode.total_reward) or not deciding:
            return
        if name != deciding:
            self.note(
                f"Success is unchanged, since it goes by the score '{deciding}' of their run", episode_id
            )
        elif episode.status == "finished":
            self._verdicts.append((episode_id, score.value or 0))
            self.note("Decided otherwise than in their run", episode_id)

    def _count(self, episode_id: int, name: str, score: Score, earlier: Score | None) -> None:
        counts = self.counts[name]
        with self.lock:
            if score is earlier:
                counts.kept += 1
            else:
                self._unstored.append((episode_id, name, score))
            if self.is_paid or len(self._unstored) >= BATCH:
                self._store()
            if score.value is None:
                self.count_failure(name, episode_id, score.explanation)
                return
            counts.scored += 1
            counts.passed += score.value >= 1
            counts.total += score.value
            counts.doubtful += score.doubt is not None
            counts.replaced += earlier is not None and earlier.value not in (None, score.value)

    def _store(self) -> None:
        with self.lock:
            due, self._unstored = self._unstored, []
            verdicts, self._verdicts = self._verdicts, []
            scores.store_scores(self.db, due, verdicts)

    def _attempt(self, episode: Episode, delegated: list[Episode]) -> Attempt:
        task_set = episode.env_spec.task_set
        task = tasks.find_task(self.db, task_set.key, episode.task or "") if task_set else None
        fields = fields_of(task) if task else _imported_fields(episode, conversation_of(episode))
        return attempt_of(episode, self._reference(episode, fields), fields, delegated)

    def _reference(self, episode: Episode, fields: Json) -> Any:
        key = self._reference_key
        if key:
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
