"""Keeps and names what a reader does not understand."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.db.records import Episode, Json, Message, Tool, Unread
from rollbook.db.records.findings import TOKEN_LIMITS, cut_off_reason, was_cut_off

CHANGES = "changed_on_import"
"""The metadata key under which an episode lists how it differs from its record. The import counts these."""

NO_OBSERVATIONS = Unread(what="the observations that are missing", needed=True)
"""Marks an episode that is good for statistics, but can be neither trained on nor played again."""

FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}

_LONGEST_NAME = 60
SAYS_WHAT_TO_TRAIN = re.compile("mask|loss|train|weight", re.I)
_CACHE_HINTS = ("cache_control", "prompt_cache_breakpoint")
_RUN_BY_THE_PROVIDER = re.compile(
    r"server_tool_use|mcp_tool_use|\w+_tool_result|(?!function_|custom_)\w+_call"
)


def named(key: Any) -> str:
    return f"'{str(key)[:_LONGEST_NAME]}'"


def may_be_mask(key: str, value: Any) -> bool:
    is_flag = isinstance(value, str | int | float) and str(value).lower() in FLAGS
    return is_flag and bool(SAYS_WHAT_TO_TRAIN.search(key))


def other_keys(given: Json, holder: str, known: Container[str]) -> list[Unread]:
    """`holder` is what they are keys of, such as "a call"."""
    return [
        Unread(what=f"the key {named(key)} on {holder}", value=value, needed=may_be_mask(key, value))
        for key, value in given.items()
        if key not in known and key not in _CACHE_HINTS and value not in (None, "", [], {})
    ]


def unknown_part(part: Any) -> Unread:
    """A conversation is incomplete without it, unless it is the work of one of the provider's own tools."""
    kind = (part.get("type") or next(iter(part), "")) if isinstance(part, dict) else type(part).__name__
    if _RUN_BY_THE_PROVIDER.fullmatch(str(kind)):
        return Unread(what=f"the use of a built-in tool ({named(kind)})", value=part)
    return Unread(what=f"a part of type {named(kind)}", value=part, needed=True)


def from_codec(unread: Mapping[str, Any]) -> list[Unread]:
    """A codec gives what it did not read by dotted path."""
    found = []
    for path, value in unread.items():
        last = path.rpartition(".")[2]
        if last == "tools":
            kind = value.get("type") or value.get("name") if isinstance(value, dict) else value
            found.append(Unread(what=f"the definition of a built-in tool ({named(kind)})", value=value))
        elif last.isdigit() or last in ("content", "output"):
            found.append(unknown_part(value))
        else:
            found.append(Unread(what=f"the key {named(last)} on a part", value=value))
    return found


def name_missing_end(reply: Message) -> None:
    """For a reply that a limit of the server's cut off. One that is unusable for another cause says so itself."""
    reason = cut_off_reason(reply.meta)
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
