"""Turns the result of an MCP tool into a plain observation."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from rollbook.backend.tools.base import EMPTY_TEXT, NO_RESULT
from rollbook.db.jsontext import as_text, as_written, decode, map_strings
from rollbook.db.records import Json
from rollbook.db.records.calls import call_failed

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Model APIs take no others."""
_VALUES_COMPARED = 200


def observation_of(name: str, result: Json, shown: Callable[[str], str]) -> Json:
    """`result` has the protocol's own field names. `shown` is applied to all of its text, and to no image."""
    parts = result.get("content", [])
    images = [f"data:{part['mimeType']};base64,{part['data']}" for part in parts if _is_image(part)]
    text = "\n".join(_text_of(part) for part in parts if not _is_image(part))
    # Beside an image or a file, structured content repeats its bytes.
    only_text = all(part["type"] in ("text", "resource_link") for part in parts)
    value = _with_structured(text, result.get("structuredContent")) if only_text else text
    value = map_strings(value, shown)
    observation: Json = {"tool_name": name}
    if result.get("isError"):
        observation["error"] = as_written(value).strip() or "The tool failed, and did not say why."
    elif value == "" and images:
        observation["result"] = "(an image)" if len(images) == 1 else f"({len(images)} images)"
    elif value == "":
        observation["result"] = EMPTY_TEXT if parts else NO_RESULT
    else:
        observation["result"] = as_text(value) if _looks_like_a_result(value) else value
    return observation | {"images": images} if images else observation


def _is_image(part: Json) -> bool:
    return part["type"] == "image" and part["mimeType"] in _IMAGE_TYPES and bool(part["data"])


def _text_of(part: Json) -> str:
    if part["type"] == "text":
        return str(part["text"])
    if part["type"] == "resource_link":
        about = f": {part['description']}" if part.get("description") else ""
        return f"Link to {part['name']} ({part['uri']}){about}"
    if part["type"] == "resource":
        resource = part["resource"]
        if "text" in resource:
            return f"Resource {resource['uri']}:\n{resource['text']}"
        return f"(left out: the binary resource {resource['uri']}, {resource.get('mimeType', 'of no stated type')})"
    return f"(left out: {part['type']}, {part.get('mimeType', 'of no stated type')})"


def _with_structured(text: str, structured: Any) -> Any:
    """Returns what the two say together, with nothing said twice."""
    if structured is None:
        return text
    if _is_json_of(text, structured):
        return structured
    values = list(islice(_values_in(structured), _VALUES_COMPARED))
    if not text.strip():
        return text if values == [text] else structured
    if all(as_written(value) in text or as_text(value) in text for value in values):
        return text
    return f"{text}\n{as_text(structured)}"


def _is_json_of(text: str, value: Any) -> bool:
    try:
        return bool(decode(text) == value)
    except ValueError:
        return False


def _values_in(data: Any) -> Iterator[str | float]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values_in(item)
    elif data is not None and not isinstance(data, bool):
        yield data


def _looks_like_a_result(value: Any) -> bool:
    """Data that happens to have the keys of an MCP result would be unpacked, or counted as a failure."""
    has_parts = isinstance(value, dict) and isinstance(value.get("content"), list)
    return has_parts or bool(call_failed({"result": value}))
