"""A question's options in the shapes that files give them, and which of them a reference means."""

import hashlib
import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.tasks.cells import Row, is_empty, text_of
from rollbook.backend.tasks.fields import choice_of

BY_LETTER, BY_TEXT = "a letter", "a choice's text"
FROM_ZERO, FROM_ONE = "an index from 0", "an index from 1"

_INDEX = re.compile(r"[0-9]{1,2}")
_LETTER = re.compile(r"(?i:(?:option|choice)[ _]?)?\(?([A-Za-z])[).]?")
_LETTERED = re.compile(r"\(?([A-Z])(?:\)|[.:]\s)\s*(.+)", re.DOTALL)
_LETTER_IN_TEXT = re.compile(r"(?:^|(?<=[\s,;]))\(?([A-Za-z])(?: ?\)|[.:]\s)")
_OF_THE_ABOVE = re.compile(r"(?:all|none|both|neither) of (?:the above|these)", re.IGNORECASE)
_TEXT_KEYS = ("text", "content", "value", "option", "choice", "answer")
_LABEL_KEYS = ("label", "key", "letter")
_MARK_KEYS = ("is_correct", "isCorrect", "correct")


class Choices(NamedTuple):
    texts: list[str]
    labels: list[str]
    """What the file calls them. A model always sees letters."""
    right: tuple[str, ...] = ()
    """The texts of the right ones, where the options themselves say which those are."""

    def readings(self, reference: str) -> dict[str, int]:
        """The choice that a reference means, by each way in which it can be read."""
        given, found = reference.strip(), {}
        letter = _LETTER.fullmatch(given)
        if (label := (letter[1] if letter else given).upper()) in self.labels:
            found[BY_LETTER] = self.labels.index(label)
        folded = [text.casefold() for text in self.texts]
        if (own := _LETTERED.fullmatch(given)) and given not in self.texts and own[2] in self.texts:
            given = own[2]
        if given in self.texts:
            found[BY_TEXT] = self.texts.index(given)
        elif folded.count(given.casefold()) == 1:
            found[BY_TEXT] = folded.index(given.casefold())
        if _INDEX.fullmatch(given) and given not in self.labels:
            for way, index in ((FROM_ZERO, int(given)), (FROM_ONE, int(given) - 1)):
                if 0 <= index < len(self.texts):
                    found[way] = index
        return found

    def lines(self) -> str:
        return "\n".join(f"{ascii_uppercase[at]}) {text}" for at, text in enumerate(self.texts))

    def are_in(self, question: str) -> bool:
        """Returns whether the question already lists them under the letters that they would be given."""
        starts: dict[str, list[int]] = {}
        for mark in _LETTER_IN_TEXT.finditer(question):
            starts.setdefault(mark[1], []).append(mark.end())
        return all(
            any(_is_option(text, letter, question, start) for start in starts.get(letter, []))
            for letter, text in zip(ascii_uppercase, self.texts, strict=False)
        )

    def mixed(self, question: str) -> "Choices":
        """Returns them in an order that follows from the texts alone, and so says nothing of the answer."""

        def rank(text: str) -> tuple[bool, bytes]:
            drawn = hashlib.blake2b(f"{question.strip()}\0{text}".encode(errors="replace"), digest_size=8)
            return bool(_OF_THE_ABOVE.match(text)), drawn.digest()

        texts = sorted(set(self.texts))
        if not all(map(_LETTER.fullmatch, texts)):  # "A) C" would only confuse.
            texts.sort(key=rank)
        return Choices(texts, list(ascii_uppercase[: len(texts)]), self.right)


def _is_option(text: str, letter: str, question: str, start: int) -> bool:
    # Some files list only the letters, since the question has the texts.
    if text.strip("().") == letter:
        return True
    return question[start : start + len(text) + 8].lstrip().startswith(text)


def read_choices(row: Row, columns: Sequence[str], right: str = "") -> Choices | None:
    """Returns a row's options, if it has any. `right` is the one of `columns` that holds the right answer."""
    cells = {column: row.get(column) for column in columns}
    if len(columns) > 1 and right:
        given = _beside_wrong_ones(cells, right)
    elif len(columns) > 1:
        given = _Given([], list(cells.values()))
    elif is_empty(cell := literal(cells[columns[0]])):
        return None
    else:
        given = _in_one_cell(cell)
    items = list(given.items)
    while items and is_empty(items[-1]):  # A question with fewer choices than the others.
        items.pop()
    if any(map(is_empty, items)):
        raise BadRecord("one of the choices is empty. Fill it in, or move the later ones up.")
    if len(items) > len(ascii_uppercase):
        raise BadRecord(f"there are {len(items)} choices, and letters for only {len(ascii_uppercase)}.")
    if not items:
        return None
    texts = _unlettered([text_of(item, "choice").strip() for item in items])
    labels = [str(label).strip().upper() for label in given.labels or ascii_uppercase][: len(texts)]
    best = max(given.scores, default=0)
    right_texts = [text for text, score in zip(texts, given.scores, strict=False) if 0 < score == best]
    return Choices(texts, labels, tuple(right_texts))


