"""The codec of OpenAI's Chat Completions, with what other providers add to it."""

import re
from itertools import groupby
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.llm.codec import (
    BROKEN_OFF,
    FILTERED,
    REFUSED,
    CacheUse,
    Reply,
    Request,
    Role,
    as_reply,
    as_state,
    as_string,
    not_a_reply,
    read_arguments,
    state_of,
    token_counts,
    without,
)
from rollbook.backend.llm.parts import as_parts, read_content, request_body, take_think_tags, write_content
from rollbook.backend.llm.unread import built_in_use, cited_searches, other_keys, unknown_part
from rollbook.db.records import Image, Json, Message, Tool, ToolCall, Unread
from rollbook.db.records.findings import BREAKS, FILTERS, TOKEN_LIMITS, cut_off_reason

PATH = "/chat/completions"
REASONING_KEYS = ("reasoning_content", "reasoning")
OPAQUE_KEYS = ("reasoning_details", "extra_content")
"""OpenRouter's signed reasoning, and Gemini's thought signature."""
SEARCH_KEYS = ("search_results", "citations")
"""Perplexity and xAI list what they found under these, beside the choices."""
ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "user": "user",
    "assistant": "assistant",
}
_THOUGHT_KEYS = (*REASONING_KEYS, "thinking", "reasoning_details", "thinking_blocks")
_ABOUT_A_CALL = ("id", "type", "index", "caller", "parsed_arguments", *OPAQUE_KEYS)
_FILTERS = re.compile("filter|safety|recitation|sensitive|refusal", re.I)


def wire_tool(tool: Tool) -> Json:
    return {"type": "function", "function": tool.model_dump()}


def _wire_call(call: ToolCall, as_text: bool) -> Json:
    arguments = as_string(call.arguments) if as_text else call.arguments
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def wire_message(message: Message, *, arguments_as_text: bool = True) -> Json:
    """Only the text and the calls. Exports are made of this, so it must not change."""
    sent: Json = {"role": message.role, "content": message.content}
    if message.tool_calls:
        sent["tool_calls"] = [_wire_call(call, arguments_as_text) for call in message.tool_calls]
    if message.tool_call_id:
        sent["tool_call_id"] = message.tool_call_id
    return sent


def request_fields(sampling: Json) -> Json:
    return sampling


