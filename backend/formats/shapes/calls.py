"""Tool calls and tool definitions."""

from typing import Any

from rollbook.backend.core.json_values import as_object, without_nulls
from rollbook.backend.formats.reader import BadRecord, rest_of, shown
from rollbook.backend.formats.shapes.values import first_given, parsed, parsed_list
from rollbook.backend.llm.codec import without
from rollbook.db.records import Json, Tool

_IDS = ("call_id", "id", "tool_call_id", "toolCallId", "toolUseId")
_NAMES = ("name", "function", "function_name", "tool_name", "toolName", "tool")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "tool_input")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def chat_call(given: Any) -> Json:
    """Returns a call of any framework under the chat API's keys."""
    call = parsed(given, "tool_calls")
    if not isinstance(call, dict):
        raise BadRecord(f"a tool call must be an object, not {shown(call)}")
    if as_object(call.get("custom")).get("name"):
        return call
    fields = call
    if isinstance(call.get("function"), dict):
        inner = without_nulls(call["function"])
        hidden = {f"outer {key}": call[key] for key in inner if key in call and call[key] != inner[key]}
        fields = rest_of(call, "function") | inner | hidden
    name_key = next((key for key in _NAMES if isinstance(fields.get(key), str) and fields[key]), None)
    if name_key is None:
        raise BadRecord(f"a tool call has no name: {shown(call)}")
    id_key, arguments_key = first_given(fields, _IDS), first_given(fields, _ARGUMENTS)
    function = {"name": fields[name_key], "arguments": fields.get(arguments_key)}
    return without(fields, id_key, name_key, arguments_key) | {"id": fields.get(id_key), "function": function}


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
