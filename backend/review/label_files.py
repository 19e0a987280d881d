"""All judgements, with their history, as JSONL or CSV."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Literal

from rollbook.backend.system.files import replacing
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import json_line
from rollbook.db.judgements.queries import HISTORY_FIELDS, whole_history
from rollbook.db.records import Json

LabelFormat = Literal["jsonl", "csv"]
ROWS_A_CHUNK = 500
# Where the list separator is not a comma, a spreadsheet ignores our quotes and starts a cell after these.
_CELL_BREAK = re.compile(r"(?<=[;\t\r\n])")
_SIGNS = ("=", "+", "-", "@", "\N{MINUS SIGN}")


class LabelFile:
    def __init__(self, db: Database, where: str = "", format: LabelFormat = "jsonl") -> None:
        self._db, self._where, self._format = db, where, format
        self.rows = 0

    def chunks(self) -> Iterator[bytes]:
        """At least one. A bad filter is refused before the first."""
        judgements = map(_dated, whole_history(self._db, self._where))
        as_csv = self._format == "csv"
        # Without the byte order mark, Excel reads the local code page.
        head = codecs.BOM_UTF8 + _csv_lines([HISTORY_FIELDS]) if as_csv else b""
        while True:
            rows = list(islice(judgements, ROWS_A_CHUNK))
            self.rows += len(rows)
            body = _csv_lines(row.values() for row in rows) if as_csv else b"".join(map(json_line, rows))
            yield head + body
            head = b""
            if len(rows) < ROWS_A_CHUNK:
                return

    def write(self, path: Path) -> int:
        if path.exists() and path.samefile(self._db.path):
            raise RollbookError(f"{path} is the database itself. Choose another file.")
        with replacing(path) as file:
            file.writelines(self.chunks())
        return self.rows


def _dated(row: Json) -> Json:
    for name in ("created_at", "undone_at"):
        if row[name] is not None:
            row[name] = datetime.fromtimestamp(row[name], UTC).isoformat(timespec="milliseconds")
    return row


def _csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    cells = ([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(cells)
    return text.getvalue().encode()


def inert(cell: str) -> str:
    """The text, with an apostrophe wherever a spreadsheet could start to read a formula."""
    guarded = "".join(f"'{part}" if _opens_formula(part) else part for part in _CELL_BREAK.split(cell))
    return f"'{guarded}" if guarded.startswith(("\t", "\r", "\n")) else guarded


def _opens_formula(text: str) -> bool:
    for character in text:
        # Spaces, invisible characters and quotes may be trimmed away before the cell is read.
        if character != '"' and unicodedata.category(character)[0] not in "ZC":
            return unicodedata.normalize("NFKC", character).startswith(_SIGNS)
    return False