def schema_fields(schema: Json) -> Json:
    asked = {"name": "reply", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": asked}}


def write_request(request: Request) -> Json:
    written: list[Json] = []
    for are_results, messages in groupby(request.messages, lambda message: message.role == "tool"):
        if are_results:
            written += _write_results(list(messages))
        else:
            written += map(_write_message, messages)
    return request_body(request, {"messages": written}, wire_tool)


def _write_results(results: list[Message]) -> list[Json]:
    """A tool message takes only text, so images follow the turn's last result as the user's."""
    written = [wire_message(result) for result in results]
    shown = Message(role="user")
    for result in results:
        if result.images:
            shown.content += f"From the result of {result.tool_call_id}:"
            shown.images += [Image(url=image.url, at=len(shown.content)) for image in result.images]
    return [*written, _write_message(shown)] if shown.images else written


def _write_message(message: Message) -> Json:
    sent = wire_message(message)
    sent["content"] = write_content(message, wire_image)
    if message.name:
        sent["name"] = message.name
    if message.role != "assistant":
        return sent
    for call, written in zip(message.tool_calls, sent.get("tool_calls", []), strict=True):
        written |= _opaque(state_of(call, "chat"))
    state = state_of(message, "chat")
    return sent | _opaque(state) | _write_reasoning(message, state.get("reasoning_in"))


def _write_reasoning(message: Message, place: Any) -> Json:
    """Where it came, since a provider may refuse another's key. What came in `<think>` tags stays out."""
    if place in REASONING_KEYS:
        return {place: message.reasoning}
    if place == "parts":
        parts: list[Json] = [{"type": "thinking", "thinking": [{"type": "text", "text": message.reasoning}]}]
        if message.content:
            parts.append({"type": "text", "text": message.content})
        return {"content": parts}
    return {"reasoning_content": message.reasoning} if message.reasoning and not place else {}


def wire_image(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def _opaque(given: Json) -> Json:
    return {key: given[key] for key in OPAQUE_KEYS if given.get(key)}


def read_request(body: Json) -> Request:
    messages = [read_message(given) for given in as_parts(body.get("messages"))]
    return Request(as_string(body.get("model")), messages, fields=without(body, "model", "messages", "tools"))


def read_message(given: Json) -> Message:
    role = ROLES.get(as_string(given.get("role")))
    if role is None:
        return Message(role="user", unread=[unknown_part(given)])
    message, rest = read_content(given.get("content"), role), without(given, "role", "content")
    calls = as_parts(rest.pop("tool_calls", None))
    if not calls and rest.get("function_call"):
        calls = [{"function": rest.pop("function_call")}]
    for call in calls:
        add_call(message, call)
    take_keys(message, rest)
    message.unread += other_keys(rest, "a message", ())
    return message


def take_keys(message: Message, rest: Json) -> None:
    """Reads the keys beside a message's content and calls, and removes from `rest` each that it has read."""
    message.name = as_string(rest.pop("name", None) or message.name)
    message.tool_call_id = as_string(rest.pop("tool_call_id", None) or message.tool_call_id)
    if message.role != "assistant":
        return
    _take_reasoning(message, rest)
    take_think_tags(message)
    if rest.get("refusal") and isinstance(rest["refusal"], str):
        message.meta["unusable"] = REFUSED
        message.content = message.content or rest.pop("refusal")
    message.unread += cited_searches(rest)
    if rest.get("executed_tools"):  # Groq lists there what it ran.
        message.unread.append(built_in_use("executed_tools", rest.pop("executed_tools")))


def _take_reasoning(message: Message, rest: Json) -> None:
    """Several keys may hold it. One that says something else than the first stays unread."""
    state, place = _opaque(rest), None
    for key in [key for key in _THOUGHT_KEYS if isinstance(rest.get(key), str | list)]:
        thought = "".join(map(_thought_in, as_parts(rest[key])))
        if not message.reasoning and (thought or (rest[key] == "" and not place)):
            message.reasoning, place = thought, key
        if key in state or thought.strip() in ("", message.reasoning.strip()):
            given = rest.pop(key)
            if given and isinstance(given, list) and key not in state:
                message.meta[key] = given  # Its blocks have signatures.
    rest.pop("extra_content", None)
    if place and not (place == "reasoning_content" and message.reasoning):  # The usual case needs no state.
        state["reasoning_in"] = place
    if state:
        message.provider_state["chat"] = state_of(message, "chat") | state


def _thought_in(block: Json) -> str:
    return as_string(block.get("text") or block.get("thinking") or block.get("summary") or None)


def add_call(message: Message, given: Json) -> None:
    kind = "custom" if as_object(given.get("custom")) else "function"
    called = as_object(given.get(kind))
    arguments = {"input": called.get("input")} if kind == "custom" else called.get("arguments")
    call = ToolCall(
        id=as_string(given.get("id")),
        name=as_string(called.get("name")),
        arguments=read_arguments(arguments),
        provider_state=as_state("chat", _opaque(given)),
    )
    others = other_keys(given, "a call", (kind, *_ABOUT_A_CALL))
    others += other_keys(called, "a call", ("name", "arguments", "input", "parsed_arguments"))
    for other in others:
        # With no arguments of its own, an object beside the name is probably them.
        other.needed = not arguments and isinstance(other.value, dict)
    message.unread += others
    message.tool_calls.append(call)


def each_choice(body: Json) -> list[Json]:
    """Returns a body for each of a reply's choices. The id and the usage, which are of them all, go to the first."""
    bodies = [body | {"choices": [choice]} for choice in as_list(body.get("choices"))] or [body]
    return [bodies[0], *(without(other, "id", "usage") for other in bodies[1:])]


def _first_choice(body: Json) -> Json:
    return as_object(next(iter(as_list(body.get("choices"))), None))


def read_reply(body: Json) -> Reply:
    ending = read_ending(body)
    message = read_message(as_object(_first_choice(body).get("message")) | {"role": "assistant"})
    message.unread += searches_beside(body)
    return as_reply(body, message, ending)


def searches_beside(body: Json) -> list[Unread]:
    return [built_in_use(key, body[key]) for key in SEARCH_KEYS if as_list(body.get(key))]


def read_cache_use(body: Json) -> CacheUse:
    usage = as_object(body.get("usage"))
    details = as_object(usage.get("prompt_tokens_details"))
    # DeepSeek and LiteLLM each have a name of their own.
    read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    return CacheUse.of(read, details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))


def read_ending(body: Json) -> tuple[Json, str]:
    choice = _first_choice(body)
    reason, fault = choice.get("finish_reason"), as_string(choice.get("error") or body.get("error") or None)
    cut_by = cut_off_reason({"finish_reason": reason})
    if not fault and cut_by in BREAKS:
        fault = f"the reply ended with {reason}"
    filtered = cut_by in FILTERS or bool(_FILTERS.search(as_string(reason)))
    if not (isinstance(choice.get("message"), dict) or fault or filtered):
        raise not_a_reply("chat completion", body)
    usage = as_object(body.get("usage"))
    facts = token_counts(*map(usage.get, ("prompt_tokens", "completion_tokens", "total_tokens")))
    facts["finish_reason"] = "length" if cut_by in TOKEN_LIMITS else reason
    if fault or filtered:
        facts["unusable"] = BROKEN_OFF if fault else FILTERED
    return facts, fault
