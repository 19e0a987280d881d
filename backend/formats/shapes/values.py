"""Nested values that were written as text."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.db.jsontext import as_text, decode
from rollbook.db.records import Json

_LONGEST_LITERAL = 2**20
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
_NUMPY_NOISE = re.compile(rf"({_QUOTED.pattern})|(?<=\}})(\s+)(?=\{{)|\barray(?=\()|,\s*dtype=object")
_AS_PYTHON_PRINTS = re.compile(r"\s*\[?\{'")


def parsed(value: Any, name: str) -> Any:
    """Many tools write a nested value as a JSON string, and pandas writes it as Python prints it."""
    if not isinstance(value, str) or not value.strip():
        return value if isinstance(value, list) else value or None
    try:
        return decode(value)
    except ValueError as error:
        if _AS_PYTHON_PRINTS.match(value) and (spelled := literal(value)) is not value:
            return spelled
        raise BadRecord(f"'{name}' holds text that is not JSON ({error})") from None


def parsed_list(value: Any, name: str) -> list[Any]:
    """Returns a list that may have been written as text. A missing one is empty."""
    listed = parsed(value, name) or []
    if not isinstance(listed, list):
        raise BadRecord(f"'{name}' must be a list, not {shown(listed)}")
    return listed


def literal(value: Any) -> Any:
    """The list or object that a cell spells in JSON or in Python. Anything else is left as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    with suppress(ValueError):
        return decode(value)
    if len(value) > _LONGEST_LITERAL:
        return value
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of backslashes in LaTeX.
        # NumPy writes no commas, and Python would join its texts into one.
        if _QUOTED.sub("", value).split() in (["[]"], ["[", "]"]):
            return decode(as_text([ast.literal_eval(text) for text in _QUOTED.findall(value)]))
        return decode(as_text(ast.literal_eval(_NUMPY_NOISE.sub(_as_python, value.strip()))))
    return value


def _as_python(found: re.Match[str]) -> str:
    """Quoted text stays, the gap between two objects gets its comma, and `array(…)` becomes its list."""
    return found[1] or ("," if found[2] else "")


def is_blank(value: Any) -> bool:
    """SDKs dump the fields that are not set as null or empty."""
    return value is None or (not value and isinstance(value, str | list | dict))


def first_given(fields: Json, keys: tuple[str, ...]) -> str:
    """The first of these keys that holds something, if any."""
    for key in keys:
        if key in fields and not is_blank(fields[key]):
            return key
    return ""


def first_value(fields: Json, *keys: str) -> Any:
    return fields[key] if (key := first_given(fields, keys)) else None


def first_object_in(given: Any) -> Json:
    """Returns a list's first item, if that is an object. Otherwise it is empty."""
    return as_object(given[0]) if isinstance(given, list) and given else {}
