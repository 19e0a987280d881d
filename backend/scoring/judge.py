"""A model labels the tries of a filter, or answers a saved rubric's questions about them."""

import uuid
from collections import defaultdict

from pydantic import field_validator

from rollbook.backend.core.job_options import JudgeOptions
from rollbook.backend.core.limits import (
    MAX_NAME_LENGTH,
    MAX_RUBRIC_LENGTH,
)
from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.scoring import transcript
from rollbook.backend.scoring.graders.base import GraderError
from rollbook.backend.scoring.job import Scoring
from rollbook.backend.scoring.rubrics import LABEL, Rubric, keep_if_shipped, named_rubric, tidy
from rollbook.backend.scoring.scorer import Answer, Prompt, Scorer
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.jsontext import digest, scrub
from rollbook.db.judgements import answers, queries
from rollbook.db.records import Json, Judgement
from rollbook.db.records.tries import Try


class Judge(JudgeOptions):
    model: str
    """`llm:MODEL`, which is also the reviewer's name on its labels."""
    settings: ModelSettings

    @field_validator("model")
    @classmethod
    def _names_a_model(cls, model: str) -> str:
        if not model.startswith("llm:") or not model[4:].strip() or len(model) > MAX_NAME_LENGTH:
            raise RollbookError(f"Name the judge as llm:MODEL, in at most {MAX_NAME_LENGTH} characters.")
        return scrub(model.strip())


class Judging(Scoring):
    """A judge's pass. Each verdict is stored as it arrives, and none is asked for twice."""

    kind = "judge"
    verb: str
    sees_outcome: bool

    def __init__(self, db: Database, judge: Judge, backlog: queries.Backlog) -> None:
        ids = [*backlog.replaced, *backlog.unjudged]
        super().__init__(db, judge.model, ids, [judge.model], judge.concurrency, judge.max_wait)
        self.judge, self.backlog, self.found = judge, backlog, self.counts[judge.model]
        self.found.scored = self.found.kept = backlog.current + len(backlog.replaced)
        self._scorer = Scorer(judge.model.removeprefix("llm:"), judge.settings)

    def prompt_for(self, episode_id: int) -> Prompt:
        raise NotImplementedError

    def store(self, episode_id: int, given: list[Answer]) -> None:
        raise NotImplementedError

    def score(self, tried: Try) -> None:
        episode, episode_id = tried.whole(), tried.root.id or 0
        if episode.status == "running":
            self.note(f"Left un{self.verb}, since a part of it is still running", episode_id)
            return
        has_answer = episode.steps or any(message.role == "assistant" for message in episode.messages)
        if episode.status == "error" and not has_answer:
            self.note(f"Left un{self.verb}, since it ended in error before any answer", episode_id)
            return
        try:
            shown = transcript.of_episode(episode, self.judge.max_characters, with_outcome=self.sees_outcome)
            given = self._scorer.ask(self.prompt_for(episode_id), shown)
            self.store(episode_id, given)
        except (CannotPlay, StorageError):
            raise
        except RollbookError as fault:
            why = "with no readable verdict" if isinstance(fault, GraderError) else "after a failed request"
            self.note(f"Left un{self.verb}, {why}", episode_id)
            self.count_failure(self.judge.model, episode_id, str(fault))
            return
        with self.lock:
            self.found.scored += 1
        if shown.caveat:
            self.note("Clipped to fit", episode_id)
        if any(answer.misquoted for answer in given):
            self.note("Stored without a quote, since the model's is not in the episode", episode_id)

    def remarks(self) -> list[str]:
        return super().remarks() + ([self.found.first_failure] if self.found.failed else [])

    def summary(self) -> str:
        new, tokens = self.found.scored - self.found.kept, self._scorer.endpoint.tokens_used
        text = f"{self.judge.model} {self.verb} {new:,} of {len(self.backlog.unjudged):,} with {tokens:,} tokens."
        if self.backlog.current:
            text += f" Already judged: {self.backlog.current:,}."
        if self.done < self.total:
            text += f" Not reached: {self.total - self.done:,}. Judge again to go on."
        return text

    def result(self) -> Json:
        new = self.found.scored - self.found.kept
        return {"summary": self.summary(), "remarks": self.remarks(), self.verb: new, "whole": self.is_whole}


