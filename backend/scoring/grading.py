"""Several graders under their names, and an episode as they are given it."""

import copy
import math
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import Field

from rollbook.backend.core.actions import FINAL_ANSWER, SAY, has_final_answer, is_reply
from rollbook.backend.core.job_options import ToolOptions
from rollbook.backend.core.limits import MAX_RUBRIC_LENGTH
from rollbook.backend.core.policy import CannotPlay, Metered
from rollbook.backend.core.template import Template, readable_conversation
from rollbook.backend.jobs.waiting import notify
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.scoring.graders.base import Attempt, Demonstrable, Grader, GraderError
from rollbook.backend.scoring.graders.expectation import expectation_of
from rollbook.backend.scoring.graders.isolated import IsolatedGrader
from rollbook.backend.scoring.graders.registry import make_grader, score_name
from rollbook.backend.scoring.graders.replies import grade_replies
from rollbook.backend.scoring.graders.state import StateGrader
from rollbook.backend.scoring.graders.suggestion import is_text
from rollbook.backend.tools.awaiting import awaited
from rollbook.backend.tools.base import World
from rollbook.backend.tools.python import PythonTools, runs_in_a_child
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import digest, scrub
from rollbook.db.library.tasks import Task
from rollbook.db.recorded.attempts import printed_answer
from rollbook.db.records import Episode, Json, Message, Score
from rollbook.db.records.calls import calls_of

MAX_EXPLANATION = 2000
TEXT_GRADERS = ("contains", "exact", "auto")
"""These fail a right answer that is put in other words."""
_RUBRIC_OF_DEEDS = (
    "The reference is the verdict of a rule that checked what the agent did, with the one point that it left in "
    "doubt. Decide only that point. Score 1 if the task was done as it should be on that point, or else 0."
)
_THEN = ", then "
_NAME = re.compile(r"\w[\w-]{0,63}")


class Grading(ToolOptions):
    graders: list[str] = Field(default_factory=list)
    """Each is GRADER or NAME=GRADER. In a run, the first gives the return."""
    rubric: str = Field(default="", max_length=MAX_RUBRIC_LENGTH)
    model: ModelSettings | None = None
    """The endpoint of `llm:` graders, and of the second opinion."""
    second_opinion: str = Field(default="", exclude_if=operator.not_)
    """`llm:MODEL`, which decides where a grader is in doubt or has failed a short text."""

    @property
    def calls_a_model(self) -> bool:
        return bool(self.second_opinion) or any(map(calls_a_model, self.graders))


