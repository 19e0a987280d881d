"""Notes how an episode falls short of its record, or differs from it."""

from collections.abc import Sequence
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.llm.codec import REFUSED
from rollbook.db.records import Episode, Json, Message, Tool, Unread
from rollbook.db.records.findings import TOKEN_LIMITS, cut_off_reason, was_cut_off

CHANGES = "changed_on_import"
"""The metadata key under which an episode lists how it differs from its record. The import counts these."""

NO_OBSERVATIONS = Unread(what="the observations that are missing", needed=True)
"""Marks an episode that is good for statistics, but can be neither trained on nor played again."""


def note_ending(reply: Message) -> None:
    """Masks a reply that the provider stopped, and names the missing end of one that reached a limit."""
    reason = cut_off_reason(reply.meta)
    # A refusal that came to its end is an answer like any other.
    if "unusable" in reply.meta and (reason or reply.meta["unusable"] != REFUSED):
        reply.masked = True
    if reason in TOKEN_LIMITS:
        reply.unread.append(Unread(what="the end of a reply that the token limit cut off", needed=True))
    elif reason and "unusable" not in reply.meta:
        reply.unread.append(Unread(what=f"the end of a reply that was cut off ({reason})", needed=True))


def note_cut_off(message: Message, reply: Json) -> None:
    """Marks a message as cut off if the logged reply that it came from says so, itself or in its first choice."""
    choices = as_list(reply.get("choices")) or as_list(reply.get("candidates")) or [None]
    reason = cut_off_reason(reply) or cut_off_reason(as_object(choices[0]))
    if reason and message.role == "assistant" and not was_cut_off(message):
        message.meta["finish_reason"] = "length" if reason in TOKEN_LIMITS else reason
        message.masked = message.masked or reason == "refusal"


def note_change(episode: Episode, change: str) -> None:
    """`change` completes "3 episodes: …"."""
    earlier = as_list(episode.meta.get(CHANGES))
    if change not in earlier:
        episode.meta[CHANGES] = [*earlier, change]


def texts_of(records: Sequence[Message | Tool]) -> set[str]:
    """For `without_repeats`."""
    seen: set[str] = set()
    without_repeats([record.model_dump() for record in records], seen)
    return seen


def without_repeats(value: Any, seen: set[str]) -> Any:
    """What is new in a part of a log that mostly repeats the conversation, or None. It adds to `seen`.

    Each text is kept once, with the numbers beside it, so a log that repeats its history stays small.
    """
    if isinstance(value, str):
        is_new = bool(value) and value not in seen
        seen.add(value)
        return value if is_new else None
    if isinstance(value, list):
        return [new for item in value if (new := without_repeats(item, seen)) is not None] or None
    if not isinstance(value, dict):
        return None
    texts = {key: new for key, item in value.items() if (new := without_repeats(item, seen)) is not None}
    numbers = {key: item for key, item in value.items() if isinstance(item, int | float)}
    return texts | numbers if texts else None
