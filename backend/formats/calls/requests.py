"""What a model was asked."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from pydantic.alias_generators import to_snake

from rollbook.backend.core.json_values import as_list, as_object, without_nulls
from rollbook.backend.core.template import call_id
from rollbook.backend.formats.calls.bodies import Body, unbatched
from rollbook.backend.formats.shapes import gemini
from rollbook.backend.formats.shapes.messages import read_messages, read_numbered
from rollbook.backend.formats.shapes.responses import split_tools
from rollbook.backend.formats.shapes.unread import named
from rollbook.backend.formats.shapes.values import first_object_in, is_blank, literal, parsed, parsed_list
from rollbook.db.records import Json, Message, Unread

# Each names a part of the prompt that only the provider has.
_STORED = ("previous_response_id", "conversation", "prompt", "cached_content", "cachedContent")
_GEMINIS_OWN = ("system_instruction", "tools", "cached_content")


@dataclass
class Prompt:
    messages: list[Message] = field(default_factory=list)
    fields: Json = field(default_factory=dict)
    """The rest of the request, with `tools` in the common shape."""
    unread: list[Unread] = field(default_factory=list)


def read_prompt(request: Body) -> Prompt:
    prompt = Prompt(fields=dict(request.fields))
    if request.api == "gemini":
        _read_gemini(prompt)
    elif request.api == "responses":
        _read_responses(prompt)
    else:
        key = "messages" if isinstance(literal(request.fields.get("messages")), list) else "input"
        prompt.messages = read_messages(unbatched(literal(prompt.fields.pop(key))), key)
    if tools := parsed_list(prompt.fields.get("tools"), "tools"):
        listed = gemini.common_tools(tools) if request.api == "gemini" else tools
        prompt.fields["tools"], prompt.unread = split_tools(listed)
    for key in _STORED if request.api != "chat" else ():
        given = prompt.fields.get(key)
        if given and (key != "prompt" or isinstance(given, dict)):
            what = f"a part of the prompt that only the provider has ({named(key)})"
            prompt.unread.append(Unread(what=what, value=prompt.fields.pop(key), needed=True))
    return prompt


def _read_responses(prompt: Prompt) -> None:
    for key, role in (("instructions", "system"), ("input", "user")):
        given = prompt.fields.pop(key, None)
        if not is_blank(given):
            items = literal(given)
            is_list = any(as_object(item).keys() & {"role", "call_id"} for item in as_list(items))
            said = items if is_list or isinstance(given, list) else [{"role": role, "content": given}]
            prompt.messages += read_messages([item for item in said if not only_adds_tools(item)], key)
            if added := [tool for item in said if only_adds_tools(item) for tool in item["tools"]]:
                tools = as_list(parsed(prompt.fields.get("tools"), "tools"))
                prompt.fields["tools"] = tools + [tool for tool in added if tool not in tools]


def only_adds_tools(item: Any) -> bool:
    fields = as_object(item)
    is_plain = fields.keys() <= {"type", "id", "role", "tools"} and isinstance(fields.get("tools"), list)
    return is_plain and fields.get("type") == "additional_tools"


def _read_gemini(prompt: Prompt) -> None:
    fields = prompt.fields
    # The SDKs take in `config` what the API has beside the contents.
    config = dict(as_object(fields.get("config")))
    for holder in (fields, config):
        for key in [key for key in holder if to_snake(key) in _GEMINIS_OWN]:
            if is_blank(fields.get(to_snake(key))):
                fields[to_snake(key)] = holder.pop(key)
    if as_object(fields.get("config")):
        fields["config"] = without_nulls(config)
    if system := fields.pop("system_instruction", None):
        said = system if "parts" in as_object(system) else {"parts": system}
        prompt.messages = read_contents([said | {"role": "system"}], "systemInstruction")
    contents = fields.pop("contents", None)
    if "parts" in first_object_in(literal(contents)):
        contents = literal(contents)
    prompt.messages += read_contents(contents, "contents")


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


def link_by_name(messages: list[Message]) -> None:
    """Gemini's results name their function, and need not come in the order of the calls."""
    waiting: dict[str, deque[str]] = {}
    number = 0
    for message in messages:
        if message.role == "assistant":
            waiting = {}
        for call in message.tool_calls:
            call.id, number = call.id or call_id(number), number + 1
            waiting.setdefault(call.name, deque()).append(call.id)
        if message.role == "tool" and not message.tool_call_id and waiting.get(message.name):
            message.tool_call_id = waiting[message.name].popleft()
