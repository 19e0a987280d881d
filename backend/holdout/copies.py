"""Finds the task of which a text is a near-copy, and tells that from another task of the same template."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import chain, groupby, islice, takewhile

from rollbook.backend.core.trigrams import trigrams
from rollbook.backend.holdout.gists import Gist
from rollbook.backend.holdout.texts import PARTICULAR, OwnText, Templates, Text

SAMPLED = 2000
"""The most tasks of each kind that are read to learn which text is a template's."""
_ANCHORS = 6
_RARE = 50
"""A word that more tasks than this have cannot point to a few of them."""
_DIGIT = re.compile(r"\d")
_LEAST_WORDS = 3
_QUOTABLE_WORDS = 8
"""A text of this length does not turn up in another by chance."""
_RETOUCHED_WORDS = 4
_LONGEST_ALIGNED = 300
_TYPO, _LONGEST_TYPO, _LEAST_LETTERS = 0.8, 60, 3
_SHARED_WORDS = 0.5
_OWN_TRIGRAMS, _LACKING_TRIGRAMS, _TRIGRAMS_A_WORD = 12, 0.4, 3
_OWN_STRETCH = 5
"""So many trigrams in a row change when three words do."""


class Copies:
    """The rarest words of each task point to the few that a text may copy, and then all of its words decide."""

    def __init__(self, tasks: Mapping[str, Gist], others: Callable[[], Iterable[Gist]] = tuple) -> None:
        """`tasks` are by key. `others` gives tasks like those that will be asked about, to show their templates."""
        self._tasks = [(key, text) for key, gist in tasks.items() for text in _forms_of(gist)]
        self._others = others
        self._with_word: dict[str, list[int]] = defaultdict(list)
        self._with_answer: dict[object, list[int]] = defaultdict(list)
        self._words_needed: dict[int, int] = {}
        self._whole = [task for _, task in self._tasks if not task.is_core]
        uses = Counter(word for task in self._whole for word in task.distinct)
        for number, (_, task) in enumerate(self._tasks):
            self._index(number, task, uses)
        # A task's attempts repeat its question, and a run repeats its system prompt.
        self.copied_by = lru_cache(256)(self._copied_by)
        self.quoted_in = lru_cache(256)(self._quoted_in)

    def _index(self, number: int, task: Text, uses: Counter[str]) -> None:
        rarest = sorted(
            task.distinct, key=lambda word: (uses[word], not _DIGIT.search(word), -len(word), word)
        )
        rare = min(_RARE, max(2, len(self._whole) // 20))
        anchors = [word for word in rarest[:_ANCHORS] if uses[word] <= max(rare, 2 * uses[rarest[0]])]
        self._words_needed[number] = -(-len(anchors) // 3) if uses[rarest[0]] <= rare else len(anchors)
        for word in anchors:
            self._with_word[word].append(number)
        if task.reference and len(self._with_answer[task.reference, task.particulars]) < _RARE:
            self._with_answer[task.reference, task.particulars].append(number)

    @cached_property
    def _templates(self) -> Templates:
        others = map(Text, islice(self._others(), SAMPLED))
        return Templates(chain(self._whole[:SAMPLED], others))

    def _candidates(self, text: Text) -> Iterator[tuple[str, Text]]:
        anchors = filter(self._with_word.__contains__, text.distinct)
        found = Counter(chain.from_iterable(map(self._with_word.__getitem__, anchors)))
        numbers = {number for number, count in found.items() if count >= self._words_needed[number]}
        numbers.update(self._with_answer.get((text.answer, text.particulars), ()))
        for key, task in map(self._tasks.__getitem__, sorted(numbers)):
            if task.images <= text.images:
                yield key, task

    def _copied_by(self, asked: Gist) -> str | None:
        """Returns the key of the task of which this question is a near-copy."""
        text = Text(asked)
        return next((key for key, task in self._candidates(text) if self._is_copy(text, task)), None)

    def _quoted_in(self, said: Gist) -> str | None:
        """Returns the key of a task that stands word for word in a text which is no question."""
        text = Text(said)
        return next((key for key, task in self._candidates(text) if _is_quoted(task, text)), None)

    def _is_copy(self, text: Text, task: Text) -> bool:
        if not task.is_core and _is_quoted(task, text):
            return True  # Even as an example before another question.
        if text.reference and task.reference and text.reference != task.reference:
            return False
        has_other_options = text.options and task.options and text.options != task.options
        if task.is_core and has_other_options and not (text.reference and task.reference):
            return False
        if text.words == task.words or (len(task.words) >= _LEAST_WORDS and text.place_of(task) is not None):
            return True
        if text.particulars == task.particulars:
            is_retouched = _is_retouched(text, task) and not self._is_recombined(task, text)
            if is_retouched or self._is_reworded(text, task):
                return True
        return self._lacks_only_instructions(text, task) or self._has_its_own_text(text, task)

    def _is_reworded(self, text: Text, task: Text) -> bool:
        """Says whether most words are alike, where the numbers make the task and give the same number."""
        is_sum = text.answer == task.reference and bool(
            _DIGIT.search(task.spaced) and _DIGIT.search(task.reference)
        )
        shared = len(text.distinct & task.distinct) / len(text.distinct | task.distinct)
        return is_sum and shared >= _SHARED_WORDS and task.particulars not in self._templates.particulars

    def _lacks_only_instructions(self, text: Text, task: Text) -> bool:
        start = task.place_of(text) if len(text.words) >= _LEAST_WORDS else None
        if start is None:
            return False
        before, after = task.words[:start], task.words[start + len(text.words) :]
        lacking = [*self._templates.own_words(before), *self._templates.own_words(after)]
        is_a_task = not text.runs <= self._templates.runs and task.ends_a_sentence(start)
        return is_a_task and len(lacking) <= _RETOUCHED_WORDS and not any(map(PARTICULAR.search, lacking))

    def _has_its_own_text(self, text: Text, task: Text) -> bool:
        """Says whether a long task is there with single words changed, whatever stands around either."""
        if len(task.words) < _OWN_TRIGRAMS:
            return False
        own = self._own_text(task)
        lacking, absent = own.runs - text.runs, task.distinct - text.distinct
        if len(own.runs) < _OWN_TRIGRAMS or len(lacking) > _LACKING_TRIGRAMS * len(own.runs):
            return False
        # Another name or a typo takes a word away. A sibling of the task has the same words in another order.
        if sum(absent.isdisjoint(run.split()) for run in lacking) > _TRIGRAMS_A_WORD:
            return False
        has_particulars = own.particulars <= Counter(text.particulars)
        if not has_particulars or len(absent - self._templates.words) > _RETOUCHED_WORDS:
            return False
        # Another question about the same passage differs in a stretch of words.
        stretches = groupby(run in lacking for run in trigrams(task.words))
        return not any(is_lacking and len(list(stretch)) >= _OWN_STRETCH for is_lacking, stretch in stretches)

    def _own_text(self, task: Text) -> OwnText:
        if task.own is None:
            # A common phrase, such as "for 2 hours", is no instruction.
            particulars = filter(PARTICULAR.search, self._templates.own_words(task.words, _OWN_STRETCH))
            task.own = OwnText(task.runs - self._templates.runs, Counter(particulars))
        return task.own

    def _is_recombined(self, task: Text, text: Text) -> bool:
        """Says whether a task is made only of words that many have, and the text has more or fewer of such words."""
        common = self._templates.words
        if not task.distinct <= common:
            return False
        added = Counter(text.words) - Counter(task.words)
        return len(text.words) < len(task.words) or not common.isdisjoint(added)


def _forms_of(gist: Gist) -> Iterator[Text]:
    """Yields the whole task, and its core if that is less and can stand for it."""
    whole = Text(gist)
    if whole.words:
        yield whole
    if gist.core and gist.core != gist.text:
        core = Text(gist, is_core=True)
        if _LEAST_WORDS <= len(core.words) < len(whole.words):
            yield core


def _is_quoted(task: Text, text: Text) -> bool:
    return len(task.words) >= _QUOTABLE_WORDS and text.place_of(task) is not None


def _is_retouched(text: Text, task: Text) -> bool:
    """Says whether the two differ only in typos, or in a few words that one adds. No word is put for another."""
    lengths = len(text.words), len(task.words)
    if max(lengths) - min(lengths) > _RETOUCHED_WORDS or min(lengths) < _LEAST_WORDS:
        return False
    before, after = _between_equal_ends(task.words, text.words)
    if len(before) > _LONGEST_ALIGNED or len(set(before) ^ set(after)) > 2 * _RETOUCHED_WORDS:
        return False
    changed = {"insert": 0, "delete": 0}
    for change, start, end, new_start, new_end in SequenceMatcher(None, before, after, False).get_opcodes():
        old, new = before[start:end], after[new_start:new_end]
        if change == "replace" and not _is_typo(old, new):
            return False
        if change in changed:
            changed[change] += len(old) + len(new)
    # Words that are taken out in one place and put in at another may turn a question round.
    return not all(changed.values()) and sum(changed.values()) <= _RETOUCHED_WORDS


def _between_equal_ends(one: list[str], other: list[str]) -> tuple[list[str], list[str]]:
    start = sum(takewhile(bool, map(operator.eq, one, other)))
    one, other = one[start:], other[start:]
    end = sum(takewhile(bool, map(operator.eq, reversed(one), reversed(other))))
    return one[: len(one) - end], other[: len(other) - end]


def _is_a_slip(word: str, typed: str) -> bool:
    """Says whether one letter is lost or added, or two have changed places."""
    ours, theirs = _between_equal_ends(list(word), list(typed))
    is_swapped = len(ours) == 2 and ours == theirs[::-1]
    return max(len(word), len(typed)) >= _LEAST_LETTERS and (is_swapped or len(ours) + len(theirs) == 1)


def _is_typo(old: list[str], new: list[str]) -> bool:
    before, after = "".join(old), "".join(new)
    if any(map(PARTICULAR.search, old + new)) or len(before + after) > 2 * _LONGEST_TYPO:
        return False
    if _is_a_slip(before, after):
        return True
    letters = SequenceMatcher(None, before, after)
    return letters.quick_ratio() >= _TYPO and letters.ratio() >= _TYPO
