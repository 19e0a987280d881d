"""What an attempt changed in its tools' state. A key that holds null counts as absent."""

from collections.abc import Iterable, Iterator
from typing import Any

from rollbook.db.records import Change

Path = tuple[str, ...]


def changes_between(before: Any, after: Any, path: Path = ()) -> Iterator[Change]:
    """Objects are compared key by key, and anything else as a whole."""
    if before == after and isinstance(before, bool) == isinstance(after, bool):
        return
    are_objects = all(side is None or isinstance(side, dict) for side in (before, after))
    if are_objects and (before or after):
        before, after = before or {}, after or {}
        for key in before | after:
            yield from changes_between(before.get(key), after.get(key), (*path, key))
    else:
        yield Change(path=list(path), before=before, after=after)


def patch_between(before: Any, after: Any) -> Any:
    """Returns only the parts that changed, with null for what was deleted."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    return {
        key: patch_between(before.get(key), after.get(key))
        for key in before | after
        if before.get(key) != after.get(key)
    }


def leaves_of(patch: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yields each value that a patch names. An empty patch names none."""
    if isinstance(patch, dict) and (patch or not path):
        for key, value in patch.items():
            yield from leaves_of(value, (*path, key))
    else:
        yield path, patch


class Places:
    """Some paths in a state. A path is `in` them if it is one of them, or lies above or below one."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = set(paths)
        self._above = {path[:length] for path in self._paths for length in range(len(path))}

    def __contains__(self, path: Path) -> bool:
        return path in self._above or any(path[:length] in self._paths for length in range(len(path) + 1))


def value_at(state: Any, path: Path) -> Any:
    for key in path:
        state = state.get(key) if isinstance(state, dict) else None
    return state
