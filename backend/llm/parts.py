"""A message's text and images, to and from a list of content parts."""

import re
from collections.abc import Callable
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.core.policy import PolicyError
from rollbook.backend.llm.codec import REFUSED, Role, Unread, as_string
from rollbook.db.records import Image, Json, Message

_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text", None)
_CODE_OR_TAG = re.compile(r"""```.*?```|`[^`\n]*`|(["'])</?think>\1|</?think>""", re.S)
_AS_A_WORD = re.compile(r"(?<=[ (])</think>(?:[.,;:)?!]| [a-z]|\s*\Z)")
Parts = list[tuple[str, Json]]
ImagePart = Callable[[str], Json]


def write_content(message: Message, image_part: ImagePart, text_type: str = "text") -> str | list[Json]:
    """Plain text where there is no image, which every server takes."""
    if not message.images:
        return message.content
    images = sorted(message.images, key=lambda image: image.at)
    return content_parts(message.model_copy(update={"images": images}), image_part, text_type)


def content_parts(message: Message, image_part: ImagePart, text_type: str = "text") -> list[Json]:
    """The text, divided by the images in the order in which they are given."""
    text, parts, start = message.content, [], 0
    for image in message.images:
        if before := text[start : image.at]:
            parts.append({"type": text_type, "text": before})
        parts.append(image_part(image.url))
        start = max(start, image.at)
    if rest := text[start:]:
        parts.append({"type": text_type, "text": rest})
    return parts


def check_images(messages: list[Message]) -> None:
    for message in messages:
        if message.images and message.role in ("system", "assistant"):
            raise PolicyError(
                f"No model API takes an image from the {message.role}. Put it in a user message."
            )


def read_content(given: Any, where: str, unread: Unread, between: str = "\n", role: Role = "user") -> Message:
    """Text, or parts of any of the APIs. `between` joins two texts that no image divides."""
    if isinstance(given, str):
        return Message(role=role, content=given)
    return read_parts(unread.objects(where, given), unread, between, role)


def read_parts(parts: Parts, unread: Unread, between: str = "\n", role: Role = "user") -> Message:
    message, follows_text = Message(role=role), False
    for where, part in parts:
        key = "refusal" if part.get("type") == "refusal" else "text"
        if isinstance(part.get(key), str) and part.get("type") in (*_TEXT_TYPES, "refusal"):
            message.content += between + part[key] if follows_text else part[key]
            if key == "refusal" and role == "assistant":
                message.meta["unusable"] = REFUSED
            follows_text = True
            unread.add_other_keys(where, part, "type", key, "logprobs")
        elif url := _image_url(part):
            message.images.append(Image(url=url, at=len(message.content)))
            follows_text = False
            unread.add_other_keys(where, part, "type", "image_url", "source", "detail")
        else:
            unread[where] = part
    return message


def _image_url(part: Json) -> str:
    if part.get("type") in ("image_url", "input_image"):
        given = part.get("image_url")
        return given if isinstance(given, str) else as_string(as_object(given).get("url"))
    if part.get("type") != "image":
        return ""
    source = as_object(part.get("source"))
    if source.get("type") == "base64":
        return f"data:{source.get('media_type')};base64,{source.get('data')}"
    return as_string(source.get("url"))


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer. Many chat templates write the opening tag themselves."""
    opened = text.lstrip().startswith("<think>")
    if not opened and "</think>" not in text:
        return "", text
    end = _closing_tag(text, opened)
    if end < 0 and not opened:
        return "", text
    if end < 0:
        end = text.find("</think>")  # A stray backtick may have hidden it.
    reasoning, answer = (text, "") if end < 0 else (text[:end], text[end + len("</think>") :])
    return reasoning.strip().removeprefix("<think>").strip(), answer.strip()


def _closing_tag(text: str, opened: bool) -> int:
    """Where the reasoning ends. A tag in code, in quotes or within a sentence is only talked about."""
    for found in _CODE_OR_TAG.finditer(text):
        if found[0] == "<think>" and not opened:
            return -1
        is_word = not opened and _AS_A_WORD.match(text, found.start())
        if found[0] == "</think>" and not is_word:
            return found.start()
    return -1
