"""Several graders under their names, and an episode as they are given it."""

import math
import re
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from rollbook.backend.core.actions import FINAL_ANSWER, has_final_answer
from rollbook.backend.core.limits import MAX_RUBRIC_LENGTH
from rollbook.backend.core.policy import CannotPlay, Metered
from rollbook.backend.core.template import Template, readable_conversation
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.scoring.graders.base import Attempt, Demonstrable, Grader, GraderError
from rollbook.backend.scoring.graders.registry import make_grader, score_name
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import digest, scrub
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode, Json, Message, Score

MAX_EXPLANATION = 2000
_NAME = re.compile(r"\w[\w-]{0,63}")


class Grading(BaseModel):
    model_config = ConfigDict(extra="forbid")

    graders: list[str] = Field(default_factory=list)
    """Each is GRADER or NAME=GRADER. In a run, the first gives the return."""
    rubric: str = Field(default="", max_length=MAX_RUBRIC_LENGTH)
    model: ModelSettings | None = None
    """The endpoint of `llm:` graders."""


class NamedGrader:
    def __init__(self, name: str, scorer: str, grader: Grader) -> None:
        """`name` is its score's. `scorer` is as the user wrote it, and a model's also tells its rubrics apart."""
        self.name, self.scorer, self.grader = name, scorer, grader
        self.is_paid = isinstance(grader, Metered)
        self.is_slow = self.is_paid or is_users_own(scorer) or getattr(grader, "slow", False)
        self.demonstrable = grader if isinstance(grader, Demonstrable) else None

    def score(self, attempt: Attempt) -> Score:
        """A failure gives a score with no value. Faults that would hit every attempt are raised."""
        try:
            grade = self.grader.grade(attempt)
            if not math.isfinite(grade.value):
                raise GraderError(f"The grader gave {grade.value}, but a score must be a finite number.")
            return Score(
                value=float(grade.value),
                scorer=self.scorer,
                explanation=within(grade.explanation or "", MAX_EXPLANATION),
                extracted=None if grade.extracted is None else within(grade.extracted, MAX_EXPLANATION),
            )
        except CannotPlay:
            raise
        except (Exception, SystemExit) as error:  # A user's grader may call sys.exit().
            return Score(value=None, scorer=self.scorer, explanation=within(describe(error), MAX_EXPLANATION))


def within(value: object, most: int) -> str:
    """Returns a value as text that can be stored, in at most this many characters."""
    text = scrub(str(value))
    return text if len(text) <= most else text[: most - 1] + "…"


def split_name(written: str) -> tuple[str, str]:
    """The score's name, if one is given, and the grader."""
    name, equals, grader = written.partition("=")
    if not equals or ":" in name:
        return "", written
    if not _NAME.fullmatch(name):
        raise RollbookError(f"'{name[:80]}' cannot name a score. Use up to 64 letters, digits, - and _.")
    return name, grader


def is_users_own(written: str) -> bool:
    return split_name(written)[1].startswith("python:")


def calls_a_model(written: str) -> bool:
    return split_name(written)[1].startswith("llm:")


def make_graders(grading: Grading) -> list[NamedGrader]:
    if grading.rubric and not any(map(calls_a_model, grading.graders)):
        raise RollbookError("A rubric is for a model. Add --grader llm:MODEL, or leave the rubric out.")
    made: dict[str, NamedGrader] = {}
    for written in grading.graders:
        name, scorer = split_name(written)
        grader = make_grader(scorer, settings=grading.model, rubric=grading.rubric)
        name = name or score_name(scorer)
        if name in made:
            raise RollbookError(
                f"Two graders give the score '{name}'. Name one, as in --grader second={scorer}."
            )
        if grading.rubric and calls_a_model(scorer):
            scorer += f" (rubric {digest(grading.rubric, size=4)})"
        made[name] = NamedGrader(name, scorer, grader)
    return list(made.values())


def fields_of(task: Task) -> Json:
    prompt = task.prompt if isinstance(task.prompt, str) else task.prompt[-1].content
    return task.columns | {"id": task.id, "prompt": prompt}


def conversation_of(episode: Episode) -> list[Message]:
    return episode.messages or readable_conversation(Template(episode.env_spec), episode).messages


def answer_of(episode: Episode, messages: Sequence[Message]) -> str:
    """Its final answer, or else the last thing that its player said."""
    if has_final_answer(episode):
        return str(episode.steps[-1].action[FINAL_ANSWER])
    said = (message for message in reversed(messages) if message.role == "assistant" and not message.masked)
    return next((message.content for message in said), "")
