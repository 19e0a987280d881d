"""Knows a record again that was imported with its conversation's columns named in another way, or detected."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

from pydantic import ValidationError

from rollbook.backend.formats.archive import ArchiveReader, identity_in_version_1
from rollbook.backend.formats.chats.chat_row import column_name
from rollbook.backend.formats.chats.table import PROMPTS, RESPONSES, Table
from rollbook.backend.formats.paths import value_at
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Episode, Json

Naming = dict[str, str]
"""The path of each of prompt, response and messages that the user named. The others are detected."""

_USUAL_COLUMNS = {
    "prompt": (*PROMPTS, "context"),
    "response": RESPONSES,
    "messages": (
        "messages",
        "conversations",
        "conversation",
        "chat",
        "dialog",
        "dialogue",
        "turns",
        "trajectory",
    ),
}


class Alias(NamedTuple):
    content: Any
    """What the record is known by under another naming."""
    holds: Callable[[], bool]
    """Whether that naming gives the same conversation. It reads the record twice more."""


class Namings:
    def __init__(self, given: Naming, policy_name: str, detect: Callable[[Json], Reader | None]) -> None:
        """`detect` gives the reader that a record has when no column is named."""
        self._typed, self._given = given, _plain(given)
        self._policy_name, self._detect = policy_name, detect
        self._others = lru_cache(256)(self._other_namings)

    def content(self, read: Any) -> Any:
        """Returns what a record is known by, from what its reader gave."""
        return self._under(self._given, read)

    def aliases(self, record: Json, found: ReadResult, reader: Reader, source: Source) -> list[Alias]:
        """Takes what `reader` has just made of the record."""
        if isinstance(reader, ArchiveReader):
            earlier = identity_in_version_1(found.content)
            return [Alias(self.content(earlier), lambda: True)] if len(earlier) < len(found.content) else []
        if found.content is not record or len(found.episodes) != 1:
            return []
        taken = tuple(key for key in record if key not in found.episodes[0].meta)
        return [
            Alias(self._under(other, record), partial(self._agrees, other, record, reader, source))
            for other in self._others(taken)
        ]

    def _under(self, naming: Naming, content: Any) -> Any:
        # Another column's answers, or another policy's, are other episodes.
        return [content, naming, self._policy_name] if naming or self._policy_name else content

    def _other_namings(self, taken: tuple[str, ...]) -> list[Naming]:
        """Returns the other ways to name the columns that a conversation was taken from."""
        spelled = {column_name(key): key for key in taken}
        choices = []
        for role, names in _USUAL_COLUMNS.items():
            columns = [spelled[name] for name in names if name in spelled]
            paths = {"", self._typed.get(role, ""), "+".join(columns), *columns}
            choices.append([{role: path} if path else {} for path in sorted(paths)])
        found: list[Naming] = []
        for prompt, response, messages in product(*choices):
            naming = prompt | response | messages
            # Earlier releases stored a naming as it was typed.
            for spelling in (_plain(naming), naming):
                if spelling != self._given and spelling not in found:
                    found.append(spelling)
        return found

    def _agrees(self, other: Naming, record: Json, reader: Reader, source: Source) -> bool:
        own = _only_episode(reader, record, source)
        theirs = _only_episode(Table(other) if other else self._detect(record), record, source)
        if own is None or theirs is None:
            return False
        # Two columns that happen to hold the same text are still two columns.
        paths = [path for joined in (*self._given.values(), *other.values()) for path in _parts(joined)]
        return _said(own) == _said(theirs) and _unused(paths, own) == _unused(paths, theirs)


def _plain(naming: Mapping[str, str]) -> Naming:
    return {role: "+".join(_parts(joined)).lower() for role, joined in naming.items()}


def _parts(joined: str) -> list[str]:
    return [path.strip() for path in joined.split("+")]


def _only_episode(reader: Reader | None, record: Json, source: Source) -> Episode | None:
    try:
        results = list(reader.read(record, source)) if reader else []
    except (BadRecord, ValidationError):
        return None
    episodes = [episode for each in results if isinstance(each, ReadResult) for episode in each.episodes]
    return episodes[0] if len(episodes) == 1 else None


def _said(episode: Episode) -> list[Any]:
    """White space aside, since a format may join two columns with other line breaks than `a+b` does."""
    return [(message.role, message.content.split(), message.tool_calls) for message in episode.messages]


def _unused(paths: Iterable[str], episode: Episode) -> list[str]:
    return [path for path in paths if value_at(episode.meta, path) not in (None, "")]
