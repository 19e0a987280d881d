"""Works something out once for each spec, since many episodes share one and it cannot be hashed."""

from collections.abc import Callable
from typing import TypeVar

Spec = TypeVar("Spec")
Result = TypeVar("Result")
MOST_REMEMBERED = 256


def by_identity(function: Callable[[Spec], Result]) -> Callable[[Spec], Result]:
    # Each entry keeps its spec alive, so the id cannot be reused.
    known: dict[int, tuple[Spec, Result]] = {}

    def remembering(spec: Spec) -> Result:
        entry = known.get(id(spec))
        if entry is None:
            if len(known) >= MOST_REMEMBERED:
                known.clear()
            entry = known[id(spec)] = spec, function(spec)
        return entry[1]

    return remembering
