"""How much of a message is left in what a client has made of it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rollbook.db.records import Message

DISTINCT_ID = 16
"""A call's id of this length belongs to no other call."""
ALIKE = 0.7
GIST_LENGTH = 80
LONG_GIST = 30
"""A gist of this length is not in another text by chance."""
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_LONGEST_TEXT = 100_000


def words_of(text: str) -> list[str]:
    """Returns the same for a text, and for that text inside JSON or Python's quotes."""
    return _WORD.findall(_ESCAPED_SPACE.sub(" ", text[:_LONGEST_TEXT]).lower())


def said_in(message: Message) -> str:
    """Returns its text with its calls, which a client may write out as text."""
    calls = (text for call in message.tool_calls for text in (call.name, *_values(call.arguments)))
    return " ".join([message.content, *calls])


def likeness(original: Message, copy: Message) -> float:
    """Returns the share of the shorter one's words that the other has, or 2 if the copy names a call by its id.

    It is 1 for a copy that was only appended to, trimmed, or wrapped in other words.
    """
    sent_ids = [call.id for call in copy.tool_calls]
    ids = [call.id for call in original.tool_calls if len(call.id) >= DISTINCT_ID]
    if any(each in sent_ids or each in copy.content for each in ids):
        return 2
    ours, theirs = Counter(words_of(said_in(original))), Counter(words_of(said_in(copy)))
    shorter = min(ours.total(), theirs.total())
    return (ours & theirs).total() / shorter if shorter else 0


def share_kept(original: Message, copy: Message) -> float:
    """Returns the share of the longer one's words that both have, which tells the closest of several originals."""
    ours, theirs = Counter(words_of(said_in(original))), Counter(words_of(said_in(copy)))
    return (ours & theirs).total() / max(ours.total(), theirs.total(), 1)


def gist_of(reply: Message) -> str:
    """Returns the first words of what it answers. Some agents give their answer as a call's argument."""
    arguments = [text for call in reply.tool_calls for text in _values(call.arguments)]
    answer = max(arguments, key=len, default=reply.content)
    return " ".join(words_of(answer[: 10 * GIST_LENGTH]))[:GIST_LENGTH]


def _values(given: Any) -> Iterator[str]:
    if isinstance(given, dict | list):
        for item in given.values() if isinstance(given, dict) else given:
            yield from _values(item)
    else:
        yield str(given)
