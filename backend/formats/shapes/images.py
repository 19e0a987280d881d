"""Images that a record holds, links to, or names as files beside it."""

import base64
import re
from typing import Any

from rollbook.backend.system.reading.sources import Source
from rollbook.db.errors import RollbookError
from rollbook.db.records import Image, Message, Unread

MAX_IMAGE_BYTES = 20 * 2**20
IMAGE_TAG = "<image>"
PLACEHOLDER = ""
"""The URL of an image that a column beside the messages is still to supply."""

_KINDS = {rb"\x89PNG": "png", rb"\xff\xd8\xff": "jpeg", rb"GIF8[79]a": "gif", rb"(?s)RIFF....WEBP": "webp"}
_WHOLE = re.compile(r"data:image/|(?!file:)[a-z][a-z\d]+://", re.I)
_BASE64_START = re.compile(r"[A-Za-z0-9+/]{32}")
_HOLDERS = ("bytes", "data", "base64", "image_url", "url", "image", "source", "path", "uri", "src")


def image_url(given: Any) -> str:
    """A URL or a path, from either of those, from base64, or from an object that holds one."""
    if isinstance(given, str):
        kind = _BASE64_START.match(given) and _kind_of(base64.b64decode(given[:32]))
        return f"data:image/{kind};base64,{given}" if kind else given
    if not isinstance(given, dict):
        return PLACEHOLDER
    return next(filter(None, (image_url(given.get(key)) for key in _HOLDERS)), PLACEHOLDER)


def place_column(messages: list[Message], urls: list[str]) -> list[Unread]:
    """Puts a row's images where its placeholders or tags are, or else at the start of the first question."""
    if not any(image.url == PLACEHOLDER for message in messages for image in message.images):
        for message in messages:
            if message.role in ("user", "tool"):
                _replace_tags(message)
    places = [image for message in messages for image in message.images if image.url == PLACEHOLDER]
    question = next((message for message in messages if message.role == "user"), None)
    if not places and question:
        held = {image.url for message in messages for image in message.images}
        question.images[:0] = [Image(url=url) for url in urls if url not in held]
        return []
    for place, url in zip(places, urls, strict=False):
        place.url = url
    return [
        Unread(what="an image that no message has a place for", value=url, needed=True)
        for url in urls[len(places) :]
    ]


def unfilled_tags(messages: list[Message]) -> list[Unread]:
    """For a row with no images. A tag in the middle of a question may be what it asks about."""
    for said in messages:
        if said.role == "user" and IMAGE_TAG in said.content and not said.images:
            text = said.content.strip()
            needed = text.startswith(IMAGE_TAG) or text.endswith(IMAGE_TAG)
            return [Unread(what=f"an {IMAGE_TAG} tag that has no image", needed=needed)]
    return []


def _replace_tags(message: Message) -> None:
    if IMAGE_TAG not in message.content or message.images:
        return
    message.content, *pieces = message.content.split(IMAGE_TAG)
    for piece in pieces:
        message.images.append(Image(url=PLACEHOLDER, at=len(message.content)))
        message.content += piece


def load_images(messages: list[Message], source: Source | None) -> list[str]:
    """Puts each image file in for its path, and returns the files' names. Links are never fetched."""
    used = []
    for message in messages:
        for image in [image for image in message.images if not _WHOLE.match(image.url)]:
            file = _beside(source, image.url.removeprefix("file://")) if source and image.url else None
            url, fault = _read_file(file) if file else ("", "an image that is missing")
            if file and url:
                image.url = url
                used.append(file.name)
            else:
                message.images.remove(image)
                message.unread.append(Unread(what=fault, value=image.url or None, needed=True))
    return used


def _beside(source: Source, path: str) -> Source | None:
    """Trainers are run from the folder above their data, so a path may begin with the data's own folder."""
    return source.sibling(path) or source.sibling(
        path.removeprefix("./").removeprefix(f"{source.parent_name}/")
    )


def _read_file(file: Source) -> tuple[str, str]:
    """Its data URL, or else what is wrong."""
    if file.size > MAX_IMAGE_BYTES:
        return "", f"an image of over {MAX_IMAGE_BYTES >> 20} MiB"
    try:
        with file.open() as stream:
            data = stream.read()
    except RollbookError:
        return "", "an image that cannot be read"
    if kind := _kind_of(data):
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}", ""
    return "", "an image that is no PNG, JPEG, GIF or WebP"


def _kind_of(data: bytes) -> str | None:
    return next((kind for start, kind in _KINDS.items() if re.match(start, data)), None)
