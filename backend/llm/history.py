"""A conversation as an endpoint or a chat template will take it. The given one does not change."""

from collections.abc import Sequence
from itertools import takewhile

from rollbook.backend.llm.codec import Api
from rollbook.backend.stitching.history import BILLING_HEADER
from rollbook.db.jsontext import decode, encode
from rollbook.db.records import Image, Json, Message, ToolCall

NOTHING = "(empty)"
"""Stands for an empty turn. To leave the turn out would break the templates that need roles to alternate."""


def sendable(messages: Sequence[Message], api: Api, has_tools: bool) -> list[Message]:
    """Reasoning and its signatures go back only where tools are in play, since only there they are needed."""
    keeps_reasoning = has_tools or any(message.tool_calls for message in messages)
    sent = []
    for message in messages:
        is_empty = not (message.content.strip() or message.tool_calls or message.images)
        changes: Json = {}
        if is_empty and (message.role == "assistant" or (message.role == "user" and api == "messages")):
            changes["content"] = NOTHING
        # Signed reasoning that led to nothing was cut short, and is refused.
        drops_reasoning = not keeps_reasoning or (is_empty and api != "chat")
        if drops_reasoning and (message.reasoning or message.provider_state):
            changes |= {"reasoning": "", "provider_state": {}}
        calls = [_well_formed(call) for call in message.tool_calls]
        if calls != message.tool_calls:
            changes["tool_calls"] = calls
        sent.append(message.model_copy(update=changes) if changes else message)
    return sent


def with_one_system(messages: list[Message]) -> list[Message]:
    """Joins the system messages at the start, since chat templates take only one. An empty one is left out."""
    opening = list(takewhile(lambda said: said.role == "system", messages))
    system = Message(role="system")
    for said in opening:
        system.images += [Image(url=image.url, at=len(system.content) + image.at) for image in said.images]
        system.content = "\n\n".join(filter(None, [system.content, BILLING_HEADER.sub("", said.content)]))
        system.name = system.name or said.name
        system.unread += said.unread
        system.meta |= said.meta
    rest = messages[len(opening) :]
    return [system, *rest] if system.content or system.images or system.unread else rest


def _well_formed(call: ToolCall) -> ToolCall:
    """Returns the call with a name, and with arguments that are a JSON object. NaN is no JSON either."""
    arguments = decode(encode(call.arguments, strict=True)) if isinstance(call.arguments, dict) else {}
    return call.model_copy(update={"name": call.name or "unnamed", "arguments": arguments})
