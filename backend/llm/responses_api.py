"""The codec of OpenAI's Responses API."""

from itertools import groupby

from rollbook.backend.core.json_values import as_object
from rollbook.backend.llm import chat_api
from rollbook.backend.llm.blocks import Block, Text, TurnReader, blocks_of
from rollbook.backend.llm.codec import (
    BROKEN_OFF,
    FILTERED,
    LIMIT_FIELDS,
    CacheUse,
    Reply,
    Request,
    as_reply,
    as_state,
    as_string,
    not_a_reply,
    object_schema,
    read_arguments,
    renamed,
    state_of,
    token_counts,
    without,
)
from rollbook.backend.llm.parts import as_parts, read_content, request_body, write_content
from rollbook.backend.llm.unread import other_keys, unknown_part
from rollbook.db.records import Json, Message, Tool, ToolCall, Unread
from rollbook.db.records.findings import TOKEN_LIMITS

PATH = "/responses"
ITEM_REFERENCE = "an item that only the provider has ('item_reference')"
PENDING = ("queued", "in_progress")
"""The statuses of a response that is still being written, in the background."""
MODELS_ITEMS = ("reasoning", "item_reference", "mcp_list_tools", "mcp_approval_request")
"""Beside its messages and its calls, these are part of a model's turn."""

_NAMES = dict.fromkeys(LIMIT_FIELDS, "max_output_tokens")
# The client runs these built-in tools, so a result follows as for a function.
_RUN_BY_THE_CLIENT = ("local_shell_call", "shell_call", "computer_call", "apply_patch_call")
_CALLS = ("function_call", "custom_tool_call", *_RUN_BY_THE_CLIENT)
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_ABOUT_AN_ITEM = ("type", "id", "status")


def request_fields(sampling: Json) -> Json:
    # Each request holds the whole conversation, with its reasoning, so that a resume needs nothing stored there.
    fields = {"store": False, "include": ["reasoning.encrypted_content"]} | renamed(sampling, _NAMES)
    if effort := fields.pop("reasoning_effort", None):
        fields["reasoning"] = as_object(fields.get("reasoning")) | {"effort": effort}
    return fields


