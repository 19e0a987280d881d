"""The codec of OpenAI's Responses API."""

from itertools import groupby

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.llm.blocks import Block, Text, TurnReader, blocks_of
from rollbook.backend.llm.codec import (
    BROKEN_OFF,
    FILTERED,
    Reply,
    Request,
    Role,
    Unread,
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
from rollbook.backend.llm.parts import Parts, check_images, read_content, write_content
from rollbook.db import records
from rollbook.db.records import Json, Message, Tool, ToolCall
from rollbook.db.records.findings import TOKEN_LIMITS

PATH = "/responses"
ITEM_REFERENCE = "an item that only the provider has ('item_reference')"
PENDING = ("queued", "in_progress")
"""The statuses of a response that is still being written, in the background."""

_NAMES = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user"}
_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


def request_fields(sampling: Json) -> Json:
    # Each request holds the whole conversation, with its reasoning, so that a resume needs nothing stored there.
    fields = {"store": False, "include": ["reasoning.encrypted_content"]} | renamed(sampling, _NAMES)
    if effort := fields.pop("reasoning_effort", None):
        fields["reasoning"] = as_object(fields.get("reasoning")) | {"effort": effort}
    return fields


def schema_fields(schema: Json) -> Json:
    return {"text": {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": schema}}}


def write_request(request: Request) -> Json:
    check_images(request.messages)
    body, messages = request.fields | {"model": request.model}, request.messages
    if messages and messages[0].role == "system":
        body["instructions"], messages = messages[0].content, messages[1:]
    body["input"] = [item for message in messages for item in _write_items(message)]
    if request.tools:
        body["tools"] = [_write_tool(tool) for tool in request.tools]
    return body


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
    fields = without(body, "model", "instructions", "input", "tools")
    request = Request(as_string(body.get("model")), [], fields=fields)
    unread, given = request.unread, body.get("input")
    if body.get("instructions") is not None:
        request.messages.append(Message(role="system", content=as_string(body["instructions"])))
    items = unread.objects("input", [{"role": "user", "content": given}] if isinstance(given, str) else given)
    for is_turn, run in groupby(items, lambda found: is_the_models(found[1])):
        if is_turn:
            request.messages.append(_read_turn(list(run), unread))
        else:
            request.messages += filter(None, [_read_item(item, where, unread) for where, item in run])
    return request


def is_the_models(item: Json) -> bool:
    kind = as_string(item.get("type"))
    return item.get("role") == "assistant" or kind in ("reasoning", "item_reference") or kind.endswith("_call")


def _read_item(item: Json, where: str, unread: Unread) -> Message | None:
    if item.get("type") in _RESULTS:
        unread.add_other_keys(where, item, "type", "id", "status", "call_id", "name", "output")
        result = read_content(item.get("output"), f"{where}.output", unread, role="tool")
        result.tool_call_id, result.name = as_string(item.get("call_id")), as_string(item.get("name"))
        return result
    if role := _ROLES.get(as_string(item.get("role"))):
        unread.add_other_keys(where, item, "type", "id", "status", "role", "content")
        return read_content(item.get("content"), f"{where}.content", unread, role=role)
    unread[where] = item
    return None


def _read_turn(items: Parts, unread: Unread) -> Message:
    turn, references = TurnReader("responses"), []
    for where, item in items:
        if item.get("type") == "reasoning":
            whole = read_content(item.get("content"), f"{where}.content", unread, "\n\n").content
            summary = read_content(item.get("summary"), f"{where}.summary", unread, "\n\n").content
            turn.add_opaque(item, whole or summary)
        elif item.get("type") == "item_reference":
            references.append(records.Unread(what=ITEM_REFERENCE, value=item.get("id"), needed=True))
        elif item.get("type") in _CALLS:
            turn.add_call(_read_call(item, where, unread))
        elif item.get("type") in ("message", None):
            said = read_content(item.get("content"), f"{where}.content", unread, "", "assistant")
            turn.add_text(said.content, {"id": item.get("id"), "phase": item.get("phase")}, "\n\n")
            turn.meta |= said.meta
            unread.add_other_keys(where, item, "type", "id", "status", "role", "phase", "content")
            if said.images:
                unread[f"{where}.content"] = item["content"]
        else:
            # Such as a search that the provider ran itself. It goes back as it came.
            turn.add_opaque(item)
            unread[where] = item
    return turn.message().model_copy(update={"unread": references})


def _read_call(item: Json, where: str, unread: Unread) -> ToolCall:
    state = {"namespace": item.get("namespace")}
    if item["type"] == "custom_tool_call":
        key, arguments = "input", read_arguments({"input": item.get("input")})
    else:
        key, arguments = "arguments", read_arguments(item.get("arguments"))
        state["id"] = item.get("id")
    unread.add_other_keys(where, item, "type", "id", "status", "call_id", "name", "namespace", key)
    return ToolCall(
        id=as_string(item.get("call_id")),
        name=as_string(item.get("name")),
        arguments=arguments,
        provider_state=as_state("responses", state),
    )


def read_reply(body: Json) -> Reply:
    status, fault = body.get("status"), as_string(body.get("error") or None)
    if not (isinstance(body.get("output"), list) or fault):
        raise not_a_reply("response", body)
    if not fault and status not in ("completed", "incomplete", None):
        fault = f"the response's status is {status}"
    unread = Unread()
    message = _read_turn(unread.objects("output", body.get("output")), unread)
    usage, meta = as_object(body.get("usage")), message.meta
    meta |= token_counts(*map(usage.get, ("input_tokens", "output_tokens", "total_tokens")))
    reason = as_object(body.get("incomplete_details")).get("reason")
    if fault:
        meta |= {"finish_reason": "error", "unusable": BROKEN_OFF}
    elif status != "incomplete":
        meta["finish_reason"] = "tool_calls" if message.tool_calls else "stop"
    elif as_string(reason) in TOKEN_LIMITS:
        meta["finish_reason"] = "length"
    elif reason == "repetition":
        meta["finish_reason"] = reason
    else:
        meta |= {"finish_reason": reason, "unusable": FILTERED if reason == "content_filter" else BROKEN_OFF}
    ids = [as_string(item["id"]) for item in map(as_object, as_list(body.get("output"))) if item.get("id")]
    return Reply(message, as_string(body.get("id")), as_string(body.get("model")), fault, unread, ids)
