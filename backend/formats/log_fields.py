"""What the readers of logs share: how an episode ended, what it took, and the files beside a log."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import Any
from weakref import WeakKeyDictionary

from rollbook.backend.core.json_values import as_object
from rollbook.backend.system.reading.documents import documents
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_written
from rollbook.db.records import MAX_INTEGER, Json, Message, Usage

_PROMPT_TOKENS = ("prompt_tokens", "input_tokens", "n_input_tokens", "tokens_sent")
_REPLY_TOKENS = ("completion_tokens", "output_tokens", "n_output_tokens", "tokens_received")
_SIDECARS: WeakKeyDictionary[Source, dict[tuple[str, ...], Json]] = WeakKeyDictionary()


def problem(name: str) -> Json:
    """Episode fields for a format's own problem id. Without one, the opening messages decide."""
    return {"task": name, "instance": name} if name else {}


def ending(error: Any, *, cut_short: bool = False) -> Json:
    """Episode fields for how it ended."""
    if not error:
        return {"status": "truncated" if cut_short else "finished"}
    if isinstance(error, dict):
        error = error.get("message") or error.get("error_chain_str") or error.get("error") or error
    return {"status": "error", "error": as_written(error)}


def as_context(messages: list[Message]) -> list[Message]:
    """Masks answers that the policy was shown and did not give."""
    for message in messages:
        message.masked = message.role == "assistant"
    return messages


def usage_of(
    counts: Iterable[Any], *cached: str, started: Any = None, ended: Any = None, outside_id: Any = None
) -> Usage | None:
    """Adds up what is sound of some calls' token counts. They are never a reason to refuse an episode.

    `cached` names the tokens of a prompt that its format counts apart.
    """
    given = [as_object(count) for count in counts]
    usage = Usage(
        prompt_tokens=summed(given, *_PROMPT_TOKENS, *cached),
        completion_tokens=summed(given, *_REPLY_TOKENS),
        started_at=iso_seconds(started),
        ended_at=iso_seconds(ended),
        outside_id=outside_id if outside_id and isinstance(outside_id, str) else None,
    )
    return None if usage == Usage() else usage


def summed(counts: Iterable[Json], *keys: str) -> int | None:
    """Returns the sum of the token counts under these keys, or None where no sound one is stated."""
    given: list[Any] = [count.get(key) for count in counts for key in keys]
    sound = [int(each) for each in given if type(each) in (int, float) and 0 <= each <= MAX_INTEGER]
    return min(sum(sound), MAX_INTEGER) if sound else None


def iso_seconds(time: Any, zone: tzinfo | None = None) -> float | None:
    """Reads an ISO date. One that names no zone is in `zone`, and without that is no point in time."""
    try:
        moment = datetime.fromisoformat(time)
    except (TypeError, ValueError):
        return None
    zone = moment.tzinfo or zone
    return moment.replace(tzinfo=zone).timestamp() if zone else None


def sidecar(source: Source, *names: str) -> Json:
    """Returns the first of some files beside a log that holds an object. It is read once for all of a log."""
    known = _SIDECARS.setdefault(source, {})
    if names not in known:
        known[names] = next(filter(None, (first_object(source, name) for name in names)), {})
    return known[names]


def first_object(source: Source, name: str) -> Json:
    # It only names things, so a log whose sidecar is damaged is still worth reading.
    try:
        sibling = source.sibling(name)
        first = next(documents(sibling), None) if sibling else None
    except (RollbookError, OSError):
        return {}
    return first.value if isinstance(first, Document) and isinstance(first.value, dict) else {}


def label_in(sidecar: Json, *keys: str) -> str:
    """A name from a file that may be some other tool's, and so is never a reason to refuse a log."""
    return next((sidecar[key] for key in keys if sidecar.get(key) and isinstance(sidecar[key], str)), "")
