"""A model labels the episodes of a filter, or answers a saved rubric's questions about them."""

import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rollbook.backend.core.limits import (
    DEFAULT_MAX_WAIT,
    LONGEST_MAX_WAIT,
    MAX_CONCURRENCY,
    MAX_NAME_LENGTH,
    MAX_RUBRIC_LENGTH,
)
from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.jobs.job import Item, Job
from rollbook.backend.llm.answers import Unreadable
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.scoring.prompt import LabelPrompt, RubricPrompt
from rollbook.backend.scoring.rubrics import Question, find_rubric, tidy
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.episodes.queries import get_episode
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.jsontext import digest, scrub
from rollbook.db.judgements import answers, queries
from rollbook.db.records import Episode, Json, Judgement, Message

MAX_CHARACTERS = 24_000
CONCURRENCY = 4
MAX_FAULTS_AT_START = 20
IDS_SHOWN = 8
Verdict = TypeVar("Verdict")


class Judge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str
    """`llm:MODEL`, which is also the reviewer's name on its labels."""
    rubric: str
    """The text to label by, or for `Answering` the title of a saved rubric."""
    settings: ModelSettings
    concurrency: int = Field(default=CONCURRENCY, ge=1, le=MAX_CONCURRENCY)
    max_characters: int = Field(default=MAX_CHARACTERS, ge=200)
    max_wait: float = Field(default=DEFAULT_MAX_WAIT, ge=0, le=LONGEST_MAX_WAIT)

    @field_validator("model")
    @classmethod
    def _names_a_model(cls, model: str) -> str:
        if not model.startswith("llm:") or not model[4:].strip() or len(model) > MAX_NAME_LENGTH:
            raise RollbookError(f"Name the judge as llm:MODEL, in at most {MAX_NAME_LENGTH} characters.")
        return scrub(model.strip())

    @field_validator("rubric")
    @classmethod
    def _normalise(cls, rubric: str) -> str:
        rubric = tidy(rubric)
        if not 0 < len(rubric) <= MAX_RUBRIC_LENGTH:
            raise RollbookError(
                f"A rubric says what is good and what is bad, in 1 to {MAX_RUBRIC_LENGTH:,} characters."
            )
        return rubric

    @property
    def batch_prefix(self) -> str:
        return f"rubric-{digest(self.rubric)}-"


@dataclass
class Counts:
    labelled: int = 0
    restored: int = 0
    clipped: list[int] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)
    failed: list[int] = field(default_factory=list)
    misquoted: list[int] = field(default_factory=list)
    last_fault: str = ""

    @property
    def done(self) -> int:
        return self.labelled + self.restored + len(self.unreadable) + len(self.failed)

    def remarks(self, left: str = "unlabelled") -> list[str]:
        groups = {
            "Clipped to fit": self.clipped,
            "Stored without a quote, since the model's is not in the episode": self.misquoted,
            f"Left {left}, with no readable verdict": self.unreadable,
            f"Left {left}, after a failed request": self.failed,
        }
        lines = [f"{what}: {len(ids):,} ({_some(ids)})." for what, ids in groups.items() if ids]
        if self.restored:
            lines.append(f"Earlier verdicts under this rubric made current again: {self.restored:,}.")
        return lines + ([f"The last fault: {self.last_fault}"] if self.last_fault else [])


def _some(ids: list[int]) -> str:
    more = " and more" if len(ids) > IDS_SHOWN else ""
    return f"id:{','.join(map(str, sorted(ids[:IDS_SHOWN])))}{more}"


