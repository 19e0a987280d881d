"""Tool calls and tool definitions."""

from typing import Any

from rollbook.backend.core.json_values import without_nulls
from rollbook.backend.formats.reader import BadRecord, rest_of, shown
from rollbook.backend.formats.shapes.unread import other_keys
from rollbook.backend.formats.shapes.values import first_given, parsed, parsed_list
from rollbook.backend.llm.chat_api import OPAQUE_KEYS
from rollbook.backend.llm.codec import as_state, read_arguments
from rollbook.db.records import Json, Message, Tool, ToolCall

_IDS = ("call_id", "id", "tool_call_id", "toolCallId", "toolUseId")
_NAMES = ("name", "function", "function_name", "tool_name", "toolName", "tool")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "tool_input")
_BOOKKEEPING = ("type", "index", "caller", "parsed_arguments")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def add_call(message: Message, given: Any) -> None:
    call = parsed(given, "tool_calls")
    if not isinstance(call, dict):
        raise BadRecord(f"a tool call must be an object, not {shown(call)}")
    fields = _flattened(call)
    name_key = next((key for key in _NAMES if isinstance(fields.get(key), str) and fields[key]), None)
    if name_key is None:
        raise BadRecord(f"a tool call has no name: {shown(call)}")
    id_key, arguments_key = first_given(fields, _IDS), first_given(fields, _ARGUMENTS)
    read = ToolCall(
        id=str(fields.get(id_key, "")),
        name=fields[name_key],
        arguments=read_arguments(fields.get(arguments_key)),
        provider_state=as_state("chat", {key: fields.get(key) or None for key in OPAQUE_KEYS}),
    )
    others = other_keys(fields, "a call", (id_key, name_key, arguments_key, *_BOOKKEEPING, *OPAQUE_KEYS))
    for other in others:
        # With no arguments of its own, an object beside the name is probably them.
        other.needed = not arguments_key and isinstance(other.value, dict)
    message.unread.extend(others)
    message.tool_calls.append(read)


def _flattened(call: Json) -> Json:
    if isinstance(call.get("function"), dict):
        inner = without_nulls(call["function"])
        hidden = {f"outer {key}": call[key] for key in inner if key in call and call[key] != inner[key]}
        return rest_of(call, "function") | inner | hidden
    if isinstance(custom := call.get("custom"), dict):
        return rest_of(call, "custom") | custom | {"input": {"input": custom.get("input")}}
    return call


def read_tools(given: Any) -> list[Tool]:
    return [_read_tool(parsed(entry, "tools")) for entry in parsed_list(given, "tools")]


def _read_tool(entry: Any) -> Tool:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRecord(f"a tool has no name: {shown(entry)}")
    schema_key = first_given(function, _SCHEMAS)
    parameters = parsed(function.get(schema_key), "parameters") or {}
    if not isinstance(parameters, dict) or not isinstance(function.get("description", ""), str | None):
        raise BadRecord(f"a tool's 'parameters' must be an object and its 'description' text: {shown(entry)}")
    kept = rest_of(rest_of(entry, "function") | function, "type", "cache_control", schema_key)
    return Tool.model_validate(kept | {"parameters": parameters})
