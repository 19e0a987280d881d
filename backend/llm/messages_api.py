"""The codec of Anthropic's Messages API."""

import re
from itertools import groupby, takewhile

from rollbook.backend.core.json_values import as_object
from rollbook.backend.llm.blocks import Text, TurnReader, blocks_of
from rollbook.backend.llm.codec import (
    BROKEN_OFF,
    LIMIT_FIELDS,
    REFUSED,
    CacheUse,
    Reply,
    Request,
    Role,
    as_reply,
    as_string,
    is_count,
    not_a_reply,
    object_schema,
    read_arguments,
    renamed,
    token_counts,
    without,
)
from rollbook.backend.llm.parts import as_parts, read_content, request_body, write_content
from rollbook.backend.llm.unread import other_keys, unknown_part
from rollbook.db.records import Json, Message, Tool, ToolCall
from rollbook.db.records.findings import TOKEN_LIMITS

PATH = "/messages"
VERSION = "2023-06-01"
DEFAULT_MAX_TOKENS = 8192
"""The API has no default of its own."""

_NAMES = dict.fromkeys(LIMIT_FIELDS, "max_tokens") | {"stop": "stop_sequences"}
_DATA_URL = re.compile(r"data:([^;,]+);base64,")
PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    **dict.fromkeys(TOKEN_LIMITS, "length"),
}
_UNUSABLE = {"refusal": REFUSED, "pause_turn": BROKEN_OFF, "schema_enforcement_failed": BROKEN_OFF}


def request_fields(sampling: Json) -> Json:
    fields = renamed(sampling, _NAMES)
    if isinstance(fields.get("stop_sequences"), str):
        fields["stop_sequences"] = [fields["stop_sequences"]]
    # The limit includes the thinking, and must be above its budget.
    budget = as_object(fields.get("thinking")).get("budget_tokens", 0)
    return {"max_tokens": DEFAULT_MAX_TOKENS + (budget if is_count(budget) else 0)} | fields


def schema_fields(schema: Json) -> Json:
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def write_request(request: Request) -> Json:
    body: Json = {}
    system = [said.content for said in takewhile(lambda said: said.role == "system", request.messages)]
    if system:
        blocks = [{"type": "text", "text": text} for text in system]
        body["system"] = blocks if len(system) > 1 else system[0]
    written: list[Json] = []
    for are_results, messages in groupby(request.messages[len(system) :], lambda said: said.role == "tool"):
        if are_results:
            written.append({"role": "user", "content": [_write_result(result) for result in messages]})
        else:
            written += map(_write_message, messages)
    return request_body(request, body | {"messages": written}, _write_tool)


def _write_tool(tool: Tool) -> Json:
    return without(tool.model_dump(), "parameters") | {"input_schema": object_schema(tool)}


def _write_result(result: Message) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": result.tool_call_id, "content": _content(result)}
    if result.failed is not None:
        block["is_error"] = result.failed
    return block


def _write_message(message: Message) -> Json:
    if message.role != "assistant":
        return {"role": message.role, "content": _content(message)}
    blocks = []
    for block in blocks_of(message, "messages"):
        if isinstance(block, ToolCall):
            arguments = block.arguments if isinstance(block.arguments, dict) else {"input": block.arguments}
            blocks.append({"type": "tool_use", "id": block.id, "name": block.name, "input": arguments})
        elif isinstance(block, Text):
            blocks.append({"type": "text", "text": block.text})
        else:
            blocks.append(block)
    return {"role": "assistant", "content": _without_blanks(blocks)}


def _content(message: Message) -> str | list[Json]:
    content = write_content(message, _image_block)
    return content if isinstance(content, str) else _without_blanks(content)


def _without_blanks(blocks: list[Json]) -> list[Json]:
    """The API refuses a text block that holds only white space."""
    return [block for block in blocks if block.get("type") != "text" or as_string(block.get("text")).strip()]


