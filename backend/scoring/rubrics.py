"""Rubrics: named, versioned lists of questions that people and models answer about an episode."""

import re
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator, model_validator

from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.filters.keys import as_number
from rollbook.db.jsontext import scrub
from rollbook.db.judgements.answers import carry_over
from rollbook.db.library.definitions import Library

Kind = Literal["yes-no", "category", "number"]
MAX_QUESTIONS = 20
MAX_CHOICES = 30
MAX_CHOICE_LENGTH = 60
MAX_TEXT_LENGTH = 50_000
WITHDRAWN = "none"
_QUESTION_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")


def tidy(text: str) -> str:
    """The same text from a file and from a text box must count as the same."""
    return scrub(text).replace("\r\n", "\n").strip()


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    """What filters call it, as in `answer.NAME:yes`."""
    text: str = Field(max_length=MAX_TEXT_LENGTH)
    kind: Kind = "yes-no"
    choices: list[str] = Field(default_factory=list)
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.text, self.choices = tidy(self.text), [tidy(choice) for choice in self.choices]
        if not _QUESTION_NAME.fullmatch(self.name):
            raise RollbookError(
                f"'{self.name[:60]}' cannot name a question. Use up to 40 small letters, digits, - and _, "
                "with a letter first, as in claims-success."
            )
        if not self.text:
            raise RollbookError(f"The question '{self.name}' has no text. Write what is asked.")
        if self.kind == "category":
            self._check_choices()
        elif self.choices:
            raise RollbookError(f"The question '{self.name}' has choices, so its kind must be category.")
        if self.kind != "number" and (self.low is not None or self.high is not None):
            raise RollbookError(f"The question '{self.name}' has a range, so its kind must be number.")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise RollbookError(f"In the question '{self.name}', low must be less than high.")
        return self

    def _check_choices(self) -> None:
        folded = {choice.lower() for choice in self.choices}
        if not 2 <= len(self.choices) <= MAX_CHOICES or len(folded) < len(self.choices):
            raise RollbookError(f"The question '{self.name}' needs 2 to {MAX_CHOICES} different choices.")
        if WITHDRAWN in folded:
            raise RollbookError(
                f"In the question '{self.name}', 'none' cannot be a choice, because it means no answer. "
                "Use another word, such as 'nothing'."
            )
        if not all(0 < len(choice) <= MAX_CHOICE_LENGTH for choice in self.choices):
            raise RollbookError(f"A choice of '{self.name}' has 1 to {MAX_CHOICE_LENGTH} characters.")

    @property
    def options(self) -> list[str]:
        """Every answer that it takes. Empty for a number."""
        return ["yes", "no"] if self.kind == "yes-no" else self.choices

    @property
    def takes(self) -> str:
        if self.options:
            return f"one of: {', '.join(self.options)}"
        bounds = {"from": self.low, "up to": self.high}
        return "a number" + "".join(f" {word} {n:g}" for word, n in bounds.items() if n is not None)

    def checked(self, value: str) -> str:
        """An answer as it is stored."""
        value = value.strip()
        for option in self.options:
            if option.lower() == value.lower():
                return option
        number = as_number(value) if self.kind == "number" else None
        if (
            number is None
            or (self.low is not None and number < self.low)
            or (self.high is not None and number > self.high)
        ):
            raise RollbookError(f"'{value[:60]}' does not answer '{self.name}', which takes {self.takes}.")
        return f"{number + 0:.12g}"


class Rubric(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    version: int = 0
    """0 until it is saved."""
    instructions: str = Field(default="", max_length=MAX_TEXT_LENGTH)
    questions: list[Question]

    @field_validator("instructions")
    @classmethod
    def tidy_instructions(cls, instructions: str) -> str:
        return tidy(instructions)

    @field_validator("questions")
    @classmethod
    def _check_questions(cls, questions: list[Question]) -> list[Question]:
        if not 0 < len(questions) <= MAX_QUESTIONS:
            raise RollbookError(f"A rubric has 1 to {MAX_QUESTIONS} questions.")
        names = [question.name for question in questions]
        if twice := [name for name in names if names.count(name) > 1]:
            raise RollbookError(f"Two questions are named '{twice[0]}'. Rename one.")
        return questions

    @property
    def title(self) -> str:
        return f"{self.name}@{self.version}"

    def question(self, name: str) -> Question:
        by_name = {question.name: question for question in self.questions}
        if name not in by_name:
            raise RollbookError(f"{self.title} has no question '{name[:60]}'. {suggest(name, by_name)}")
        return by_name[name]


RUBRICS = Library(
    "rubric", Rubric.model_validate, "Write one on the Rubrics page, or with `rollbook rubric`."
)
find_rubric, rubric_titles = RUBRICS.get, RUBRICS.titles


def save_rubric(db: Database, rubric: Rubric, *, new: bool = False) -> Rubric:
    """A change makes a new version, unless the rubric is meant to be `new`, which refuses a name in use.

    A question that was asked in the same words before keeps its answers.
    """
    earlier = RUBRICS.versions(db, rubric.name)
    body = rubric.model_dump(exclude={"name", "version"})
    version = RUBRICS.save(db, rubric.name, body, new=new)
    saved = rubric.model_copy(update={"version": version})
    if earlier and earlier[0].version != version:
        for question in saved.questions:
            for old in earlier:
                if old.instructions == saved.instructions and question in old.questions:
                    carry_over(db, question.name, old.title, saved.title)
                    break
    return saved
