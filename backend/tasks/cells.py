"""A row of a task file and its cells, the same whichever format they came in."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from rollbook.backend.core.options import worded
from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.system.reading.sources import Source
from rollbook.db.jsontext import as_text, decode
from rollbook.db.records import Json

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*[1-9]|\.0)?")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_WORDS_IN_PROSE, _WORDS_IN_A_SENTENCE, _LINES_IN_A_TABLE = 6, 3, 3


class Row(NamedTuple):
    file: str
    place: str
    values: Json
    """Its keys are in lower case."""
    from_table: bool
    """Its values are then all text, whatever they stand for."""
    source: Source | None = None
    """Its file, beside which its images are looked for."""

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}"

    @property
    def sheet(self) -> str:
        return self.place.rpartition(", row")[0] if self.place.startswith("sheet ") else ""

    def get(self, column: str) -> Any:
        if column in self.values or "." not in column:
            return self.values.get(column)
        value: Any = self.values
        for part in column.split("."):
            inner = literal(value)
            if not isinstance(inner, dict):
                return None
            value = next((item for key, item in inner.items() if plain(key) == plain(part)), None)
        return value


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).lower()


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value in ([], {}) or (isinstance(value, float) and math.isnan(value))


def typed_cells(row: Row, columns: Iterable[str]) -> Json:
    """Returns the values of those columns that are not empty, with the types that JSON would give them."""
    cells = {}
    for column in columns:
        value = row.get(column)
        if not is_empty(value):
            cells[column] = _whole(_typed(value) if row.from_table and isinstance(value, str) else value)
    return cells


def text_of(value: Any, what: str) -> str:
    """Returns a single value as text. Raises `BadRecord` for a list or an object."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        way_out = worded("--field ROLE=COLUMN.KEY", "COLUMN.KEY in its box")
        raise BadRecord(f"the {what} must be text, not {shown(value)}. Name a part with {way_out}.")
    return as_text(_whole(value))


def texts_in(value: Any) -> list[str]:
    """Returns the single values in a cell, however deep, as text."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in texts_in(item)]
    return [] if is_empty(value) else [text_of(value, "cell")]


def is_text(value: Any) -> bool:
    """Returns whether a cell is a text or a list of texts."""
    return all(isinstance(item, str) for item in (value if isinstance(value, list) else [value]))


def is_prose(text: str) -> bool:
    """Returns whether a text is a sentence or a table, and no mere name or tag."""
    text = text.strip()[:2000]
    # Chinese, Japanese and Thai put no spaces between their words.
    words = len(text.split()) + len(_UNSPACED.findall(text)) // 2
    is_sentence = words >= _WORDS_IN_A_SENTENCE and text.endswith((".", "?", "!", "。", "\uff1f"))
    return words >= _WORDS_IN_PROSE or is_sentence or text.count("\n") + 1 >= _LINES_IN_A_TABLE


def folded(value: Any) -> str:
    """Returns a cell's words without their letter case and spacing, to be looked for in another's."""
    return " ".join(" ".join(texts_in(value)).casefold().split())


def holds(text: str, part: str) -> bool:
    """Returns whether one folded text has another in it, and not as a piece of a longer word."""
    at = text.find(part)
    if at < 0 or is_prose(part):
        return at >= 0
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(part)}(?![a-z0-9])", text))


def _whole(value: Any) -> Any:
    """One empty cell makes pandas save a column's 18 as 18.0, and a spreadsheet does the reverse."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e16 else value


def _typed(cell: str) -> Any:
    """A cell as the number, list or object that JSON would hold. Text such as 007 or 1.10 stays text."""
    text = cell.lstrip(" ")
    if text in ("true", "false") or text.startswith(("[", "{")) or _NUMBER.fullmatch(text):
        with suppress(ValueError):
            return decode(text)
    return cell
