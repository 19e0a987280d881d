"""A message's content: text, or the parts of any framework, which are renamed for the codecs to read."""

import math
import re
from typing import Any, TypeGuard

from rollbook.backend.core.json_values import as_list, as_object, without_nulls
from rollbook.backend.formats.reader import BadRecord
from rollbook.backend.formats.shapes import gemini
from rollbook.backend.formats.shapes.calls import chat_call
from rollbook.backend.formats.shapes.images import image_url
from rollbook.backend.formats.shapes.values import first_given
from rollbook.backend.llm import chat_api, messages_api
from rollbook.backend.llm.codec import Role, as_string, without
from rollbook.backend.llm.history import with_one_system
from rollbook.backend.llm.parts import IMAGE_TYPES, TEXT_TYPES
from rollbook.db.records import Json, Message

_CALLS = ("tool_call", "tool-call", "toolCall", "function_call", "tool_use")
_RESULTS = ("tool_result", "tool-result", "tool_call_response", "tool_response")
_IMAGE_KEYS = ("image", "value", "image_url", "url", "path", "source", "data", "base64", "detail", "index")
_MEDIA_KEYS = ("mime_type", "mimeType", "media_type", "mediaType", "source_type")
_RESULT_IDS = ("tool_use_id", "tool_call_id", "toolCallId", "call_id", "id")
_RESULT_NAMES = ("name", "toolName")
_RESULT_BODIES = ("content", "output", "result", "response", "text", "value")
_FAILURE_FLAGS = ("is_error", "isError")
_RESULT_KEYS = (_RESULT_IDS, _RESULT_NAMES, _RESULT_BODIES, _FAILURE_FLAGS)
_ANTHROPICS_OWN = re.compile(r"(?:server_|mcp_)?tool_use|redacted_thinking|\w+_tool_result")


def read_content(role: Role, content: Any) -> list[Message]:
    """Returns the tool results that came as parts, which are messages of their own, and then the message."""
    if isinstance(content, dict) and content.get("type") in (*TEXT_TYPES, *IMAGE_TYPES):
        content = [content]
    if isinstance(content, float) and math.isnan(content) and role != "tool":
        raise BadRecord("its content is NaN, as from an empty cell")
    if not _is_parts(content, role):
        return [Message(role=role, content=as_string(content))]
    parts = [_typed(part) for part in content]
    if role == "assistant" and any(map(_is_anthropics_own, parts)):
        return [messages_api.read_turn(parts)]
    messages = messages_api.read_said(role, [_renamed(part) for part in parts])
    calls = [part for part in parts if part.get("type") in _CALLS]
    if calls and messages[-1].role != role:
        messages.append(Message(role=role))
    for call in calls:
        given = call["value"] if call.keys() == {"type", "value"} else call
        chat_api.add_call(messages[-1], chat_call(given))
    return messages


def read_system(given: Any) -> Message:
    """Reads a system prompt that stands beside the messages. Each of its blocks is a paragraph."""
    blocks = [[block] for block in given] if _is_parts(given, "system") else [given]
    joined = with_one_system([read_content("system", block)[-1] for block in blocks])
    return joined[0] if joined else Message(role="system")


def _is_parts(content: Any, role: Role) -> TypeGuard[list[Any]]:
    if not isinstance(content, list) or not all(isinstance(part, dict | str) for part in content):
        return False
    if role != "tool" or not content:
        return True
    # A tool may return a list of its own data, in which "type" means anything.
    known = (*TEXT_TYPES, *IMAGE_TYPES, *_RESULTS, "document", "file", "audio", "resource")
    return any(_typed(part).get("type") in known for part in content)


def _typed(part: Json | str) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.get("type") is not None:
        return part
    given = without_nulls(part)
    if typed := gemini.typed_part(given):
        return typed
    if "text" in given or "value" in given:
        return given | {"type": "text"}
    return given | {"type": "image"} if "image" in given else {"type": "text", "text": as_string(given)}


def _renamed(part: Json) -> Json:
    """Returns a part under the keys that one of the APIs has for it."""
    kind = part["type"]
    if kind in _CALLS:  # It is read apart, and here only divides two texts, as reasoning does.
        return {"type": "thinking"}
    if kind in _RESULTS:
        return _as_result(part)
    source = as_object(part.get("source"))
    is_an_apis = (
        part.get("file_id") or source.get("file_id") or source.keys() >= {"type", "media_type", "data"}
    )
    if kind in IMAGE_TYPES and not is_an_apis:
        image = as_object(part.get("image_url")) | {"url": image_url(part) or as_string(part.get("value"))}
        return without(part, *_IMAGE_KEYS, *_MEDIA_KEYS) | {"type": "image_url", "image_url": image}
    if kind not in (*TEXT_TYPES, "reasoning", "thinking"):
        return part
    key = first_given(part, ("text", "value", "content", kind, "summary"))
    said = part.get(key)
    new_key = {"reasoning": "thinking", "thinking": "thinking", "refusal": "refusal"}.get(kind, "text")
    if not isinstance(said, list):
        said = as_string(said)
    elif key != "thinking":
        inner = read_content("assistant", said)[-1]
        said = as_string(said) if inner.unread else inner.content
    return without(part, key) | {"type": new_key, new_key: said}


def _as_result(part: Json) -> Json:
    keys = [next((key for key in names if part.get(key) is not None), "") for names in _RESULT_KEYS]
    call_id, name, body, failed = (part.get(key) for key in keys)
    # The Vercel AI SDK wraps a result to say of which kind it is.
    if as_object(body).keys() == {"type", "value"}:
        failed = failed or str(as_object(body)["type"]).startswith("error")
        body = as_object(body)["value"]
    if as_object(body).get("type") in (*TEXT_TYPES, *IMAGE_TYPES):
        body = [body]
    body = [_renamed(_typed(inner)) for inner in body] if _is_parts(body, "tool") else as_string(body)
    result = {"tool_use_id": call_id, "name": name, "content": body, "is_error": failed}
    return without(part, *keys) | result | {"type": "tool_result"}


def _is_anthropics_own(part: Json) -> bool:
    if part["type"] == "thinking":
        return bool(part.get("signature")) and isinstance(part.get("thinking"), str)
    return bool(as_list(part.get("citations")) or _ANTHROPICS_OWN.fullmatch(str(part["type"])))
