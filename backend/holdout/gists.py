"""What a task asks, as far as its near-copies can be known by that."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rollbook.backend.core.trigrams import words_in
from rollbook.backend.scoring.graders.reading import reference_answer
from rollbook.db.jsontext import as_written, digest
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode, Json, Message
from rollbook.db.records.identity import opening_messages, reference_of, shown_task

_LETTER = re.compile(r"\(?([A-Z])\)?")


class Gist(NamedTuple):
    text: str
    reference: str = ""
    """The words of its right answer, or nothing where that is not known."""
    images: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, stored: Json) -> "Gist":
        return cls(stored["text"], stored["reference"], tuple(stored["images"]))


def of_task(task: Task) -> Gist:
    if task.scenario and not task.has_prompt:
        return Gist(as_written(task.scenario))
    return _of_opening(task.messages, task.reference)


def of_episode(episode: Episode) -> Gist:
    """A simulated user's opening words vary, so what it was told stands for them."""
    if episode.scenario:
        return Gist(episode.scenario)
    opening = shown_task(episode) or opening_messages(episode)
    if isinstance(opening, str):
        opening = [Message(role="user", content=opening)]
    return _of_opening(opening, reference_of(episode))


def images_in(messages: Sequence[Message]) -> tuple[str, ...]:
    return tuple(digest(image.url) for said in messages for image in said.images)


def _of_opening(opening: Sequence[Message], reference: Any) -> Gist:
    """The question is what the user says last, after any system prompt and examples."""
    answers = [at for at, said in enumerate(opening) if said.role == "assistant"]
    asked = [said for said in opening[max(answers, default=-1) + 1 :] if said.role == "user"]
    text = "\n".join(said.content for said in asked)
    return Gist(text, _answer_in(reference, text), images_in(asked))


def _answer_in(reference: Any, question: str) -> str:
    """Spells an answer alike in every file: 18.0, a solution that ends in 18, and the letter of the option 18."""
    if isinstance(reference, list) and len(reference) == 1:
        reference = reference[0]
    if reference is None:
        return ""
    answer = reference_answer(as_written(reference))
    if letter := _LETTER.fullmatch(answer):
        option = re.search(rf"^\(?{letter[1]}[).] (.+)", question, re.MULTILINE)
        answer = option[1] if option else answer
    return " ".join(words_in(answer.replace(",", "").removesuffix(".0"))) or answer