class JudgePass(Job[Item]):
    """One pass of a judge over a filter, which is fixed at the start, since verdicts change what filters match."""

    kind = "judge"
    verb = "labelled"

    def __init__(self, db: Database, judge: Judge, backlog: queries.Backlog) -> None:
        total = len(backlog.unjudged) + len(backlog.replaced)
        super().__init__(db, judge.model, total, judge.max_wait)
        self.judge, self.backlog, self.counts = judge, backlog, Counts()
        self.threads = max(1, min(judge.concurrency, total))
        self._endpoint, self._lock = ChatEndpoint(judge.settings), threading.Lock()

    def remarks(self) -> list[str]:
        return self.counts.remarks(f"un{self.verb}")

    def result(self) -> Json:
        return {
            "summary": self.summary(),
            "remarks": self.remarks(),
            self.verb: self.counts.labelled,
            "whole": self.counts.labelled + self.counts.restored == self.total,
        }

    def summary(self) -> str:
        left = self.total - self.counts.done
        return (
            f"{self.judge.model} {self.verb} {self.counts.labelled:,} of {len(self.backlog.unjudged):,} "
            f"with {self._endpoint.tokens_used:,} tokens."
            + (f" Already judged: {self.backlog.current:,}." if self.backlog.current else "")
            + (f" Not reached: {left:,}. Judge again to go on." if left else "")
        )

    def _judge(self, episode_id: int, ask_and_store: Callable[[Episode], LabelPrompt | RubricPrompt]) -> None:
        try:
            prompt = ask_and_store(get_episode(self.db, episode_id))
        except (CannotPlay, StorageError):
            raise
        except Unreadable as fault:
            self._count_fault(self.counts.unreadable, episode_id, f'The model was told: "{fault}"')
        except RollbookError as fault:
            self._count_fault(self.counts.failed, episode_id, str(fault))
        else:
            with self._lock:
                self.counts.labelled += 1
                self.done = self.counts.done
                if prompt.transcript.clipped:
                    self.counts.clipped.append(episode_id)

    def _ask(self, prompt: LabelPrompt | RubricPrompt, read: Callable[[Message, bool], Verdict]) -> Verdict:
        messages, retries = list(prompt.messages), self.judge.settings.retries
        while True:
            reply = self._endpoint.complete(self.judge.model.removeprefix("llm:"), messages)
            try:
                return read(reply, not retries)
            except Unreadable as fault:
                if not retries:
                    raise
                retries -= 1
                messages += [reply, *prompt.template.complaint(str(fault), reply)]

    def _count_fault(self, ids: list[int], episode_id: int, fault: str) -> None:
        with self._lock:
            ids.append(episode_id)
            self.counts.last_fault, self.done = fault, self.counts.done
            # Until one verdict has come, the set-up is in doubt, and each further try may be money lost.
            proven = self.counts.labelled or self.backlog.current or self.backlog.replaced
            if not proven and self.counts.done >= MAX_FAULTS_AT_START:
                raise CannotPlay(
                    f"The first {MAX_FAULTS_AT_START} episodes got no verdict. Check the model and its settings."
                )


class Judging(JudgePass[tuple[int, int | None]]):
    """Gives labels. An item is an episode, and its earlier verdict under this rubric if it has one."""

    def __init__(self, db: Database, judge: Judge, where: str = "") -> None:
        super().__init__(db, judge, queries.backlog(db, where, judge.model, judge.batch_prefix))

    def work(self) -> None:
        queries.remember_rubric(self.db, self.judge.rubric)
        super().work()

    def items(self) -> Iterator[tuple[int, int | None]]:
        yield from self.backlog.replaced
        for episode_id in self.backlog.unjudged:
            yield episode_id, None

    def do(self, item: tuple[int, int | None]) -> None:
        episode_id, earlier = item
        if earlier is None:
            self._judge(episode_id, self._label)
        else:
            self._restore(episode_id, earlier)

    def _restore(self, episode_id: int, judgement_id: int) -> None:
        verdict = queries.label_and_note(self.db, judgement_id)
        if verdict is None:
            self._count_fault(self.counts.failed, episode_id, f"Episode {episode_id} was deleted.")
            return
        self._store(episode_id, *verdict)
        with self._lock:
            self.counts.restored += 1
            self.done = self.counts.done

    def _label(self, episode: Episode) -> LabelPrompt:
        prompt = LabelPrompt(self.judge.rubric, episode, self.judge.max_characters)
        self._store(episode.id or 0, *self._ask(prompt, prompt.read))
        return prompt

    def _store(self, episode_id: int, label: str, note: str) -> None:
        verdict = Judgement(kind="label", value=label, note=note, reviewer=self.judge.model, source="model")
        batch = self.judge.batch_prefix + uuid.uuid4().hex
        judgements.append(self.db, verdict, ids=[episode_id], batch=batch)


class Answering(JudgePass[int]):
    """Gives answers, and no label. An episode is asked only the questions that this model has not answered."""

    verb = "answered"

    def __init__(self, db: Database, judge: Judge, where: str = "") -> None:
        self.rubric = find_rubric(db, judge.rubric)
        given = answers.answers_to(db, self.rubric.title, where, judge.model)
        self._answered = {(answer.episode, answer.question) for answer in given}
        ended = answers.ended_ids(db, where)
        open_ids = [episode_id for episode_id in ended if self._open_questions(episode_id)]
        super().__init__(db, judge, queries.Backlog(open_ids, [], len(ended) - len(open_ids)))

    def items(self) -> list[int]:
        return self.backlog.unjudged

    def do(self, item: int) -> None:
        self._judge(item, self._answer)

    def _open_questions(self, episode_id: int) -> list[Question]:
        return [each for each in self.rubric.questions if (episode_id, each.name) not in self._answered]

    def _answer(self, episode: Episode) -> RubricPrompt:
        episode_id = episode.id or 0
        questions = self._open_questions(episode_id)
        prompt = RubricPrompt(self.rubric.instructions, questions, episode, self.judge.max_characters)
        given = self._ask(prompt, prompt.read)
        said = [
            Judgement(
                kind="answer",
                rubric=self.rubric.title,
                question=answer.question,
                value=answer.value,
                step=answer.step,
                quote=answer.quote,
                note=answer.note,
                reviewer=self.judge.model,
                source="model",
            )
            for answer in given
        ]
        judgements.append_together(self.db, episode_id, said)
        if any(answer.misquoted for answer in given):
            with self._lock:
                self.counts.misquoted.append(episode_id)
        return prompt
