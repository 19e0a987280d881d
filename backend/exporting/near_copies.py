"""`--dedupe-near`: finds the episodes that nearly repeat an earlier one."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from rensa import RMinHash

from rollbook.backend.core.trigrams import ANSWER, PROMPT, SharedText, said_by, trigrams, words_in
from rollbook.db.jsontext import digest
from rollbook.db.records import Message
from rollbook.db.scratch import Scratch

NEAR = 0.7
"""The least Jaccard similarity of two near-copies' trigrams."""
_HASHES, _BAND = 120, 3
_RETOUCHED_WORDS = 4
_SHORT_ANSWER = 5
_OWN_STRETCH = 5
"""So many trigrams in a row change when three words do."""


class _Text:
    """One side of a conversation."""

    def __init__(self, words: list[str], shared: SharedText) -> None:
        self.words, self.runs = words, set(trigrams(words))
        self.own_runs = self.runs - shared.by_many

    def is_like(self, other: "_Text") -> bool:
        if _similarity(self.runs, other.runs) < NEAR:
            return False
        # What is left of a template's task is short, so one typo is much of it.
        return _similarity(self.own_runs, other.own_runs) >= NEAR or self._is_retouched(other)

    def differs_in_a_word(self, other: "_Text") -> bool:
        """Whether one word is put for another, in texts that share more than a template."""
        changed = max(len(self.runs - other.runs), len(other.runs - self.runs))
        return (
            changed <= 3 <= len(self.own_runs & other.own_runs) and _similarity(self.runs, other.runs) >= NEAR
        )

    def has_own_stretch(self, other: "_Text") -> bool:
        """Whether three or more words in a row are not in the other text."""
        theirs = set(trigrams(["", "", *other.words, "", ""]))
        is_shared = (run in theirs for run in trigrams(["", "", *self.words, "", ""]))
        return any(not shared and len(list(runs)) >= _OWN_STRETCH for shared, runs in groupby(is_shared))

    def _is_retouched(self, other: "_Text") -> bool:
        """Whether one text is the other with typos or a few more words, and no word is put for another."""
        mine, theirs = Counter(self.words), Counter(other.words)
        fewer, more = sorted([list((mine - theirs).elements()), list((theirs - mine).elements())], key=len)
        return len(more) <= _RETOUCHED_WORDS and all(get_close_matches(word, more, 1, 0.75) for word in fewer)


class Signature(NamedTuple):
    prompt: _Text
    answer: _Text
    buckets: list[bytes]
    """A near-copy very likely has one of these too."""

    def is_like(self, prompt: _Text, answer: _Text) -> bool:
        if not self.prompt.is_like(prompt):
            return False
        if not (self.answer.is_like(answer) or self.answer.differs_in_a_word(answer)):
            return False
        # Different tasks often have the same short answer, such as a label, so it is no evidence.
        if len(answer.words) <= _SHORT_ANSWER:
            return not (self.prompt.has_own_stretch(prompt) and prompt.has_own_stretch(self.prompt))
        return True


class NearCopies:
    """MinHash finds the earlier episodes that may be alike, and their words decide."""

    def __init__(self, scratch: Scratch, shared: SharedText) -> None:
        self._scratch, self._shared, self._count = scratch, shared, 0
        self._earlier = lru_cache(32)(self._read)

    def signature(self, messages: Sequence[Message], outcome: object) -> Signature:
        """Episodes of another `outcome` differ where it matters, however little."""
        prompt, answer = (_Text(words_in(said_by(messages, side)), self._shared) for side in (PROMPT, ANSWER))
        # Tasks of one template differ in little but these, so they must be equal.
        numbers = sorted(set(re.findall(r"\d+", said_by(messages, ["user"]))))
        particulars = digest([outcome, numbers, [image.url for said in messages for image in said.images]])
        buckets = _buckets(particulars, prompt.runs, answer.runs)
        if (prompt.own_runs, answer.own_runs) != (prompt.runs, answer.runs):
            # A long template puts all of its tasks into the same buckets, of which each holds only one.
            buckets += _buckets(particulars, prompt.own_runs, answer.own_runs)
        return Signature(prompt, answer, buckets)

    def holds(self, signature: Signature) -> bool:
        names = dict.fromkeys(filter(None, map(self._scratch.recall, signature.buckets)))
        return any(signature.is_like(*self._earlier(name)) for name in names)

    def add(self, signature: Signature) -> None:
        self._count += 1
        name = f"words {self._count}"
        words = "\n".join(" ".join(side.words) for side in (signature.prompt, signature.answer))
        self._scratch.remember(name.encode(), words)
        for bucket in signature.buckets:
            self._scratch.remember(bucket, name)

    def _read(self, name: str) -> list[_Text]:
        words = self._scratch.recall(name.encode()) or ""
        return [_Text(side.split(), self._shared) for side in words.split("\n")]


def _buckets(particulars: str, *sides: set[str]) -> list[bytes]:
    """Each bucket depends on both sides, so that a common answer does not put all episodes into one."""
    hashes = []
    for runs in sides:
        minhash = RMinHash(_HASHES, 0)
        minhash.update(list(runs))
        hashes.append(minhash.digest())
    return [
        f"{at} {particulars} {[side[at : at + _BAND] for side in hashes]}".encode()
        for at in range(0, _HASHES, _BAND)
    ]


def _similarity(one: set[str], other: set[str]) -> float:
    """Two empty sets have nothing in common."""
    common = len(one & other)
    return common / (len(one) + len(other) - common) if common else 0.0
