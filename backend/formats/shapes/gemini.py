"""Gemini's parts and tools. A part has no type, and keys come in either letter case."""

import mimetypes
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from rollbook.backend.core.json_values import as_list, as_object, without_nulls
from rollbook.backend.formats.shapes.values import is_blank
from rollbook.backend.llm.codec import as_string
from rollbook.db.records import Json

_RUN_BY_GEMINI = {
    "executable_code": "code_execution_call",
    "code_execution_result": "code_execution_call",
    "tool_call": "server_tool_call",
    "tool_response": "server_tool_call",
}
_RESULT_WRAPPERS = ("result", "output", "content", "error")
_FROM_URL_SAFE = str.maketrans("-_", "+/")


def snake_keys(given: Any) -> Json:
    """The fields that are set, as the Python SDK spells them."""
    return {to_snake(key): value for key, value in as_object(given).items() if value is not None}


def typed_part(part: Json) -> Json | None:
    """The part in the common shape, or None if it is not one of Gemini's."""
    if part.keys() == {"text"}:
        return None
    fields = snake_keys(part)
    signature, is_thought = fields.pop("thought_signature", None), fields.pop("thought", None)
    fields.pop("media_resolution", None)
    if "function_call" in fields:
        # Where Gemini's own chat API puts the signature.
        state = {"extra_content": {"google": {"thought_signature": signature}}} if signature else {}
        return _with_inner(fields, "function_call") | state | {"type": "tool_call"}
    if "function_response" in fields:
        return _result(_with_inner(fields, "function_response"))
    for key in ("inline_data", "file_data"):
        if key in fields:
            return _media(_with_inner(fields, key))
    for key, kind in _RUN_BY_GEMINI.items():
        if isinstance(fields.get(key), dict):
            return part | {"type": kind}
    if (signature and not fields) or ("text" in fields and (signature or is_thought is not None)):
        return fields | {"type": "reasoning" if is_thought else "text"}
    return None


def _with_inner(fields: Json, key: str) -> Json:
    if not isinstance(fields[key], dict):
        return fields
    inner = snake_keys(fields[key])
    outer = {f"outer {name}" if name in inner else name: fields[name] for name in fields if name != key}
    return outer | inner


def _result(fields: Json) -> Json:
    response = fields.pop("response", None)
    wrapper = as_object(response)
    if wrapper.get("error"):
        fields["is_error"] = True
    # The API takes only an object, so a tool's text comes wrapped in one.
    if len(wrapper) == 1:
        [(key, value)] = wrapper.items()
        if key in _RESULT_WRAPPERS and isinstance(value, str):
            response = value
    content = [{"type": "text", "text": as_string(response)}]
    if isinstance(fields.get("parts"), list):
        content += fields.pop("parts")
    return fields | {"type": "tool_result", "response": content}


def _media(fields: Json) -> Json:
    link = as_string(fields.get("file_uri"))
    kind = as_string(fields.get("mime_type") or mimetypes.guess_type(link.rpartition("/")[2])[0])
    if not kind.startswith("image/") or not (link or isinstance(fields.get("data"), str)):
        return fields | {"type": kind if "/" in kind else "file"}
    fields.pop("file_uri", None)
    # The Python SDK dumps bytes in the URL-safe alphabet.
    url = link or f"data:{kind};base64,{fields.pop('data').translate(_FROM_URL_SAFE)}"
    return fields | {"type": "image", "url": url}


def common_tools(tools: list[Any]) -> list[Any]:
    """One entry for each function, and one with a type for each built-in tool."""
    found: list[Any] = []
    for tool in tools:
        if not isinstance(tool, dict) or tool.keys() & {"name", "function", "type"}:
            found.append(tool)
            continue
        for key, value in snake_keys(tool).items():
            if key == "function_declarations":
                found += map(_function, value if isinstance(value, list) else [value])
            else:
                found.append({"type": key, key: value})
    return found


def _function(declaration: Any) -> Any:
    if not isinstance(declaration, dict):
        return declaration
    fields = snake_keys(declaration)
    if not is_blank(fields.get("parameters")):
        fields["parameters"] = _json_schema(fields["parameters"])
    return fields


def reply_format(fields: Json) -> Json:
    """Returns what a request's settings ask of the reply's form, under the chat API's name for that."""
    for key in ("generationConfig", "generation_config", "config"):
        config = snake_keys(fields.get(key))
        schema = config.get("response_json_schema") or _json_schema(config.get("response_schema"))
        if config.get("response_mime_type") == "application/json":
            schema = schema or {"type": ["object", "array"]}
        if schema:
            return {"response_format": {"type": "json_schema", "schema": schema}}
    return {}


def _json_schema(given: Any) -> Any:
    """Gemini's own schemas write their types in capitals, and the SDK writes `any_of` for `anyOf`."""
    if not isinstance(given, dict):
        return given
    schema = {to_camel(key) if "_" in key else key: value for key, value in without_nulls(given).items()}
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
    if "items" in schema:
        schema["items"] = _json_schema(schema["items"])
    if as_list(schema.get("anyOf")):
        schema["anyOf"] = [_json_schema(option) for option in schema["anyOf"]]
    for key in ("properties", "defs", "$defs"):
        if as_object(schema.get(key)):
            schema[key] = {name: _json_schema(inner) for name, inner in schema[key].items()}
    return schema
