"""Follows what `datasets.load_dataset("json")` would infer from the rows so far.

It settles each column's type on the first 10 MB. Objects whose keys differ there are kept as they are;
others become structs, and a later row of another shape fails or is changed.
"""

import re
from collections import defaultdict
from typing import Any

Place = tuple[str | int, ...]
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d[\d:.Z+-]*)?")


class Shapes:
    def __init__(self) -> None:
        self._kinds: dict[Place, set[Any]] = defaultdict(set)
        self._kept_whole: set[Place] = set()

    def is_new(self, value: Any, place: Place = ()) -> bool:
        """Take in a value, and say whether it shows anything that none before it did."""
        if value is None or place in self._kept_whole:
            return False
        kinds = self._kinds[place]
        before, new = len(kinds), False
        if isinstance(value, dict):
            kinds.add(frozenset(value))
            if place and (len(kinds) > 1 or not value):
                self._kept_whole.add(place)
                return True
            for key, item in value.items():
                new |= self.is_new(item, (*place, key))
        elif isinstance(value, list):
            kinds.add("list")
            for item in value:
                new |= self.is_new(item, (*place, 0))
        else:
            kinds.add(_kind(value))
        return new or len(kinds) > before

    def columns(self) -> list[frozenset[str]]:
        return list(self._kinds[()])

    def dated(self, several_chunks: bool) -> list[Place]:
        """Where text would be read as a timestamp. Each 10 MB is judged by itself."""
        return [
            p for p, kinds in self._exposed() if "date" in kinds and (several_chunks or "str" not in kinds)
        ]

    def altered(self) -> list[Place]:
        """Where "7" would become 7, or a whole number would be rounded."""
        return [
            place
            for place, kinds in self._exposed()
            if "huge" in kinds or (kinds & {"str", "date"} and kinds - {"str", "date"})
        ]

    def _exposed(self) -> list[tuple[Place, set[Any]]]:
        return [
            (place, kinds)
            for place, kinds in self._kinds.items()
            if not any(place[:length] in self._kept_whole for length in range(len(place)))
        ]


def _kind(value: Any) -> str:
    if isinstance(value, str):
        return "date" if value[4:5] == "-" and _DATE.fullmatch(value) else "str"
    return "huge" if isinstance(value, int) and abs(value) >= 2**63 else type(value).__name__
