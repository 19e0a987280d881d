"""Finds the task of which a text is a near-copy, and tells that from another task of the same template."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import accumulate, chain, groupby, islice

from rollbook.backend.core.trigrams import MANY_TASKS, trigrams, words_in
from rollbook.backend.holdout.gists import Gist

SAMPLED = 2000
"""The most tasks of each kind that are read to learn which text is a template's."""
_ANCHORS = 6
_RARE = 50
"""A word that more tasks than this have cannot point to a few of them."""
_SENTENCE_END = re.compile(r"""[?!;\n"<>]|[.:](?!\d)""")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_WIDE_STOPS = re.compile(r"[\u3001-\u303f\uff01\uff1a\uff1f]")
"""The punctuation of Chinese and Japanese."""
_DIGIT = re.compile(r"\d")
_LEAST_WORDS = 3
_QUOTABLE_WORDS = 8
"""A text of this length does not turn up in another by chance."""
_RETOUCHED_WORDS = 4
_LONGEST_ALIGNED = 300
_TYPO = 0.8
_SHARED_WORDS = 0.5
_OWN_TRIGRAMS, _SHARED_TRIGRAMS = 12, 0.6
_OWN_STRETCH = 5
"""So many trigrams in a row change when three words do."""


class _Text:
    def __init__(self, gist: Gist) -> None:
        self.reference, self.images = gist.reference, set(gist.images)
        self._text = _WIDE_STOPS.sub("\n", _THOUSANDS.sub("", gist.text))
        self.words = words_in(self._text)
        self.distinct = set(self.words)

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        return tuple(sorted(filter(_DIGIT.search, self.words)))

    @cached_property
    def spaced(self) -> str:
        return f" {' '.join(self.words)} "

    @cached_property
    def _sentence_ends(self) -> set[int]:
        return set(accumulate(len(words_in(sentence)) for sentence in _SENTENCE_END.split(self._text)))

    def place_of(self, other: "_Text") -> int | None:
        """Returns how many words come before the other text, if that stands in this one and ends a sentence."""
        at, before, counted_to = self.spaced.find(other.spaced), 0, 0
        while at >= 0:
            before, counted_to = before + self.spaced.count(" ", counted_to, at), at
            end = before + len(other.words)
            if end == len(self.words) or end in self._sentence_ends:
                return before
            at = self.spaced.find(other.spaced, at + 1)
        return None


