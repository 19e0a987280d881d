"""Fragments that many queries share."""

from collections.abc import Iterable

from rollbook.db.jsontext import encode

LISTED = "(SELECT value FROM json_each(?))"
"""Follows IN, and takes `listed(values)` as its one parameter, however many values there are."""


def listed(values: Iterable[object]) -> str:
    return encode(list(values)).decode()
