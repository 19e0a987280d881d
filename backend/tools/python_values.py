"""What the user's Python returns or raises, as plain JSON."""

import base64
import dataclasses
import io
import math
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from rollbook.backend.core.images import image_kind
from rollbook.backend.tools.base import EMPTY_TEXT, NO_RESULT
from rollbook.db.errors import describe
from rollbook.db.jsontext import MAX_NESTING, as_text, as_written, canonical, encode, scrub
from rollbook.db.records import Json
from rollbook.db.records.calls import call_failed

MAX_MIB = 16
"""The size of a result with its images, or of a state, as JSON."""
MAX_ERROR = 100_000
IMAGE = "(an image)"
_MAX_DEPTH = MAX_NESTING - 10
_MAX_INT_BITS = 14_000
"""Python refuses to write a longer number."""
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}(?=[>,;:])")


class Unfit(Exception):
    """A value cannot be made JSON. The message goes on from "It returned"."""


def observed(value: Any) -> Json:
    """Returns a `result` that a model is shown as it is and that is never blank, and any `images`."""
    reader = _ResultReader()
    result = reader.plain(value)
    has_parts = isinstance(result, dict) and isinstance(result.get("content"), list)
    if result is None:
        result = NO_RESULT
    elif result == "":
        result = EMPTY_TEXT
    elif has_parts or call_failed({"result": result}):
        # Data that happens to have the keys of an MCP result would be unpacked, or counted as a failure.
        result = encode(result).decode()
    return {"result": result, "images": reader.images} if reader.images else {"result": result}


def plain_state(value: Any) -> Any:
    return _Reader().plain(value)


def error_text(error: BaseException) -> str:
    try:
        text = describe(error)
    except Exception:  # Its own __str__ has failed.
        text = ""
    if len(text) > MAX_ERROR:
        text = f"{text[:MAX_ERROR]}… ({len(text) - MAX_ERROR:,} more characters)"
    return _ADDRESS.sub("", scrub(text)) or type(error).__name__


class _Reader:
    """Reads one value. It counts the size as it goes, since a generator may have no end."""

    def __init__(self) -> None:
        self._room = MAX_MIB * 2**20

    def plain(self, value: Any, depth: int = 0) -> Any:
        if depth > _MAX_DEPTH:
            raise Unfit(f"a value that holds itself, or is nested more than {_MAX_DEPTH} levels deep.")
        kind = type(value)
        if kind is str:
            text = scrub(value)
            self._take(3 + len(text if text.isascii() else text.encode()))
            return text
        if kind is float and not math.isfinite(value):
            return self.plain(as_text(value))
        if kind is int and value.bit_length() > _MAX_INT_BITS:
            raise Unfit("a number with more than 4,000 digits.")
        if value is None or kind in (bool, int, float):
            self._take(1 + len(repr(value)))
            return value
        if isinstance(value, Mapping):
            return self._object(value, depth + 1)
        if isinstance(value, list | tuple | deque | range | Iterator | ValuesView | Set):
            self._take(2)
            items = [self.plain(item, depth + 1) for item in value]
            # A dict's keys and items count as sets, but have an order.
            return _sorted(items) if isinstance(value, set | frozenset) else items
        simpler = self._simpler(value)
        return self.plain(simpler, depth if isinstance(simpler, dict | list) else depth + 1)

    def _take(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise Unfit(f"more than {MAX_MIB} MiB, which is the limit. Return less.")

    def _object(self, value: Mapping[Any, Any], depth: int) -> Json:
        self._take(2)
        fields = {}
        for key, item in value.items():
            name = "None" if key is None else as_written(self.plain(key, depth))
            if name in fields:
                raise Unfit(f"a dict with two keys that both read {name[:60]!r} as text.")
            fields[name] = self.plain(item, depth)
        return fields

    def _simpler(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, bytes | bytearray | memoryview):
            return self._bytes_as_text(bytes(value))
        if isinstance(value, BaseModel):
            return _fields_of(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if _is_a(value, "pandas", "DataFrame") or _is_a(value, "pandas", "Series"):
            return self._table(value)
        if _is_a(value, "sqlite3", "Row"):
            return dict(value)
        if _is_a(value, "PIL.Image", "Image"):
            return _png(value)
        if hasattr(value, "tolist") and not isinstance(value, type):
            return value.tolist()
        try:
            return to_jsonable_python(value)
        except (PydanticSerializationError, ValueError, TypeError):
            return _own_text(value)

    def _bytes_as_text(self, data: bytes) -> str:
        return data.decode(errors="backslashreplace")

    def _table(self, table: Any) -> Any:
        return table.to_dict()


class _ResultReader(_Reader):
    """A result is for a model to read, whereas a state has to keep every difference."""

    def __init__(self) -> None:
        super().__init__()
        self.images: list[str] = []

    def _bytes_as_text(self, data: bytes) -> str:
        kind = image_kind(base64.b64encode(data[:12]).decode())
        # Sound and video files begin as a WebP does.
        if kind and (kind != "webp" or data[8:12] == b"WEBP"):
            self._take(len(data) * 4 // 3)
            self.images.append(f"data:image/{kind};base64,{base64.b64encode(data).decode()}")
            return IMAGE
        try:
            return data.decode()
        except UnicodeDecodeError:
            return f"({len(data):,} bytes of binary data)" if b"\0" in data else super()._bytes_as_text(data)

    def _table(self, table: Any) -> Any:
        return table.tolist() if table.ndim == 1 else str(table)


def _is_a(value: Any, module: str, name: str) -> bool:
    """Tells without importing the module, which whoever made such a value has done."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _sorted(items: list[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=canonical)


def _fields_of(model: BaseModel) -> Any:
    try:
        return model.model_dump()
    except (PydanticSerializationError, ValueError, TypeError):
        return dict(model)


def _png(image: Any) -> bytes:
    file = io.BytesIO()
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA"):
        image = image.convert("RGB")
    image.save(file, "PNG")
    return file.getvalue()


def _own_text(value: Any) -> str:
    """Python's own text for an object is its address, which tells nothing and differs on every replay."""
    try:
        text = str(value)
    except Exception:
        text = None
    if text is None or _ADDRESS.search(text):
        raise Unfit(
            f"an object of the class {type(value).__name__}, which has no text of its own. "
            "Return a dict, a list or a dataclass, or give the class a __str__."
        )
    return text
