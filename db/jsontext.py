"""JSON as Rollbook reads and writes it, whatever an environment or a model put in it."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, from_json, to_json

MAX_NESTING = 200
"""For whatever comes in: a file's record, an observation, or what a program adds. It is the parser's own limit."""
_OWN_LEVELS = 40
"""Room for the levels that an episode puts around such a value. The encoder gives up at 255 in all."""
_spaced = json.JSONEncoder(ensure_ascii=False).encode
_SURROGATE = re.compile("[\ud800-\udfff]")


class TooDeep(ValueError):
    def __str__(self) -> str:
        return f"the JSON is nested more than {MAX_NESTING} levels deep"


def scrub(text: str) -> str:
    """Replace lone surrogates with U+FFFD: neither UTF-8, SQLite nor a trainer's loader takes them."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON-like value with `change` applied to every string and key in it."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    if isinstance(value, BaseModel):
        return map_strings(value.model_dump(), change)
    return value


def _from_numpy(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be stored as JSON")


def encode(value: Any, *, strict: bool = False) -> bytes:
    """Compact UTF-8 JSON. NaN and infinity are kept, or become null when `strict`."""
    try:
        return to_json(value, inf_nan_mode="null" if strict else "constants", fallback=_from_numpy)
    except (PydanticSerializationError, UnicodeEncodeError):
        with _naming_depth():
            clean = map_strings(value, scrub)
            return to_json(clean, inf_nan_mode="null" if strict else "constants", fallback=_from_numpy)


@contextmanager
def _naming_depth() -> Iterator[None]:
    """Raises `TooDeep` for each of the ways in which Python and pydantic say so."""
    try:
        yield
    except RecursionError:
        raise TooDeep from None
    except (ValueError, PydanticSerializationError) as error:
        if "recursion limit" in str(error) or "depth exceeded" in str(error):
            raise TooDeep from None
        raise


def decode(data: str | bytes) -> Any:
    """Parse JSON, with NaN and lone surrogates allowed. Raises ValueError."""
    try:
        return from_json(data)
    except (ValueError, TypeError):
        with _naming_depth():
            return from_json(encode(json.loads(data)))


def decode_own(data: str | bytes) -> Any:
    """Parse what `encode` wrote, which may nest a few levels deeper than `decode` takes."""
    try:
        return from_json(data)
    except ValueError:
        return json.loads(data)


def decode_episode(data: str) -> Any:
    """Parse an exported episode, whose values may each be as deep as `decode` takes. Raises ValueError."""
    with suppress(TooDeep):
        return decode(data)
    with _naming_depth():
        fields = json.loads(data)
    level = [fields]
    for _ in range(MAX_NESTING + _OWN_LEVELS):
        holders = [each for each in level if isinstance(each, dict | list)]
        level = [item for each in holders for item in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise TooDeep
    return fields


def as_text(value: Any) -> str:
    """JSON as people and models write it, with a space after commas and colons."""
    return _spaced(value)


def as_written(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else as_text(value)


def json_line(value: Any) -> bytes:
    """One JSONL line. Unicode's own line breaks are escaped, because some readers split on them."""
    line = encode(value, strict=True)
    if not line.isascii():
        for mark in "\u2028\u2029\u0085":
            line = line.replace(mark.encode(), b"\\u%04x" % ord(mark))
    return line + b"\n"


def snapshot(value: Any) -> Any:
    """A copy in plain JSON types, safe from later changes to the original. Raises `TooDeep`."""
    return decode(encode(value))


def sized_snapshot(value: Any) -> tuple[Any, int]:
    """The same, with its size in bytes as JSON."""
    data = encode(value)
    return decode(data), len(data)


_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def canonical(value: Any) -> bytes:
    """Plain JSON in a form that does not depend on the order of keys. Its hashes are stored, so it must not change."""
    return _canonical(value).encode()


def digest(value: Any, *, size: int = 8) -> str:
    return hashlib.blake2b(canonical(value), digest_size=size).hexdigest()