class NamedGrader:
    def __init__(self, name: str, scorer: str, grader: Grader) -> None:
        """`name` is its score's. `scorer` is as the user wrote it, and a model's also tells its rubrics apart."""
        self.name, self.scorer, self.grader = name, scorer, grader
        self.is_paid = isinstance(grader, Metered)
        self.demonstrable: Demonstrable | None = grader if isinstance(grader, Demonstrable) else None
        if isinstance(grader, IsolatedGrader):
            self.is_paid = grader.is_paid
            self.demonstrable = grader if grader.is_demonstrable else None
        self.is_slow = self.is_paid or is_users_own(scorer) or getattr(grader, "slow", False)
        self.judges_deeds: bool = getattr(grader, "judges_deeds", False)
        self.compares_states = isinstance(grader, StateGrader)
        self.second: NamedGrader | None = None
        """The model that gives a second opinion."""

    def inside(self, world: World | None) -> "NamedGrader":
        """Returns one that grades in this attempt's world, where the user's code sees what the attempt left."""
        if (
            not isinstance(self.grader, IsolatedGrader)
            or (grader := self.grader.inside(world)) is self.grader
        ):
            return self
        bound = copy.copy(self)
        bound.grader = grader
        return bound

    def score(self, attempt: Attempt, earlier: Score | None = None) -> Score:
        """Asks for the second opinion where one is due. One that `earlier` holds still stands, and is not paid again."""
        first = self.own_score(attempt)
        if earlier and self._has_second_opinion(earlier, first):
            return earlier
        if self.second is None or not self._needs_second_opinion(attempt, first):
            return first
        if self.judges_deeds:
            checked = {"passed": first.value == 1, "because": first.explanation, "in_doubt": first.doubt}
            attempt = replace(attempt, reference=checked)
        second = self.second.own_score(attempt)
        if second.value is None:
            notify(
                f"{self.second.scorer} gave no second opinion on some verdicts. They stand, and are doubtful."
            )
            doubt = f"{first.doubt or ''} No second opinion came. {second.explanation}".strip()
            return first.model_copy(update={"doubt": within(doubt, MAX_EXPLANATION)})
        explanation = f"Second opinion of {self.second.scorer}: {second.explanation}"
        changes = {
            "value": second.value,
            "scorer": f"{self.scorer}{_THEN}{self.second.scorer}",
            "explanation": within(explanation, MAX_EXPLANATION),
            "first_opinion": first.value,
        }
        return first.model_copy(update=changes)

    def _has_second_opinion(self, earlier: Score, first: Score) -> bool:
        grader, _, model = earlier.scorer.partition(_THEN)
        is_same_case = grader == self.scorer and earlier.first_opinion == first.value
        is_same_model = self.second is None or self.second.scorer == model
        return bool(model) and earlier.value is not None and is_same_case and is_same_model

    def _needs_second_opinion(self, attempt: Attempt, first: Score) -> bool:
        if first.value is None or not attempt.answer.strip():
            return False
        return bool(first.doubt) or (first.value < 1 and self.scorer in TEXT_GRADERS and is_text(attempt))

    def own_score(self, attempt: Attempt) -> Score:
        """A failure gives a score with no value. Faults that would hit every attempt are raised."""
        try:
            # A model and the user's own code are given the whole conversation, and find the answer themselves.
            if attempt.earlier_replies and not (
                self.is_paid or self.judges_deeds or is_users_own(self.scorer)
            ):
                grade = grade_replies(self.grader, attempt)
            else:
                grade = awaited(self.grader.grade(attempt))
            if not math.isfinite(grade.value):
                raise GraderError(f"The grader gave {grade.value}, but a score must be a finite number.")
            return Score(
                value=float(grade.value),
                scorer=self.scorer,
                explanation=within(grade.explanation or "", MAX_EXPLANATION),
                extracted=None if grade.extracted is None else within(grade.extracted, MAX_EXPLANATION),
                doubt=within(grade.doubt, MAX_EXPLANATION) if grade.doubt else None,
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


def make_graders(grading: Grading, code: PythonTools | None = None) -> list[NamedGrader]:
    """The user's own graders run in `code`, or in processes of their own if it does not have them."""
    if grading.rubric and not grading.calls_a_model:
        raise RollbookError("A rubric is for a model. Add --grader llm:MODEL, or leave the rubric out.")
    own = [scorer for _, scorer in map(split_name, grading.graders) if runs_in_a_child(scorer)]
    if own and (code is None or not set(own) <= set(code.graders)):
        code = PythonTools("", grading.tool_timeout, own)
    made: dict[str, NamedGrader] = {}
    for written in grading.graders:
        name, scorer = split_name(written)
        grader: Grader
        if code and scorer in own:
            grader = IsolatedGrader(code, scorer)
        else:
            grader = make_grader(scorer, settings=grading.model, rubric=grading.rubric)
        name = name or score_name(scorer)
        if name in made:
            raise RollbookError(
                f"Two graders give the score '{name}'. Name one, as in --grader second={scorer}."
            )
        made[name] = NamedGrader(name, _with_rubric(scorer, grading.rubric), grader)
    graders = list(made.values())
    if grading.second_opinion:
        _add_second_opinion(graders, grading)
    return graders


def _with_rubric(scorer: str, rubric: str) -> str:
    return f"{scorer} (rubric {digest(rubric, size=4)})" if rubric and calls_a_model(scorer) else scorer


def _add_second_opinion(graders: list[NamedGrader], grading: Grading) -> None:
    """It is given on the first grader's verdicts, since those decide."""
    model = grading.second_opinion
    if not model.startswith("llm:"):
        raise RollbookError(f"A second opinion comes from a model. Name it as llm:{model[:80]}.")
    if not graders or graders[0].is_paid:
        raise RollbookError("A second opinion checks a grader that is no model. Choose such a grader first.")
    rubric = grading.rubric or (_RUBRIC_OF_DEEDS if graders[0].judges_deeds else "")
    grader = make_grader(model, settings=grading.model, rubric=rubric)
    graders[0].second = NamedGrader("", _with_rubric(model, grading.rubric), grader)


def deciding_score(episode: Episode) -> str | None:
    """Returns the name of the score that gave a task's episode its return."""
    task_set = episode.env_spec.task_set
    if not task_set or not task_set.graders:
        return None
    name, scorer = split_name(task_set.graders[0])
    return name or score_name(scorer)


def reference_of(task: Task) -> Any:
    """Returns what reviewers and graders are given: the right answer, or else what is expected to be done."""
    if task.reference is None:
        with suppress(GraderError):  # A grader that needs it will say so.
            return expectation_of(task.columns).as_reference()
    return task.reference


def fields_of(task: Task) -> Json:
    prompt = task.prompt if isinstance(task.prompt, str) else task.prompt[-1].content
    return task.columns | {"id": task.id, "prompt": prompt}


def attempt_of(episode: Episode, reference: Any, fields: Json, delegated: Sequence[Episode] = ()) -> Attempt:
    """Returns an episode as its graders are given it, in its run or later. The calls of `delegated` count as its."""
    messages, spec = conversation_of(episode), episode.env_spec
    replies = [
        step.action[SAY] for step in episode.steps if SAY in step.action and is_reply(spec, step.action)
    ]
    return Attempt(
        answer_of(episode, messages),
        reference,
        fields,
        messages,
        state=episode.state,
        changes=episode.changes,
        calls=[call for part in (episode, *delegated) for call in calls_of(part)],
        earlier_replies=replies[:-1],
    )


def conversation_of(episode: Episode) -> list[Message]:
    return episode.messages or readable_conversation(Template(episode.env_spec), episode).messages


def answer_of(episode: Episode, messages: Sequence[Message]) -> str:
    """What its command printed, or its final answer, or else the last thing that its player said."""
    printed = printed_answer(episode)
    if printed is not None:
        return printed
    if has_final_answer(episode):
        return str(episode.steps[-1].action[FINAL_ANSWER])
    said = (message for message in reversed(messages) if message.role == "assistant" and not message.masked)
    return next((message.content for message in said), "")