class Labelling(Judging):
    """Gives labels by a text. Going back to an earlier text restores its labels at no cost."""

    verb, sees_outcome = "labelled", True

    def __init__(self, db: Database, judge: Judge, rubric: str, where: str = "") -> None:
        self._prompt = Prompt(tidy(rubric), [LABEL])
        if not 0 < len(self._prompt.rubric) <= MAX_RUBRIC_LENGTH:
            raise RollbookError(
                f"A rubric says what is good and what is bad, in 1 to {MAX_RUBRIC_LENGTH:,} characters."
            )
        self._batch_prefix = f"rubric-{digest(self._prompt.rubric)}-"
        super().__init__(db, judge, queries.backlog(db, where, judge.model, self._batch_prefix))

    def work(self) -> None:
        queries.remember_rubric(self.db, self._prompt.rubric)
        super().work()

    def score(self, tried: Try) -> None:
        episode_id = tried.root.id or 0
        if episode_id in self.backlog.replaced:
            self._label(episode_id, *self.backlog.replaced[episode_id])
            self.note("Earlier verdicts under this rubric made current again", episode_id)
        else:
            super().score(tried)

    def prompt_for(self, episode_id: int) -> Prompt:
        return self._prompt

    def store(self, episode_id: int, given: list[Answer]) -> None:
        self._label(episode_id, given[0].value, given[0].note)

    def _label(self, episode_id: int, label: str, note: str) -> None:
        verdict = Judgement(kind="label", value=label, note=note, reviewer=self.judge.model, source="model")
        judgements.append(self.db, verdict, ids=[episode_id], batch=self._batch_prefix + uuid.uuid4().hex)


class Answering(Judging):
    """Gives answers, and no label. An episode is asked only the questions that this model has not answered."""

    # People answer blind, so the model that is compared with them does too.
    verb, sees_outcome = "answered", False

    def __init__(self, db: Database, judge: Judge, rubric: Rubric, where: str = "") -> None:
        self.rubric = rubric
        self._answered: dict[int, set[str]] = defaultdict(set)
        for answer in answers.answers_to(db, rubric.title, where, judge.model):
            self._answered[answer.episode].add(answer.question)
        ended = answers.ended_ids(db, where)
        names = {question.name for question in rubric.questions}
        unjudged = [episode_id for episode_id in ended if names - self._answered[episode_id]]
        super().__init__(db, judge, queries.Backlog(unjudged, {}, len(ended) - len(unjudged)))

    def work(self) -> None:
        keep_if_shipped(self.db, self.rubric.name)
        super().work()

    def summary(self) -> str:
        return f"{super().summary()} Rubric: {self.rubric.title}."

    def result(self) -> Json:
        return super().result() | {"rubric": self.rubric.title}

    def prompt_for(self, episode_id: int) -> Prompt:
        questions = [each for each in self.rubric.questions if each.name not in self._answered[episode_id]]
        return Prompt(self.rubric.instructions, questions, with_quotes=True)

    def store(self, episode_id: int, given: list[Answer]) -> None:
        by = Judgement(kind="answer", rubric=self.rubric.title, reviewer=self.judge.model, source="model")
        fields = ("question", "value", "note", "step", "quote")
        said = [by.model_copy(update={name: getattr(answer, name) for name in fields}) for answer in given]
        judgements.append_together(self.db, episode_id, said)


def judging(db: Database, judge: Judge, rubric: str, where: str = "") -> Judging:
    """Answers the saved rubric that `rubric` names, or else labels by it as a text."""
    saved = named_rubric(db, rubric)
    return Answering(db, judge, saved, where) if saved else Labelling(db, judge, rubric, where)
