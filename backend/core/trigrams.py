"""Texts as runs of three words, and the runs that many tasks share because they come from one template."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from rollbook.db.derived.search import fold_case
from rollbook.db.jsontext import as_text, digest
from rollbook.db.records import Message

PROMPT, ANSWER = ("user", "tool"), ("assistant",)
"""The roles on each side of a conversation."""
MANY_TASKS = 10
_MOST_COUNTED = 2_000_000
_WORD = re.compile(r"[\u2e80-\ud7ff]|[^\W\u2e80-\ud7ff]+|[-+*/^=<>](?= ?\d)")
_ID_OR_TIME = re.compile(r"\b(?=[a-f]*\d)[\da-f]{8}[\da-f-]*\b|\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+Z?")
# Accents, and the vowel marks that Hebrew and Arabic mostly go without.
_OPTIONAL_MARKS = re.compile(r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0652]")
# Unicode does not split these letters into a plain one and an accent.
_PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"})


def words_in(text: str) -> list[str]:
    """Returns the words of a text, whatever their case and accents."""
    text = fold_case(text)
    if not text.isascii():
        plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", text)).translate(_PLAIN_LETTERS)
        text = unicodedata.normalize("NFC", plain)
    return _WORD.findall(text)


def trigrams(words: Sequence[str]) -> list[str]:
    """Returns each run of three words, in order. A shorter text is one run."""
    return [" ".join(words[at : at + 3]) for at in range(max(1, len(words) - 2))]


def said_by(messages: Sequence[Message], roles: Sequence[str]) -> str:
    """Returns what these roles said and called, without ids and times."""
    texts = []
    for message in messages:
        if message.role in roles:
            texts += [
                message.content,
                *(f"{call.name} {as_text(call.arguments)}" for call in message.tool_calls),
            ]
    return _ID_OR_TIME.sub("", "\n".join(texts))


class SharedText:
    """Counts how many different tasks hold each trigram. Tries at one task count once."""

    def __init__(self, conversations: Iterable[Sequence[Message]]) -> None:
        uses: Counter[str] = Counter()
        tasks: set[str] = set()
        for messages in conversations:
            task = digest(words_in(said_by(messages, ["user"])))
            if task not in tasks:
                tasks.add(task)
                uses.update(
                    {run for side in (PROMPT, ANSWER) for run in trigrams(words_in(said_by(messages, side)))}
                )
            if len(uses) > _MOST_COUNTED:
                break
        # What only two tasks share may well be a copy.
        most = max(3, len(tasks) // 2 + 1)
        self.by_most = {run for run, count in uses.items() if count >= most}
        self.by_many = {run for run, count in uses.items() if count >= min(most, MANY_TASKS)}
