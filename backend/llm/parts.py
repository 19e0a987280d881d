"""A message's text and images, to and from a list of content parts."""

import re
from collections.abc import Callable
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.core.policy import PolicyError
from rollbook.backend.llm.codec import REFUSED, Request, Role, as_state, state_of
from rollbook.backend.llm.unread import cited_searches, other_keys, unknown_part
from rollbook.db.records import Image, Json, Message, Tool, Unread

TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
IMAGE_TYPES = ("image", "image_url", "input_image")
_ABOUT_A_TEXT = ("type", "index", "logprobs", "parsed", "parsed_output")
_CODE_OR_TAG = re.compile(r"""```.*?```|`[^`\n]*`|(["'])</?think>\1|</?think>""", re.S)
_AS_A_WORD = re.compile(r"(?<=[ (])</think>(?:[.,;:)?!]| [a-z]|\s*\Z)")
_OUR_THINK_TAGS = re.compile(r"<think>\n(.+?)\n</think>\n\n(.*)", re.S)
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


def request_body(request: Request, conversation: Json, write_tool: Callable[[Tool], Json]) -> Json:
    """Returns a whole body around `conversation`, which holds the messages as one API writes them."""
    for message in request.messages:
        if message.images and message.role in ("system", "assistant"):
            raise PolicyError(
                f"No model API takes an image from the {message.role}. Put it in a user message."
            )
    body = request.fields | {"model": request.model} | conversation
    if request.tools:
        body["tools"] = [write_tool(tool) for tool in request.tools]
    return body


def as_parts(given: Any) -> list[Json]:
    """Returns content of any form as a list of objects. A text is a part, and other values are of no known type."""
    if given is None:
        return []
    parts = given if isinstance(given, list) else [given]
    return [part if isinstance(part, dict) else _as_part(part) for part in parts]


def _as_part(value: Any) -> Json:
    if isinstance(value, str):
        return {"type": "text", "text": value}
    return {"type": type(value).__name__, "value": value}


def read_content(given: Any, role: Role = "user", between: str = "\n") -> Message:
    """Reads text, or parts of any of the APIs. `between` joins two texts that no image divides."""
    if isinstance(given, str):
        return Message(role=role, content=given)
    if role == "assistant":
        between = ""  # A citation divides a model's text in the middle of a sentence.
    message, gap = Message(role=role), ""
    for part in as_parts(given):
        kind = part.get("type") or "text"
        key = "refusal" if kind == "refusal" else "text"
        if kind in TEXT_TYPES and isinstance(part.get(key), str):
            message.content += gap + part[key]
            gap = between
            if key == "refusal" and role == "assistant":
                message.meta["unusable"] = REFUSED
            message.unread += cited_searches(part) or other_keys(part, "a part", (key, *_ABOUT_A_TEXT))
        elif (url := _image_url(part)) is not None:
            message.images.append(Image(url=url, at=len(message.content)))
            gap = ""
            message.unread += other_keys(part, "a part", ("type", "image_url", "source", "detail"))
            message.unread += other_keys(as_object(part.get("image_url")), "an image", ("url", "detail"))
        else:
            gap = gap or ("\n\n" if message.content else "")
            _read_other_part(message, part)
    return message


def _read_other_part(message: Message, part: Json) -> None:
    if part.get("type") != "thinking":
        message.unread.append(unknown_part(part))
        return
    thought = read_content(part.get("thinking"), between="")
    message.reasoning += thought.content
    message.unread += thought.unread + other_keys(part, "a part", ("thinking", "closed", *_ABOUT_A_TEXT))
    if isinstance(part.get("thinking"), list):  # This is Mistral's form, in which it must go back.
        message.provider_state = as_state("chat", {"reasoning_in": "parts"})


def _image_url(part: Json) -> str | None:
    source = as_object(part.get("source"))
    if part.get("type") == "image" and source.get("type") == "base64":
        return f"data:{source.get('media_type')};base64,{source.get('data')}"
    given = part.get("image_url", source)
    url = given.get("url") if isinstance(given, dict) else given
    return url if part.get("type") in IMAGE_TYPES and isinstance(url, str) else None


def take_think_tags(message: Message) -> None:
    """Moves what a model's text has in think tags to its reasoning."""
    if state_of(message, "chat").get("reasoning_in") == "tags":
        return
    tagged, message.content = split_reasoning(message.content, message.reasoning)
    if tagged and not message.reasoning:
        message.reasoning = tagged
        message.provider_state["chat"] = state_of(message, "chat") | {"reasoning_in": "tags"}
    elif tagged.strip() not in message.reasoning:
        message.unread.append(Unread(what="think tags beside other reasoning", value=tagged))


def split_reasoning(text: str, given_apart: str = "") -> tuple[str, str]:
    """Returns the reasoning in a text's tags, and the answer. Many chat templates write the opening tag themselves.

    Where reasoning was `given_apart`, a closing tag alone ends only a copy of that.
    """
    opened = text.lstrip().startswith("<think>")
    if not opened and "</think>" not in text:
        return "", text
    if exact := _OUR_THINK_TAGS.fullmatch(text):
        return exact[1], exact[2]
    end = _closing_tag(text, opened)
    is_other = given_apart and text[:end].strip() not in given_apart
    if not opened and (end < 0 or is_other):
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
