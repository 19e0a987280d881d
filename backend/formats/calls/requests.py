"""What a model was asked, in a call that was logged, traced or recorded."""

from dataclasses import dataclass, field
from typing import Any

from pydantic.alias_generators import to_snake

from rollbook.backend.core.json_values import as_list, as_object, without_nulls
from rollbook.backend.formats.calls.bodies import Body, unbatched
from rollbook.backend.formats.shapes import gemini
from rollbook.backend.formats.shapes.messages import read_messages, read_numbered
from rollbook.backend.formats.shapes.values import first_object_in, is_blank, literal, parsed_list
from rollbook.backend.llm.codec import without
from rollbook.backend.llm.history import with_one_system
from rollbook.backend.llm.structured import read_constraints
from rollbook.backend.llm.unread import named
from rollbook.db.records import Json, Message, Unread

# Each names a part of the prompt that only the provider has.
_STORED = ("previous_response_id", "conversation", "prompt", "cached_content", "cachedContent")
JOINED_PREFILL = "a reply was joined to the start that its request gave it"
_GEMINIS_OWN = ("system_instruction", "tools", "cached_content")


@dataclass
class Prompt:
    messages: list[Message] = field(default_factory=list)
    fields: Json = field(default_factory=dict)
    """The rest of the request."""
    unread: list[Unread] = field(default_factory=list)
    schema: Json | None = None
    """The JSON Schema that the reply was held to."""


def as_prompt(messages: list[Message], fields: Json) -> Prompt:
    """`fields` is the rest of the request, which may name more that shaped the reply."""
    schema, unread = read_constraints(fields | gemini.reply_format(fields))
    stored = [
        key for key in _STORED if fields.get(key) and (key != "prompt" or "id" in as_object(fields[key]))
    ]
    for key in stored:
        what = f"a part of the prompt that only the provider has ({named(key)})"
        unread.append(Unread(what=what, value=fields[key], needed=True))
    return Prompt(with_one_system(messages), without(fields, *stored), unread, schema)


def read_prompt(request: Body) -> Prompt:
    fields = dict(request.fields)
    if request.api == "gemini":
        messages = _read_gemini(fields)
    elif request.api == "responses":
        fields = with_added_tools(fields)
        messages = _read_items(fields, "instructions", "system") + _read_items(fields, "input", "user")
    else:
        key = "messages" if isinstance(literal(fields.get("messages")), list) else "input"
        messages = read_messages(unbatched(literal(fields.pop(key))), key)
    # Beside the chat API's messages, which are the whole history, such names are a logger's own.
    apart = {key: fields.pop(key) for key in _STORED if key in fields and request.api == "chat"}
    prompt = as_prompt(messages, fields)
    prompt.fields |= apart
    return prompt


def _read_items(fields: Json, key: str, role: str) -> list[Message]:
    given = fields.pop(key, None)
    if is_blank(given):
        return []
    items = literal(given)
    is_list = any(as_object(item).keys() & {"role", "call_id"} for item in as_list(items))
    said = items if is_list or isinstance(given, list) else [{"role": role, "content": given}]
    return read_messages(said, key)


def with_added_tools(body: Json) -> Json:
    """Codex gives tools as items of its input. This moves them to the others."""
    items = as_list(literal(body.get("input")))
    if not any(map(_only_adds_tools, items)):
        return body
    tools = parsed_list(body.get("tools"), "tools")
    for item in filter(_only_adds_tools, items):
        tools = tools + [tool for tool in item["tools"] if tool not in tools]
    return body | {"tools": tools, "input": [item for item in items if not _only_adds_tools(item)]}


def _only_adds_tools(item: Any) -> bool:
    fields = as_object(item)
    is_plain = fields.keys() <= {"type", "id", "role", "tools"} and isinstance(fields.get("tools"), list)
    return is_plain and fields.get("type") == "additional_tools"


def take_prefill(messages: list[Message], api: str | None, fields: Json) -> str:
    """Removes and returns the start that a request gives its reply, in an API whose reply goes on from there."""
    if not messages or not (api == "messages" or fields.get("continue_final_message")):
        return ""
    last = messages[-1]
    is_text = not (last.tool_calls or last.reasoning or last.provider_state or last.unread)
    return messages.pop().content if last.role == "assistant" and is_text else ""


def _read_gemini(fields: Json) -> list[Message]:
    # The SDKs take in `config` what the API has beside the contents.
    config = dict(as_object(fields.get("config")))
    for holder in (fields, config):
        for key in [key for key in holder if to_snake(key) in _GEMINIS_OWN]:
            if is_blank(fields.get(to_snake(key))):
                fields[to_snake(key)] = holder.pop(key)
    if as_object(fields.get("config")):
        fields["config"] = without_nulls(config)
    if tools := parsed_list(fields.get("tools"), "tools"):
        fields["tools"] = gemini.common_tools(tools)
    messages = []
    if system := fields.pop("system_instruction", None):
        said = system if "parts" in as_object(system) else {"parts": system}
        messages = read_contents([said | {"role": "system"}], "systemInstruction")
    contents = fields.pop("contents", None)
    if "parts" in first_object_in(literal(contents)):
        contents = literal(contents)
    return messages + read_contents(contents, "contents")


def read_contents(given: Any, name: str) -> list[Message]:
    """Gemini's turns. Its SDKs also take one turn, or the bare parts of a question."""
    if is_blank(given):
        return []
    contents = given if isinstance(given, list) else [given]
    if not any(as_object(content).keys() & {"parts", "role"} for content in contents):
        contents = [{"parts": contents}]
    messages: list[Message] = []
    for number, content in enumerate(contents, 1):
        if not isinstance(content, dict):
            content = {"parts": content}
        parts = content.get("parts") or []
        parts = parts if isinstance(parts, list) else [parts]
        said = content | {"role": content.get("role") or "user"}
        said["parts"] = [part for part in parts if not _is_empty(part)]
        messages += read_numbered(said, number, name, ())
        signed = [gemini.snake_keys(part) for part in parts]
        signatures = [part.get("thought_signature") for part in signed if "function_call" not in part]
        if any(signatures):
            messages[-1].provider_state["gemini"] = {"thought_signatures": list(filter(None, signatures))}
    return messages


def _is_empty(part: Any) -> bool:
    """A turn may end on a part that holds only a signature."""
    said = {key for key, value in gemini.snake_keys(part).items() if value != ""}
    return isinstance(part, dict) and said <= {"thought", "thought_signature"}
