"""What a task asks, as far as its near-copies can be known by that."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import dropwhile, pairwise
from string import ascii_uppercase
from typing import Any, NamedTuple

from rollbook.backend.core.trigrams import MANY_TASKS, words_in
from rollbook.backend.scoring.graders.reading import reference_answer
from rollbook.db.jsontext import as_written, digest
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode, Json, Message
from rollbook.db.records.identity import opening_messages, reference_of, shown_task

_OPTION = re.compile(r"(?<!\S)\(?([A-Z])[).] ")
_LETTER = re.compile(r"\(?([A-Z])\)?")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,30}(?:\.\d{1,30})?(?!\d)")
_AFTER_A_SENTENCE = re.compile(r"(?<=[.?!:])\s+|\s*\n\s*")
_WORDS_BESIDE_A_NUMBER = 2
_WORDS_IN_AN_INSTRUCTION = 6
_END_OF_A_REPLY = 200


class Gist(NamedTuple):
    text: str
    """With its options in alphabetical order."""
    reference: str = ""
    """Its right answer, or nothing where that is not known."""
    images: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    core: str = ""
    """The text without its options, and after `with_cores` without the instructions that its file's tasks share."""
    replied: str = ""
    """For an episode with no reference: the last number in its last reply."""

    @classmethod
    def from_json(cls, stored: Json) -> "Gist":
        return cls(**stored)._replace(images=tuple(stored["images"]), options=tuple(stored["options"]))


def of_task(task: Task) -> Gist:
    if task.scenario and not task.has_prompt:
        return of_text(as_written(task.scenario))
    return _of_turns(question_turns(task.messages), task.reference)


def of_episode(episode: Episode) -> Gist:
    """A simulated user's opening words vary, so what it was told stands for them."""
    if episode.scenario:
        return of_text(episode.scenario)
    opening = shown_task(episode) or opening_messages(episode)
    if isinstance(opening, str):
        opening = [Message(role="user", content=opening)]
    gist = _of_turns(question_turns(opening), reference_of(episode))
    replies = [said.content for said in episode.messages if said.role == "assistant"]
    if gist.reference or not replies:
        return gist
    return gist._replace(replied="".join(_numbers_in(replies[-1][-_END_OF_A_REPLY:])[-1:]))


def of_text(text: str, reference: Any = None, images: tuple[str, ...] = ()) -> Gist:
    before, options, after = _split_at_options(text)
    in_order = "\n".join(filter(None, [before, *sorted(options), after]))
    plain = tuple(sorted(" ".join(words_in(option)) for option in options))
    return Gist(in_order, _answer_in(reference, options), images, plain, f"{before}\n{after}".strip())


def with_cores(tasks: Sequence[Gist]) -> list[Gist]:
    """Takes the sentences that a file's tasks share off both ends of each, since another file may word them anew."""
    sentences = [_AFTER_A_SENTENCE.split(task.core) for task in tasks]
    uses = Counter(sentence for each in sentences for sentence in set(each))
    most = max(2, len(tasks) // 2 + 1)

    def is_instruction(sentence: str) -> bool:
        is_long = len(sentence.split()) >= _WORDS_IN_AN_INSTRUCTION
        return uses[sentence] >= most or (is_long and uses[sentence] >= MANY_TASKS)

    found = []
    for task, each in zip(tasks, sentences, strict=True):
        from_the_end = dropwhile(is_instruction, reversed(list(dropwhile(is_instruction, each))))
        found.append(task._replace(core="\n".join(reversed(list(from_the_end)))))
    return found


def question_turns(opening: Sequence[Message]) -> list[Message]:
    """The question is what the user says last, after any system prompt and examples."""
    answers = [at for at, said in enumerate(opening) if said.role == "assistant"]
    return [said for said in opening[max(answers, default=-1) + 1 :] if said.role == "user"]


def images_in(messages: Sequence[Message]) -> tuple[str, ...]:
    return tuple(digest(image.url) for said in messages for image in said.images)


def _of_turns(asked: Sequence[Message], reference: Any) -> Gist:
    return of_text("\n".join(said.content for said in asked), reference, images_in(asked))


def _split_at_options(text: str) -> tuple[str, list[str], str]:
    """Returns what stands before the last options that are lettered from A on, those, and what follows them."""
    marks: list[re.Match[str]] = []
    for mark in _OPTION.finditer(text):
        if mark[1] == "A":
            marks = [mark]
        elif marks and ascii_uppercase.index(mark[1]) == len(marks):
            marks.append(mark)
    if len(marks) < 2:
        return text, [], ""
    last, _, after = text[marks[-1].end() :].partition("\n")
    options = [text[mark.end() : following.start()].strip() for mark, following in pairwise(marks)]
    return text[: marks[0].start()], [*options, last.strip()], after


def _answer_in(reference: Any, options: list[str]) -> str:
    """Spells an answer alike in every file: 18, $18.00, a solution that ends in 18, and the letter of that option."""
    if isinstance(reference, list) and len(reference) == 1:
        reference = reference[0]
    if reference is None:
        return ""
    answer = reference_answer(as_written(reference))
    letter = _LETTER.fullmatch(answer)
    if letter and ascii_uppercase.index(letter[1]) < len(options):
        answer = options[ascii_uppercase.index(letter[1])]
    numbers = _numbers_in(answer)
    if len(numbers) == 1 and len(answer.split()) <= 1 + _WORDS_BESIDE_A_NUMBER:
        return numbers[0]
    return " ".join(words_in(answer)) or answer


def _numbers_in(text: str) -> list[str]:
    return [f"{Decimal(number).normalize():f}" for number in _NUMBER.findall(text.replace(",", ""))]
