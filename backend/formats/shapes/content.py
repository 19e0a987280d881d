"""A message's content: text, or the parts of any API or framework."""

import math
import re
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object, without_nulls
from rollbook.backend.formats.reader import BadRecord
from rollbook.backend.formats.shapes import gemini
from rollbook.backend.formats.shapes.calls import add_call
from rollbook.backend.formats.shapes.images import image_url
from rollbook.backend.formats.shapes.unread import from_codec, other_keys, unknown_part
from rollbook.backend.formats.shapes.values import first_given
from rollbook.backend.llm import messages_api
from rollbook.backend.llm.codec import as_string
from rollbook.db.records import Image, Json, Message

_TEXTS = ("text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text")
_THOUGHTS = ("reasoning", "thinking")
_CALLS = ("tool_call", "tool-call", "toolCall", "function_call", "tool_use")
_RESULTS = ("tool_result", "tool-result", "tool_call_response", "tool_response")
_IMAGES = ("image", "image_url", "input_image")
_IMAGE_KEYS = ("type", "image", "image_url", "url", "path", "source", "data", "base64", "detail", "index")
_MEDIA_KEYS = ("mime_type", "mimeType", "media_type", "mediaType", "source_type")
_RESULT_IDS = ("tool_use_id", "tool_call_id", "toolCallId", "call_id", "id")
_RESULT_NAMES = ("name", "toolName")
_RESULT_BODIES = ("content", "output", "result", "response", "text", "value")
_FAILURE_FLAGS = ("is_error", "isError")
_RESULT_KEYS = (_RESULT_IDS, _RESULT_NAMES, _RESULT_BODIES, _FAILURE_FLAGS)
_ANTHROPICS_OWN = re.compile(r"(?:server_|mcp_)?tool_use|redacted_thinking|\w+_tool_result")


def fill_content(message: Message, content: Any) -> list[Message]:
    """Returns the tool results that came as parts, which are messages of their own."""
    if isinstance(content, dict) and content.get("type") in (*_TEXTS, *_IMAGES):
        content = [content]
    if isinstance(content, float) and math.isnan(content) and message.role != "tool":
        raise BadRecord("its content is NaN, as from an empty cell")
    if not _is_parts(content, message):
        message.content = as_string(content)
        return []
    parts = [_typed(part) for part in content]
    if message.role == "assistant" and any(map(_is_anthropics_own, parts)):
        _fill_by_codec(message, parts)
        return []
    results, follows_text = [], False
    for part in parts:
        kind = part.get("type")
        if kind in _TEXTS or kind is None:
            text = _text_of(part, message) if kind else as_string(part)
            message.content += f"\n{text}" if follows_text else text
            follows_text = True
        elif kind in _THOUGHTS:
            message.reasoning += _text_of(part, message)
        elif kind in _CALLS:
            add_call(message, part["value"] if part.keys() == {"type", "value"} else part)
        elif kind in _RESULTS:
            results.append(_result(part))
        elif kind in _IMAGES:
            message.images.append(
                Image(url=image_url(part) or as_string(part.get("value")), at=len(message.content))
            )
            message.unread += other_keys(part, "a part", (*_IMAGE_KEYS, *_MEDIA_KEYS, "value"))
            message.unread += other_keys(as_object(part.get("image_url")), "an image", ("url", "detail"))
            follows_text = False
        else:
            message.unread.append(unknown_part(part))
    return results


def _is_parts(content: Any, message: Message) -> bool:
    if not isinstance(content, list) or not all(isinstance(part, dict | str) for part in content):
        return False
    if message.role != "tool" or not content:
        return True
    # A tool may return a list of its own data, in which "type" means anything.
    kinds = [_typed(part).get("type") for part in content]
    return any(
        kind in (*_TEXTS, *_IMAGES, *_RESULTS, "document", "file", "audio", "resource") for kind in kinds
    )


def _typed(part: Json | str) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.get("type") is not None:
        return part
    given = without_nulls(part)
    if typed := gemini.typed_part(given):
        return typed
    key = next((key for key in ("text", "value", "image") if key in given), None)
    return given | {"type": "image" if key == "image" else "text"} if key else given


def _text_of(part: Json, message: Message) -> str:
    key = first_given(part, ("text", "value", "content", part["type"], "summary"))
    message.unread += other_keys(part, "a part", ("type", key, "index", "logprobs", "closed"))
    given = part.get(key)
    if not isinstance(given, list):
        return as_string(given)
    inner = Message(role="assistant")
    fill_content(inner, given)
    message.unread += inner.unread
    return inner.content


def _result(part: Json) -> Message:
    keys = [next((key for key in names if part.get(key) is not None), "") for names in _RESULT_KEYS]
    call_id, name, body, failed = (part.get(key) for key in keys)
    result = Message(role="tool", tool_call_id=as_string(call_id), name=as_string(name))
    result.failed = None if failed is None else bool(failed)
    # The Vercel AI SDK wraps a result to say of which kind it is.
    if as_object(body).keys() == {"type", "value"}:
        result.failed = result.failed or str(as_object(body)["type"]).startswith("error")
        body = as_object(body)["value"]
    result.unread += [unknown_part(inner.model_dump()) for inner in fill_content(result, body)]
    result.unread += other_keys(part, "a tool's result", ("type", *keys))
    return result


def _is_anthropics_own(part: Json) -> bool:
    if part.get("type") == "thinking":
        return bool(part.get("signature")) and isinstance(part.get("thinking"), str)
    return bool(as_list(part.get("citations")) or _ANTHROPICS_OWN.fullmatch(str(part.get("type"))))


def _fill_by_codec(message: Message, blocks: list[Json]) -> None:
    """It keeps signed reasoning in its place among the texts and calls."""
    reply = messages_api.read_reply({"content": blocks})
    read = reply.message
    message.content, message.reasoning, message.tool_calls = read.content, read.reasoning, read.tool_calls
    message.provider_state = read.provider_state
    message.unread += from_codec(reply.unread)
    for block in blocks:
        if block.get("type") == "thinking":
            message.unread += other_keys(block, "a part", ("type", "thinking", "signature", "index"))