class _Given(NamedTuple):
    labels: Sequence[Any]
    items: Sequence[Any]
    scores: Sequence[float] = ()


def _beside_wrong_ones(cells: dict[str, Any], right: str) -> _Given:
    if is_empty(cells[right]):
        raise BadRecord(f"the right answer ('{right}') is empty. Fill it in, or remove the row.")
    others = [cell for column, cell in cells.items() if column != right]
    # Among several columns, a cell such as [1, 2] is one answer.
    if len(others) == 1 and isinstance(listed := literal(others[0]), list):
        others = listed
    wrong = [cell for cell in others if not is_empty(cell)]
    if not wrong:
        raise BadRecord(
            f"there is no wrong answer beside the right one. Add one, or use {choice_of('choices', 'none')}."
        )
    return _Given([], [cells[right], *wrong], [1])


def _in_one_cell(cell: Any) -> _Given:
    if isinstance(cell, list) and all(isinstance(item, dict) for item in cell):
        texts, labels, marks = (_under(cell, keys) for keys in (_TEXT_KEYS, _LABEL_KEYS, _MARK_KEYS))
        return _Given(labels, texts or cell, marks if _are_scores(marks) else ())
    if isinstance(cell, list):
        return _Given([], cell)
    found = None
    if isinstance(cell, dict):
        found = _in_object(cell)
    elif isinstance(cell, str):
        found = _in_text(cell.strip())
    if found is None:
        raise BadRecord(
            f'the choices must be a list such as ["yes", "no"], not {shown(cell)}. '
            f"If these are not choices, use {choice_of('choices', 'none')}."
        )
    return found


def _under(objects: list[dict[str, Any]], keys: Sequence[str]) -> list[Any]:
    """Returns the objects' values under the first of the keys that they all have."""
    for key in keys:
        if all(key in each for each in objects):
            return [each[key] for each in objects]
    return []


def _in_object(cell: dict[str, Any]) -> _Given | None:
    if _are_parallel(cell.get("label"), cell.get("text")):
        return _Given(cell["label"], cell["text"])
    if _are_parallel(cell.get("labels"), cell.get("choices")) and _are_scores(cell["labels"]):
        return _Given([], cell["choices"], cell["labels"])
    # Parquet gives each row the keys of all the others too.
    scores = {text: score for text, score in cell.items() if score is not None}
    is_lettered = "".join(sorted(cell)).upper() == ascii_uppercase[: len(cell)]
    if _are_scores(list(scores.values())) and not (is_lettered and {*scores.values()} - {0, 1}):
        return _Given([], list(scores), list(scores.values()))
    if all(len(label) == 1 for label in cell):
        return _Given(sorted(cell), [cell[label] for label in sorted(cell)])
    return None


def _are_parallel(one: Any, other: Any) -> bool:
    return isinstance(one, list) and isinstance(other, list) and len(one) == len(other)


def _are_scores(values: Sequence[Any]) -> bool:
    return bool(values) and all(isinstance(value, int | float) and 0 <= value <= 1 for value in values)


def _in_text(text: str) -> _Given | None:
    """Reads options that follow their letters, as in `a) 3, b) 4`, or that lines, bars or semicolons divide."""
    marks: list[re.Match[str]] = []
    for mark in _LETTER_IN_TEXT.finditer(text):
        if ord(mark[1].upper()) - ord("A") == len(marks):
            marks.append(mark)
    if len(marks) > 1 and marks[0].start() == 0:
        ends = [*(mark.start() for mark in marks[1:]), len(text)]
        return _Given(
            [], [text[mark.end() : end].strip(" \n,;") for mark, end in zip(marks, ends, strict=True)]
        )
    for divider in "\n|;":
        if divider in text:
            return _Given([], text.split(divider))
    return None


def _unlettered(texts: list[str]) -> list[str]:
    """Choices that each begin with their own letter would otherwise show it twice."""
    found = [match for text in texts if (match := _LETTERED.fullmatch(text))]
    if "".join(match[1] for match in found) == ascii_uppercase[: len(texts)]:
        return [match[2] for match in found]
    return texts
