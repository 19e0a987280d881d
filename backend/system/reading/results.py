"""What reading a file gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rollbook.backend.core.options import worded
from rollbook.db.errors import RollbookError

LINE = "printed line"
"""The one key of a record that is a line of plain text."""

AN_IMAGE = "an image"
NOT_UTF8 = "the text is not valid UTF-8. Save the file as UTF-8."


@dataclass(slots=True)
class Document:
    """One record, in plain JSON types. `place` is where it starts, such as "line 3"."""

    place: str
    value: Any
    from_table: bool = field(default=False, compare=False)
    """Its values are then all text, whatever they stand for."""


@dataclass(slots=True)
class Broken:
    """A record that cannot be read. `cut_off` says that the file ends in the middle of it."""

    place: str
    cause: str
    cut_off: bool = False


class UnreadSheet(Broken):
    """A sheet that gave no rows, such as one of remarks. The rest of its workbook is sound."""


class UnknownContent(RollbookError):
    """A file that holds no records. `found` is what it seems to be, such as "a PDF document"."""

    def __init__(
        self, name: str, found: str, advice: str = "Give a JSON, JSONL, CSV, xlsx or Parquet file."
    ) -> None:
        super().__init__(f"{name} seems to be {found}. {advice}")
        self.found = found


def line_error(name: str | Path, line: int, problem: str) -> RollbookError:
    return RollbookError(f"{name}, line {line}: {problem}")


def not_utf8_record() -> str:
    way_out = worded("name its encoding, as in --encoding cp1252", "choose its Encoding")
    return f"the text is not valid UTF-8. Save the file as UTF-8, or {way_out}."


def is_about_encoding(fault: str) -> bool:
    """Says whether naming the file's encoding may settle a fault."""
    return "not valid UTF-8" in fault
