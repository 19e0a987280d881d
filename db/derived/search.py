"""The text that the full-text index holds for an episode.

An entry is deleted by handing the same text in again, so a change to `searchable_text` holds only from
a new version of the body on.
"""

import re
import unicodedata
from typing import Any

from rollbook.db.episodes.bodies import VERSION
from rollbook.db.jsontext import scrub
from rollbook.db.records import Episode

# These scripts put no spaces between words, so each character is indexed as a word.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_IMAGE = re.compile(r"data:image/[\w.+-]{1,40};base64,[A-Za-z0-9+/=]+")
_NUMBER = (int, float)


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", scrub(text))


def _collect(value: Any, found: list[str], numbers: bool) -> None:
    """Gather strings, and with `numbers` also whole numbers that are not part of an array."""
    if isinstance(value, str):
        found.append(value)
    elif isinstance(value, dict):
        for item in value.values():
            if isinstance(item, str):
                found.append(item)
            elif numbers or not isinstance(item, int):
                _collect(item, found, numbers)
    elif isinstance(value, list):
        for item in value:
            if not isinstance(item, _NUMBER):
                _collect(item, found, numbers)
    elif numbers and type(value) is int:
        found.append(str(value))


def searchable_text(episode: Episode, body_version: int = VERSION) -> str:
    found: list[str] = []
    numbers = episode.env_spec.text_field is None
    for step in episode.steps:
        _collect(step.observation, found, numbers)
        if step.observation is not None:
            _collect(step.action, found, True)
    _collect(episode.final_observation, found, numbers)
    for message in episode.messages:
        if message.resent:
            continue
        found += (message.reasoning, message.content)
        for call in message.tool_calls:
            _collect([call.name, call.arguments], found, True)
    if episode.error:
        found.append(episode.error)
    if body_version == 1:
        return _spaced("\n".join(found))
    # A tool's result is in an observation, perhaps several times, and in a message too.
    text = "\n".join(dict.fromkeys(found) if episode.messages else found)
    return _spaced(_IMAGE.sub("", text) if "data:image/" in text else text)


def phrase(words: str) -> str:
    """An FTS5 query for these words in this order. A final `*` also finds longer words."""
    quoted = _spaced(words).replace('"', '""').replace("\0", " ")
    return f'"{quoted}"*' if words.endswith("*") else f'"{quoted}"'


def fold_case(text: str) -> str:
    """The same text for every case and every encoding of its letters. SQLite's `lower` knows only ASCII."""
    if text.isascii():
        return text.lower()
    # Composed again at the end, so that an "e" is not found inside an "é".
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