def _image_block(url: str) -> Json:
    source = {"type": "url", "url": url}
    if data := _DATA_URL.match(url):
        source = {"type": "base64", "media_type": data[1], "data": url[data.end() :]}
    return {"type": "image", "source": source}


def read_request(body: Json) -> Request:
    """Each block of `system` is a message of its own, since agents put a changing header in the first."""
    messages = [read_content([block], "system") for block in as_parts(body.get("system"))]
    for given in as_parts(body.get("messages")):
        blocks = as_parts(given.get("content"))
        if given.get("role") == "assistant":
            messages.append(read_turn(blocks))
        elif given.get("role") in ("user", "system"):
            messages += read_said(given["role"], blocks)
        else:
            messages.append(Message(role="user", unread=[unknown_part(given)]))
        messages[-1].unread += other_keys(given, "a message", ("role", "content"))
    fields = without(body, "model", "system", "messages", "tools")
    return Request(as_string(body.get("model")), messages, fields=fields)


def read_said(role: Role, blocks: list[Json]) -> list[Message]:
    """Returns a message for each tool's result, and then one for the other blocks."""
    results = [_read_result(block) for block in blocks if block.get("type") == "tool_result"]
    said = read_content([block for block in blocks if block.get("type") != "tool_result"], role)
    if not results or said.content or said.images or said.reasoning:
        return [*results, said]
    results[-1].unread += said.unread
    return results


def _read_result(block: Json) -> Message:
    result = read_content(block.get("content"), "tool")
    result.tool_call_id, result.name = as_string(block.get("tool_use_id")), as_string(block.get("name"))
    result.failed = None if block.get("is_error") is None else bool(block["is_error"])
    known = ("type", "tool_use_id", "name", "content", "is_error")
    result.unread += other_keys(block, "a tool's result", known)
    return result


def read_turn(blocks: list[Json]) -> Message:
    turn, between = TurnReader("messages"), ""
    for block in blocks:
        kind = block.get("type")
        if kind == "text":
            turn.add_text(read_content([block], "assistant"), {}, between)
        elif kind == "tool_use":
            call_id, name = as_string(block.get("id")), as_string(block.get("name"))
            turn.add_call(ToolCall(id=call_id, name=name, arguments=read_arguments(block.get("input"))))
            turn.message.unread += other_keys(block, "a call", ("type", "id", "name", "input", "caller"))
        else:
            turn.add_opaque(without(block, "cache_control"), as_string(block.get("thinking")))
            if kind in ("thinking", "redacted_thinking"):
                turn.message.unread += other_keys(
                    block, "a part", ("type", "thinking", "signature", "data", "index")
                )
            else:
                turn.message.unread.append(unknown_part(block))
        # A citation divides a text in the middle of a sentence.
        between = "" if kind == "text" else "\n\n"
    return turn.finish()


def read_reply(body: Json) -> Reply:
    return as_reply(body, read_turn(as_parts(body.get("content"))), read_ending(body))


def read_cache_use(body: Json) -> CacheUse:
    usage = as_object(body.get("usage"))
    return CacheUse.of(usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens"))


def read_ending(body: Json) -> tuple[Json, str]:
    fault = as_string(body.get("error") or None)
    if not (isinstance(body.get("content"), list | str) or fault):
        raise not_a_reply("message", body)
    usage, reason = as_object(body.get("usage")), as_string(body.get("stop_reason"))
    # What was read from the cache, or written to it, is counted apart from the rest of the prompt.
    counts = [usage[name] for name in PROMPT_COUNTS if is_count(usage.get(name))]
    facts = token_counts(sum(counts) if counts else None, usage.get("output_tokens"))
    facts["finish_reason"] = "error" if fault else _FINISH_REASONS.get(reason, reason or None)
    if fault or reason in _UNUSABLE:
        facts["unusable"] = BROKEN_OFF if fault else _UNUSABLE[reason]
    return facts, fault