def schema_fields(schema: Json) -> Json:
    return {"text": {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": schema}}}


def write_request(request: Request) -> Json:
    body: Json = {}
    messages = request.messages
    if messages and messages[0].role == "system":
        body["instructions"], messages = messages[0].content, messages[1:]
    body["input"] = [item for message in messages for item in _write_items(message)]
    return request_body(request, body, _write_tool)


def _write_tool(tool: Tool) -> Json:
    # This API is strict unless told otherwise, which makes every optional argument required.
    return {"strict": False} | tool.model_dump() | {"type": "function", "parameters": object_schema(tool)}


def _write_items(message: Message) -> list[Json]:
    if message.role == "assistant":
        return [_write_block(block) for block in blocks_of(message, "responses")]
    content = write_content(message, _image_part, "input_text")
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": content}]
    return [{"role": message.role, "content": content}]


def _write_block(block: Block) -> Json:
    if isinstance(block, ToolCall):
        call = {"call_id": block.id, "name": block.name, "arguments": as_string(block.arguments)}
        return {"type": "function_call"} | state_of(block, "responses") | call
    if not isinstance(block, Text):
        return block
    if "id" not in block.state:
        return block.state | {"role": "assistant", "content": block.text}
    parts = [{"type": "output_text", "text": block.text, "annotations": []}]
    return block.state | {"type": "message", "role": "assistant", "status": "completed", "content": parts}


def _image_part(url: str) -> Json:
    return {"type": "input_image", "image_url": url, "detail": "auto"}


def read_request(body: Json) -> Request:
    given, messages = body.get("input"), []
    if body.get("instructions") is not None:
        messages.append(Message(role="system", content=as_string(body["instructions"])))
    items = [{"role": "user", "content": given}] if isinstance(given, str) else as_parts(given)
    for is_turn, run in groupby(items, is_the_models):
        if is_turn:
            messages.append(read_turn(list(run)))
        else:
            messages += map(_read_item, run)
    fields = without(body, "model", "instructions", "input", "tools")
    return Request(as_string(body.get("model")), messages, fields=fields)


def is_the_models(item: Json) -> bool:
    kind = as_string(item.get("type"))
    return item.get("role") == "assistant" or kind in MODELS_ITEMS or kind.endswith("_call")


def _read_item(item: Json) -> Message:
    said = as_chat_message(item)
    message = chat_api.read_message(without(said, *_ABOUT_AN_ITEM) if "role" in said else said)
    if item.get("status") == "failed":
        message.failed = True
    return message


def as_chat_message(item: Json) -> Json:
    """Gives a call's result the keys that the chat API has for it. Any other item stays as it is."""
    if not as_string(item.get("type")).endswith("_call_output"):
        return item
    output = item.get("output")
    if as_object(output).get("type") == "computer_screenshot":
        output = [as_object(output) | {"type": "input_image"}]
    elif item["type"] == "shell_call_output":
        output = as_string(output)
    result = {"role": "tool", "tool_call_id": item.get("call_id") or item.get("id"), "content": output}
    return without(item, "call_id", "output") | result


def read_turn(items: list[Json]) -> Message:
    turn = TurnReader("responses")
    for item in items:
        kind = item.get("type")
        if kind == "reasoning":
            whole, summary = (read_content(item.get(key), between="\n\n") for key in ("content", "summary"))
            turn.add_opaque(item, whole.content or summary.content)
            known = (*_ABOUT_AN_ITEM, "content", "summary", "encrypted_content")
            turn.message.unread += whole.unread + summary.unread + other_keys(item, "an item", known)
        elif kind == "item_reference":
            turn.message.unread.append(Unread(what=ITEM_REFERENCE, value=item.get("id"), needed=True))
        elif kind in _CALLS:
            _add_call(turn, item)
        elif kind in ("message", None):
            said = read_content(item.get("content"), "assistant")
            turn.add_text(said, {"id": item.get("id"), "phase": item.get("phase")}, "\n\n")
            turn.message.unread += other_keys(item, "an item", (*_ABOUT_AN_ITEM, "role", "phase", "content"))
            if said.images or said.reasoning:
                turn.message.unread.append(unknown_part(item))
        else:
            # Such as a search that the provider ran itself. It goes back as it came.
            turn.add_opaque(item)
            turn.message.unread.append(unknown_part(item))
    return turn.finish()


def _add_call(turn: TurnReader, item: Json) -> None:
    kind = item["type"]
    key = next((key for key in _ARGUMENTS if item.get(key) is not None), "arguments")
    arguments = item.get(key)
    if key != "arguments" and not isinstance(arguments, dict):
        arguments = {key: arguments}
    state = {"namespace": item.get("namespace"), "id": item.get("id") if kind == "function_call" else None}
    call = ToolCall(
        id=as_string(item.get("call_id")),
        name=kind.removesuffix("_call") if kind in _RUN_BY_THE_CLIENT else as_string(item.get("name")),
        arguments=read_arguments(arguments),
        provider_state=as_state("responses", state),
    )
    turn.add_call(call)
    turn.message.unread += other_keys(item, "a call", (*_ABOUT_AN_ITEM, "call_id", "name", "namespace", key))


def read_reply(body: Json) -> Reply:
    items = as_parts(body.get("output"))
    reply = as_reply(body, read_turn(items), read_ending(body))
    reply.item_ids = [as_string(item["id"]) for item in items if item.get("id")]
    return reply


def read_cache_use(body: Json) -> CacheUse:
    details = as_object(as_object(body.get("usage")).get("input_tokens_details"))
    return CacheUse.of(details.get("cached_tokens"), details.get("cache_write_tokens"))


def read_ending(body: Json) -> tuple[Json, str]:
    status, fault = body.get("status"), as_string(body.get("error") or None)
    if not (isinstance(body.get("output"), list) or fault):
        raise not_a_reply("response", body)
    if not fault and status not in ("completed", "incomplete", None):
        fault = f"the response's status is {status}"
    usage = as_object(body.get("usage"))
    facts = token_counts(*map(usage.get, ("input_tokens", "output_tokens", "total_tokens")))
    reason = as_object(body.get("incomplete_details")).get("reason")
    if fault:
        facts |= {"finish_reason": "error", "unusable": BROKEN_OFF}
    elif status != "incomplete":
        has_calls = any(item.get("type") in _CALLS for item in as_parts(body["output"]))
        facts["finish_reason"] = "tool_calls" if has_calls else "stop"
    elif as_string(reason) in TOKEN_LIMITS:
        facts["finish_reason"] = "length"
    elif reason == "repetition":
        facts["finish_reason"] = reason
    else:
        facts |= {"finish_reason": reason, "unusable": FILTERED if reason == "content_filter" else BROKEN_OFF}
    return facts, fault
