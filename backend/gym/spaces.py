"""Between Gymnasium's spaces and values, and JSON."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rollbook.backend.system.extras import require
from rollbook.db.records import Json

if TYPE_CHECKING:
    from gymnasium import spaces
else:
    spaces = require("gymnasium.spaces", "gym")

MAX_LISTED_CHOICES = 32


def schema_of(space: Any, *, bounded: bool) -> Json:
    """`bounded` keeps an array's bounds. Actions need them, and observations often break theirs."""
    if isinstance(space, spaces.Discrete):
        return _choice(int(space.start), int(space.n), listed=bounded)
    if isinstance(space, spaces.MultiDiscrete):
        return _choices(space.start, space.nvec)
    if isinstance(space, spaces.MultiBinary):
        return _array(np.zeros(space.shape, int), np.ones(space.shape, int), bounded)
    if isinstance(space, spaces.Box):
        return _array(space.low, space.high, bounded)
    if isinstance(space, spaces.Tuple):
        return _row([schema_of(part, bounded=bounded) for part in space.spaces])
    if isinstance(space, spaces.Dict):
        return object_of({str(key): schema_of(part, bounded=bounded) for key, part in space.spaces.items()})
    if isinstance(space, spaces.Text):
        return {"type": "string", "minLength": space.min_length, "maxLength": space.max_length}
    return {}


def object_of(fields: dict[str, Json]) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _choice(start: int, count: int, listed: bool = False) -> Json:
    # The title tells it from a whole number in a Box, which flattens differently.
    schema = {"title": "Discrete", "type": "integer", "minimum": start, "maximum": start + count - 1}
    if listed and count <= MAX_LISTED_CHOICES:
        schema["enum"] = [*range(start, start + count)]
    return schema


def _choices(starts: Any, counts: Any) -> Json:
    if np.ndim(counts) == 0:
        return _choice(int(starts), int(counts))
    return _row([_choices(*part) for part in zip(starts, counts, strict=True)])


def _row(parts: list[Json]) -> Json:
    return {"type": "array", "prefixItems": parts, "minItems": len(parts), "maxItems": len(parts)}


def _array(low: Any, high: Any, bounded: bool) -> Json:
    if low.ndim == 0:
        kind = {"f": "number", "b": "boolean"}.get(low.dtype.kind, "integer")
        bounds = {"minimum": low, "maximum": high} if bounded and kind != "boolean" else {}
        return {"type": kind} | {name: bound.item() for name, bound in bounds.items() if np.isfinite(bound)}
    if not len(low) or (bounded and ((low != low[0]).any() or (high != high[0]).any())):
        return _row([_array(*part, bounded) for part in zip(low, high, strict=True)])
    items = _array(low[0], high[0], bounded)
    return {"type": "array", "items": items, "minItems": len(low), "maxItems": len(low)}


def layout_of(schema: Json) -> Any:
    """A space that flattens as the one behind an observation's schema does."""
    if schema.get("title") == "Discrete":
        return spaces.Discrete(schema["maximum"] - schema["minimum"] + 1, start=schema["minimum"])
    if "prefixItems" in schema:
        return spaces.Tuple([layout_of(part) for part in schema["prefixItems"]])
    if "properties" in schema:
        return spaces.Dict([(key, layout_of(schema["properties"][key])) for key in schema["required"]])
    shape = []
    while "items" in schema:
        shape.append(schema["maxItems"])
        schema = schema["items"]
    return spaces.Box(-np.inf, np.inf, tuple(shape), np.float64)


def from_json(space: Any, value: Any) -> Any:
    """A JSON value in the types that the space has. Raises ValueError where it has another shape."""
    if isinstance(space, spaces.Tuple):
        if not isinstance(value, list):
            raise ValueError("not a list")
        return tuple(from_json(*part) for part in zip(space.spaces, value, strict=True))
    if isinstance(space, spaces.Dict):
        if not isinstance(value, dict) or value.keys() != set(map(str, space.spaces)):
            raise ValueError("other keys")
        return {key: from_json(part, value[str(key)]) for key, part in space.spaces.items()}
    if not isinstance(space, spaces.Discrete | spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return value
    given = np.asarray(value)
    if given.shape != space.shape or given.dtype.kind not in "biuf":
        raise ValueError("another shape or type")
    with np.errstate(invalid="ignore", over="ignore"):
        typed = given.astype(space.dtype)
    if typed.dtype.kind != "f" and (typed != given).any():
        raise ValueError("not a whole number of that size")
    return int(typed) if isinstance(space, spaces.Discrete) else typed


def kept(value: Any) -> Any:
    """A copy that later steps cannot change. Arrays stay compact until they are encoded."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {str(key): kept(item) for key, item in value.items()}
    return [kept(item) for item in value] if isinstance(value, tuple | list) else value