class _Templates:
    """What many different tasks share. It says nothing about which task a text is."""

    def __init__(self, texts: Iterable[_Text]) -> None:
        different = {text.spaced: text for text in texts}.values()
        many = min(MANY_TASKS, max(3, len(different) // 2 + 1))
        runs = Counter(run for text in different for run in set(trigrams(text.words)))
        self.runs = {run for run, count in runs.items() if count >= many}
        numbers = Counter(text.numbers for text in different)
        self.numbers = {each for each, count in numbers.items() if count >= many}

    def own_words(self, words: list[str]) -> list[str]:
        shared = {
            at + step for at, run in enumerate(trigrams(words)) if run in self.runs for step in range(3)
        }
        return [word for at, word in enumerate(words) if at not in shared]


class Copies:
    """The rarest words of each task point to the few that a text may copy, and then all of its words decide."""

    def __init__(self, tasks: Mapping[str, Gist], others: Callable[[], Iterable[Gist]] = tuple) -> None:
        """`tasks` are by key. `others` gives tasks like those that will be asked about, to show their templates."""
        self._tasks = {key: text for key, gist in tasks.items() if (text := _Text(gist)).words}
        self._others = others
        self._with_word: dict[str, list[str]] = defaultdict(list)
        self._with_answer: dict[object, list[str]] = defaultdict(list)
        self._words_needed: dict[str, int] = {}
        uses = Counter(word for task in self._tasks.values() for word in task.distinct)
        for key, task in self._tasks.items():
            self._index(key, task, uses)
        # A task's attempts repeat its question, and a run repeats its system prompt.
        self.copied_by = lru_cache(256)(self._copied_by)
        self.quoted_in = lru_cache(256)(self._quoted_in)

    def _index(self, key: str, task: _Text, uses: Counter[str]) -> None:
        rarest = sorted(
            task.distinct, key=lambda word: (uses[word], not _DIGIT.search(word), -len(word), word)
        )
        rare = min(_RARE, max(2, len(self._tasks) // 20))
        anchors = [word for word in rarest[:_ANCHORS] if uses[word] <= max(rare, 2 * uses[rarest[0]])]
        self._words_needed[key] = -(-len(anchors) // 3) if uses[rarest[0]] <= rare else len(anchors)
        for word in anchors:
            self._with_word[word].append(key)
        if task.reference and len(self._with_answer[task.reference, task.numbers]) < _RARE:
            self._with_answer[task.reference, task.numbers].append(key)

    @cached_property
    def _templates(self) -> _Templates:
        others = map(_Text, islice(self._others(), SAMPLED))
        return _Templates(chain(islice(self._tasks.values(), SAMPLED), others))

    def _candidates(self, text: _Text) -> Iterator[tuple[str, _Text]]:
        anchors = filter(self._with_word.__contains__, text.distinct)
        found = Counter(chain.from_iterable(map(self._with_word.__getitem__, anchors)))
        keys = {key for key, count in found.items() if count >= self._words_needed[key]}
        if text.reference:
            keys.update(self._with_answer.get((text.reference, text.numbers), ()))
        for key in sorted(keys):
            if self._tasks[key].images <= text.images:
                yield key, self._tasks[key]

    def _copied_by(self, asked: Gist) -> str | None:
        """Returns the key of the task of which this question is a near-copy."""
        text = _Text(asked)
        return next((key for key, task in self._candidates(text) if self._is_copy(text, task)), None)

    def _quoted_in(self, said: Gist) -> str | None:
        """Returns the key of a task that stands word for word in a text which is no question."""
        text = _Text(said)
        return next((key for key, task in self._candidates(text) if _is_quoted(task, text)), None)

    def _is_copy(self, text: _Text, task: _Text) -> bool:
        if _is_quoted(task, text):
            return True  # Even as an example before another question.
        if text.reference and task.reference and text.reference != task.reference:
            return False
        if text.words == task.words or (len(task.words) >= _LEAST_WORDS and text.place_of(task) is not None):
            return True
        if text.numbers == task.numbers and (_is_retouched(text, task) or self._is_reworded(text, task)):
            return True
        return self._lacks_only_instructions(text, task) or self._has_its_own_text(text, task)

    def _is_reworded(self, text: _Text, task: _Text) -> bool:
        """Says whether most words are alike, where the numbers make the task and give the same number."""
        is_sum = bool(task.numbers and text.reference and _DIGIT.search(task.reference))
        shared = len(text.distinct & task.distinct) / len(text.distinct | task.distinct)
        return is_sum and shared >= _SHARED_WORDS and task.numbers not in self._templates.numbers

    def _lacks_only_instructions(self, text: _Text, task: _Text) -> bool:
        start = task.place_of(text) if len(text.words) >= _LEAST_WORDS else None
        if start is None:
            return False
        before, after = task.words[:start], task.words[start + len(text.words) :]
        lacking = [*self._templates.own_words(before), *self._templates.own_words(after)]
        is_a_task = any(run not in self._templates.runs for run in trigrams(text.words))
        return is_a_task and len(lacking) <= _RETOUCHED_WORDS and not any(map(_DIGIT.search, lacking))

    def _has_its_own_text(self, text: _Text, task: _Text) -> bool:
        """Says whether a long task is there with single words changed, whatever stands around either."""
        if len(task.words) < _OWN_TRIGRAMS:
            return False
        templates, theirs = self._templates, set(trigrams(text.words))
        if not set(filter(_DIGIT.search, templates.own_words(task.words))) <= text.distinct:
            return False
        runs = trigrams(task.words)
        own = [run for run in runs if run not in templates.runs]
        if len(own) < _OWN_TRIGRAMS or sum(run in theirs for run in own) < _SHARED_TRIGRAMS * len(own):
            return False
        # Another question about the same passage differs in a stretch of words.
        stretches = groupby(run not in theirs and run not in templates.runs for run in runs)
        return not any(is_lacking and len(list(stretch)) >= _OWN_STRETCH for is_lacking, stretch in stretches)


def _is_quoted(task: _Text, text: _Text) -> bool:
    return len(task.words) >= _QUOTABLE_WORDS and text.place_of(task) is not None


def _is_retouched(text: _Text, task: _Text) -> bool:
    """Says whether the two differ only in typos, or in a few words that one adds. No word is put for another."""
    if abs(len(text.words) - len(task.words)) > _RETOUCHED_WORDS or len(task.words) > _LONGEST_ALIGNED:
        return False
    if min(len(text.words), len(task.words)) < _LEAST_WORDS:
        return False
    changed = {"insert": 0, "delete": 0}
    for change, start, end, other_start, other_end in SequenceMatcher(
        None, task.words, text.words, False
    ).get_opcodes():
        old, new = task.words[start:end], text.words[other_start:other_end]
        if change == "replace" and not _is_typo(old, new):
            return False
        if change in changed:
            changed[change] += len(old) + len(new)
    # Words that are taken out in one place and put in at another may turn a question round.
    return not all(changed.values()) and sum(changed.values()) <= _RETOUCHED_WORDS


def _is_typo(old: list[str], new: list[str]) -> bool:
    if any(map(_DIGIT.search, old + new)):
        return False
    return SequenceMatcher(None, "".join(old), "".join(new)).ratio() >= _TYPO
