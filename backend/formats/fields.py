"""A record's fields, each checked, and the place of a fault among them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.db.records import MAX_INTEGER, Json

T = TypeVar("T")


def need(document: Any, key: str, kind: type | tuple[type, ...], what: str) -> Any:
    value = document.get(key) if isinstance(document, dict) else None
    if not isinstance(value, kind):
        raise BadRecord(
            f"'{key}' is missing" if value is None else f"'{key}' must be {what}, not {shown(value)}"
        )
    return value


def optional(document: Json, key: str, kind: type | tuple[type, ...], what: str) -> Any:
    return None if document.get(key) is None else need(document, key, kind, what)


def object_at(document: Json, *path: str) -> Json:
    """The object at the end of some keys. A missing one is empty."""
    for key in path:
        document = optional(document, key, dict, "an object") or {}
    return document


def objects_at(document: Json, key: str) -> list[Json]:
    items: list[Json] = optional(document, key, list, "a list") or []
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise BadRecord(f"item {number} of '{key}' must be an object, not {shown(item)}")
    return items


def name_at(document: Json, *keys: str) -> str:
    """The first of these names or ids that is given. Zero is an id."""
    for key in keys:
        if (name := optional(document, key, (str, int), "text or a whole number")) not in (None, ""):
            return str(name)
    return ""


def count_at(document: Json, key: str) -> int:
    count: int = optional(document, key, int, "a whole number") or 0
    if not 0 <= count <= MAX_INTEGER:
        raise BadRecord(f"'{key}' must be from 0 to {MAX_INTEGER}, not {shown(count)}")
    return int(count)


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Says in which part of a record a fault lies."""
    try:
        yield
    except BadRecord as fault:
        raise BadRecord(f"{place}: {fault}") from None


def read_each(items: Iterable[Any], place: str, read: Callable[[Any], list[T]]) -> list[T]:
    """Joins what the items give. `place` names a faulty one, and has `{}` for its number."""
    found: list[T] = []
    for number, item in enumerate(items, 1):
        with inside(place.format(number)):
            found += read(item)
    return found
