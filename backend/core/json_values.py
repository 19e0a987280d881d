"""Parts of other people's JSON, which may be of any type."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

from rollbook.db.records import Json


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def without_nulls(given: Json) -> Json:
    return {key: value for key, value in given.items() if value is not None}


def as_number(value: Any) -> float | None:
    """Returns a finite number as a float, and None for all else, a boolean too."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def leaves(value: Json, depth: int = 4) -> Iterator[tuple[str, Any]]:
    """Yields the path and the value of each field that holds no further fields."""
    for name, item in value.items():
        if isinstance(item, dict) and item and depth > 1:
            yield from ((f"{name}.{path}", leaf) for path, leaf in leaves(item, depth - 1))
        else:
            yield name, item
