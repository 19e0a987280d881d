"""The fields of an observation, named by paths such as `metadata.next_player`.

A path through a list goes to each of its items, unless it names one by number.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from rollbook.db.jsontext import as_written
from rollbook.db.records import Json


def field_at(value: Any, path: str) -> Any:
    """None where there is no such field."""
    for part in path.split("."):
        if isinstance(value, dict):
            value = value.get(part)
        elif isinstance(value, list) and part.isdecimal() and int(part[:18]) < len(value):
            value = value[int(part)]
        else:
            return None
    return value


def with_field(observation: Json, path: str, value: Any) -> Json:
    name, dot, rest = path.partition(".")
    if not dot:
        return observation | {name: value}
    inner = observation.get(name)
    return observation | {name: with_field(inner if isinstance(inner, dict) else {}, rest, value)}


def without_fields(value: Any, paths: Sequence[str]) -> Any:
    if not paths:
        return value
    if isinstance(value, dict):
        return {
            name: without_fields(item, _below(paths, name))
            for name, item in value.items()
            if name not in paths
        }
    if isinstance(value, list):
        kept = [(str(at), item) for at, item in enumerate(value) if str(at) not in paths]
        return [without_fields(item, [*paths, *_below(paths, at)]) for at, item in kept]
    return value


def only_fields(value: Any, paths: Sequence[str]) -> Any:
    """In the order of `paths`."""
    if isinstance(value, list):
        return [only_fields(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    names = [name for name in dict.fromkeys(path.partition(".")[0] for path in paths) if name in value]
    return {
        name: value[name] if name in paths else only_fields(value[name], _below(paths, name))
        for name in names
    }


def _below(paths: Sequence[str], name: str) -> list[str]:
    return [path.removeprefix(f"{name}.") for path in paths if path.startswith(f"{name}.")]


def field_paths(observation: Json, depth: int = 3) -> Iterator[str]:
    """Each field, followed by the fields inside it."""
    for name, value in observation.items():
        yield name
        if isinstance(value, dict) and depth > 1:
            yield from (f"{name}.{path}" for path in field_paths(value, depth - 1))


def key_text(value: Any) -> str:
    """A value as a profile's tables name it, where every key is text: 1, 1.0 and "1" are all "1"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return as_written(value)
