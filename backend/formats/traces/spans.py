"""A span as every tracer has it, and the tree that spans make."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any, Literal, NamedTuple

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.log_fields import iso_seconds
from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes.unread import note_cut_off
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.stitching.traces import ModelCall
from rollbook.db.records import MAX_INTEGER, Json, Unread, Usage
from rollbook.db.records.cut_prompts import mark_cut_prompt, was_logged_prompt_cut
from rollbook.db.records.findings import cut_off_reason, was_cut_off

Kind = Literal["model", "tool", "agent", "other"]
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]+)?")
_LAST_SECOND = 10**10
_CALLED = re.compile(r"tool.(?:call|use)", re.I)


class Evaluation(NamedTuple):
    name: str
    value: Any
    explanation: str = ""
    response_id: str = ""
    """The reply that it is about, where that is not the span which holds it."""


@dataclass(eq=False)
class Span:
    trace: str
    id: str
    record: Json
    """All that the file says of it. What is not in a conversation is kept from here."""
    parent: str = ""
    name: str = ""
    kind: Kind = "other"
    started_at: float | None = None
    ended_at: float | None = None
    error: str = ""
    session: str = ""
    calls: list[ModelCall] = field(default_factory=list)
    """One for each choice of a model call whose messages were recorded."""
    response_id: str = ""
    tool_name: str = ""
    tool_call_id: str = ""
    evaluations: list[Evaluation] = field(default_factory=list)

    def set_calls(self, calls: list[ModelCall], model: Any, tokens: tuple[Any, Any], finish: Any) -> None:
        self.calls = calls
        reasons = as_list(literal(finish)) or [finish]
        prompt_tokens, reply_tokens = map(count_of, tokens)
        attributes = as_object(self.record.get("attributes"))
        for number, call in enumerate(calls):
            call.model, call.error = text_of(model), self.error
            call.usage = Usage(started_at=self.started_at, ended_at=self.ended_at)
            reason = (call.reply and call.reply.meta.get("finish_reason")) or finish
            ending = {"finish_reason": reasons[min(number, len(reasons) - 1)]}
            if call.reply and not call.reply.meta.get("finish_reason"):
                note_cut_off(call.reply, ending)
            call.cut_short = was_cut_off(call.reply) if call.reply else cut_off_reason(ending) is not None
            if call.reply and was_logged_prompt_cut(call.request, prompt_tokens, attributes):
                mark_cut_prompt(call.reply)
            if len(calls) == 1 and call.reply and not call.reply.tool_calls and _CALLED.search(str(reason)):
                call.reply.unread.append(Unread(what="tool calls that the trace does not hold", needed=True))
        if calls:
            calls[0].usage.prompt_tokens, calls[0].usage.completion_tokens = prompt_tokens, reply_tokens


def nearest_above(spans: list[Span], is_wanted: Callable[[Span], bool]) -> dict[Span, Span | None]:
    """For each span, the closest of its ancestors that is wanted."""
    by_id = {(span.trace, span.id): span for span in spans}
    nearest: dict[Span, Span | None] = {}
    for span in spans:
        path = []
        above: Span | None = span
        while above is not None and above not in nearest:
            nearest[above] = None  # So that a loop of parents ends.
            path.append(above)
            above = by_id.get((above.trace, above.parent)) if above.parent else None
        for below in reversed(path):
            if above is not None and above is not below:
                nearest[below] = above if is_wanted(above) else nearest[above]
            above = below
    return nearest


def by_plain_name(record: Json) -> Json:
    """`traceId`, `trace_id` and a table's `traceid` are one field."""
    return {key.replace("_", "").lower(): value for key, value in record.items() if value not in (None, "")}


def text_of(given: Any) -> str:
    return str(given) if isinstance(given, str | int) else ""


def count_of(given: Any) -> int | None:
    return min(int(float(given)), MAX_INTEGER) if _NUMBER.fullmatch(str(given)) else None


def seconds_of(given: Any) -> float | None:
    """From a date, or from a count since 1970 in any unit from seconds to nanoseconds."""
    if given is None:
        return None
    if _NUMBER.fullmatch(str(given)) or (isinstance(given, float) and 0 < given < math.inf):
        seconds = float(given)
        while seconds > _LAST_SECOND:
            seconds /= 1000
        return seconds
    if (moment := iso_seconds(given, UTC)) is None:
        raise BadRecord(f"a time must be a number or an ISO date, not {shown(given)}")
    return moment
