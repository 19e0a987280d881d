"""The episodes in whatever a program hands to `Book.add`."""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from pydantic import BaseModel, ValidationError

from rollbook.backend.formats.chats.chat_row import is_messages
from rollbook.backend.formats.reader import BadRecord, ReadResult, shown
from rollbook.backend.formats.registry import READERS
from rollbook.backend.formats.shapes.images import load_images
from rollbook.backend.formats.trajectory import TrajectoryEpisode, as_episode
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jsontext import TooDeep, decode, snapshot
from rollbook.db.records import Episode
from rollbook.db.records.identity import place_in_source

_FORMATS = ("responses", "gemini", "api-calls", "sharegpt", "prompt-completion", "messages")
_WANTED = (
    'Book.add takes an Episode, a list of messages such as [{"role": "user", "content": "Hi"}], '
    'a row such as {"messages": [...], "reward": 1}, or an iterable of these. Nothing was stored.'
)


def episodes_in(given: object) -> Iterator[Episode]:
    """Yields copies with their tasks' keys, one at a time, so that a generator is never held whole."""
    this_call = secrets.token_hex(8)
    for original in _given_episodes(given):
        # A program may have changed what a stored episode asks. Only a task file knows more than its episode.
        key = original.task_key if original.env_spec.task_set else ""
        episode = original.model_copy(update={"task_key": key, "task_source": None})
        place_in_source(episode, this_call)
        yield episode


def _given_episodes(given: object) -> Iterator[Episode]:
    is_one = isinstance(given, str | bytes | Mapping | BaseModel | TrajectoryEpisode)
    if is_one or not isinstance(given, Iterable):
        yield from _episodes_of(given, "")
        return
    items = iter(given)
    first = list(islice(items, 1))
    if first and _is_message(first[0]):
        yield from _episodes_of([*first, *items], "")
        return
    for number, item in enumerate(chain(first, items), 1):
        yield from _episodes_of(item, f"item {number}: ")


def _is_message(item: object) -> bool:
    if isinstance(item, BaseModel) and not isinstance(item, Episode):
        item = vars(item)
    if not isinstance(item, Mapping) or "messages" in item:
        return False
    return is_messages([{str(key): value for key, value in item.items()}])


def _episodes_of(item: object, place: str) -> list[Episode]:
    try:
        if isinstance(item, Episode | TrajectoryEpisode):
            episode = item if isinstance(item, Episode) else as_episode(item)
            snapshot(episode)  # Holds it to the limit of a record.
            return [episode]
        return _read(_plain(item)).episodes
    except TooDeep as fault:
        raise RollbookError(
            f"Cannot add {place or 'this: '}{fault}. Flatten it. Nothing was stored."
        ) from None
    except (BadRecord, ValidationError) as fault:
        cause = describe(fault) if isinstance(fault, ValidationError) else str(fault)
        raise RollbookError(f"Cannot add {place or 'this: '}{cause.rstrip('.')}. {_WANTED}") from None


def _plain(item: object) -> Any:
    try:
        text = json.dumps(item, default=_dumped)
    except RecursionError:
        raise TooDeep from None
    except (TypeError, ValueError) as error:
        raise BadRecord(f"it cannot be written as JSON ({error})") from None
    return decode(text)


def _dumped(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_none=True, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # A reward is often NumPy's or PyTorch's.
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _read(item: Any) -> ReadResult:
    row = {"messages": item} if isinstance(item, list) else item
    readers = (READERS.load(name)() for name in _FORMATS if isinstance(row, dict))
    reader = next((reader for reader in readers if reader.fits(row)), None)
    if reader is None:
        raise BadRecord(f"{shown(item)} is no conversation")
    found: ReadResult = reader.read(row, None)[0]
    if found.bad_rewards:
        raise BadRecord(f"{found.bad_rewards[0]}, which is no finite number")
    if found.judgements:
        raise BadRecord("it has a label, which Book.label sets and Book.import_file reads")
    for episode in found.episodes:
        load_images(episode.messages, None)
    return found
