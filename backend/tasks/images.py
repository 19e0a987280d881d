"""The images of a task: which columns hold them, and their places in its prompt."""

import re
from collections.abc import Sequence
from typing import Any

from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes.images import image_url, load_images, place_column, unfilled_tags
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.tasks import names
from rollbook.backend.tasks.cells import Row, is_empty, plain
from rollbook.backend.tasks.fields import choice_of
from rollbook.backend.tasks.survey import Survey
from rollbook.db.records import Message

_FILE = re.compile(r"[^\n]{1,1000}\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg)(?:\?\S*)?", re.IGNORECASE)
_NUMBERED_TAG = re.compile(r"<image[ _]?[0-9]+>")


def _urls_in(cell: Any) -> list[str]:
    cell = literal(cell)
    items = cell if isinstance(cell, list) else [cell]
    return [
        image_url(item.strip() if isinstance(item, str) else item) for item in items if not is_empty(item)
    ]


def is_embedded(cell: Any) -> bool:
    """Returns whether a cell holds an image itself, and not its name."""
    return any(url.startswith("data:image/") for url in _urls_in(cell))


def is_image(cell: Any) -> bool:
    """Returns whether a cell holds an image, or the path or URL of an image file."""
    return is_embedded(cell) or any(map(_FILE.fullmatch, _urls_in(cell)))


def image_columns(survey: Survey, free: Sequence[str]) -> list[str]:
    """Returns the columns that both their names and their cells show to be a task's images."""

    def fits(cell: Any) -> bool:
        return is_image(cell) or any(url.startswith(("http://", "https://")) for url in _urls_in(cell))

    found = [column for column in free if "." not in column and survey.mostly(column, fits)]
    numbered = {}
    for column in found:
        name = plain(column).rstrip("0123456789")
        if name != plain(column) and names.is_among(name, names.IMAGES):
            numbered[column] = plain(column).removeprefix(name).zfill(9)
    if numbered:
        return sorted(numbered, key=numbered.__getitem__)
    named = [column for name in names.IMAGES for column in found if plain(column) == plain(name)]
    # A file that has the image itself often has its former path too.
    return ([column for column in named if survey.mostly(column, is_embedded)] or named)[:1]


def add_images(messages: list[Message], row: Row, columns: Sequence[str]) -> list[str]:
    """Puts a row's images into its prompt, and returns the names of the files that were read for that."""
    urls = []
    for column in columns:
        found = _urls_in(row.get(column))
        if not all(found):
            raise BadRecord(
                f"'{column}' holds no image, but {shown(row.get(column))}. Give a path, a URL or base64."
            )
        urls += found
    if urls and place_column(messages, urls):
        raise BadRecord("there are more images than the prompt has places for. Give each an <image> tag.")
    files = load_images(messages, row.source)
    for message in messages:
        if message.images and message.role in ("system", "assistant"):
            raise BadRecord(f"no model takes an image from the {message.role}. Put it in a user message.")
        for part in message.unread:
            if part.needed and part.what.startswith("an image"):
                raise BadRecord(_why_not(part.what, part.value, bool(columns)))
    return files


def _why_not(fault: str, given: Any, is_from_column: bool) -> str:
    if not given:
        return "the prompt has a place for an image, and the row has no image for it. Add one."
    without = f" To run without images, use {choice_of('image', 'none')}." if is_from_column else ""
    return (
        f"{shown(given)} is {fault}. Give a PNG, JPEG, GIF or WebP as base64, as a URL, or as a path inside "
        f"the task file's folder. To upload such files, put them in one zip with the tasks.{without}"
    )


def has_image_tag(messages: list[Message]) -> bool:
    """Returns whether a prompt with no image marks the place of one."""
    is_numbered = any(_NUMBERED_TAG.search(message.content) for message in messages)
    return is_numbered or any(part.needed for part in unfilled_tags(messages))
