"""A question as words and signs, and the part of it that comes from a template."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from rollbook.backend.core.trigrams import MANY_TASKS, trigrams, words_in
from rollbook.backend.holdout.gists import Gist

_SENTENCE_END = re.compile(r"""[?!;\n"]|[.:](?!\d)""")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
# Tags, Markdown's bold, and the punctuation of Chinese and Japanese.
_LAYOUT = re.compile(r"</?[A-Za-z_]\w{2,30}>|\*\*(?!\d)|[\u3001-\u303f\uff01\uff1a\uff1f]", re.MULTILINE)
_SIGN = re.compile(r"([(){}\[\]<>+*/^=|&%]|(?<![^\W\d])-|-(?![^\W\d]))")
PARTICULAR = re.compile(r"\d|^\W")
"""Matches a number or a sign. One of those that differs makes another task."""


class OwnText(NamedTuple):
    """What is left of a task without its template."""

    runs: set[str]
    particulars: Counter[str]


def _words(text: str) -> list[str]:
    """Each sign is a word too, since some tasks are made of little else."""
    parts = _SIGN.split(text)
    return [word for at, part in enumerate(parts) for word in ([part] if at % 2 else words_in(part))]


class Text:
    own: OwnText | None = None

    def __init__(self, gist: Gist, *, is_core: bool = False) -> None:
        self.reference, self.images, self.options = gist.reference, set(gist.images), gist.options
        self.answer, self.is_core = gist.reference or gist.replied, is_core
        self._text = _LAYOUT.sub("\n", _THOUSANDS.sub("", gist.core if is_core else gist.text))
        self.words = _words(self._text)
        self.distinct = set(self.words)

    @cached_property
    def particulars(self) -> tuple[str, ...]:
        return tuple(sorted(filter(PARTICULAR.search, self.words)))

    @cached_property
    def runs(self) -> set[str]:
        return set(trigrams(self.words))

    @cached_property
    def spaced(self) -> str:
        return f" {' '.join(self.words)} "

    @cached_property
    def _sentence_ends(self) -> set[int]:
        return set(accumulate(len(_words(sentence)) for sentence in _SENTENCE_END.split(self._text)))

    def ends_a_sentence(self, words: int) -> bool:
        """Says whether so many words from its start are whole sentences."""
        return words in (0, len(self.words)) or words in self._sentence_ends

    def place_of(self, other: "Text") -> int | None:
        """Returns how many words come before the other text, if that stands in this one and ends a sentence.

        The core of a task must also begin one.
        """
        at, before, counted_to = self.spaced.find(other.spaced), 0, 0
        while at >= 0:
            before, counted_to = before + self.spaced.count(" ", counted_to, at), at
            end = before + len(other.words)
            if self.ends_a_sentence(end) and (self.ends_a_sentence(before) or not other.is_core):
                return before
            at = self.spaced.find(other.spaced, at + 1)
        return None


class Templates:
    """What many different tasks share. It says nothing about which task a text is."""

    def __init__(self, texts: Iterable[Text]) -> None:
        different = {text.spaced: text for text in texts}.values()
        many = min(MANY_TASKS, max(3, len(different) // 2 + 1))
        runs = Counter(run for text in different for run in text.runs)
        self.runs = {run for run, count in runs.items() if count >= many}
        words = Counter(word for text in different for word in text.distinct)
        self.words = {word for word, count in words.items() if count >= many}
        numbers = Counter(text.particulars for text in different)
        self.particulars = {each for each, count in numbers.items() if count >= many}

    def own_words(self, words: list[str], least_runs: int = 1) -> list[str]:
        """Returns the words outside every stretch of at least so many shared trigrams."""
        shared, at = set[int](), 0
        for is_shared, runs in groupby(trigrams(words), self.runs.__contains__):
            count = len(list(runs))
            if is_shared and count >= least_runs:
                shared.update(range(at, at + count + 2))
            at += count
        return [word for at, word in enumerate(words) if at not in shared]
