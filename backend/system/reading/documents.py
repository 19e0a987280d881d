"""The records of one file, whatever it is called and however it was saved."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TextIO

from rollbook.backend.system.reading import limits
from rollbook.backend.system.reading.json_records import is_json, json_records
from rollbook.backend.system.reading.parquet import parquet_records
from rollbook.backend.system.reading.results import AN_IMAGE, LINE, Broken, Document, UnknownContent
from rollbook.backend.system.reading.sources import Source
from rollbook.backend.system.reading.streams import CHUNK, as_stream, chunks_of, naming_faults
from rollbook.backend.system.reading.tables import IsColumn, IsHeader, find_layout, table_records
from rollbook.backend.system.reading.text import UNDECODED, as_text, damaged_text, unpacked
from rollbook.backend.system.reading.window import Window
from rollbook.backend.system.reading.workbooks import workbook_records

_HEAD = 2**20  # The characters that tell JSON from a table, and find its header.
_SIGNATURES = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF(?s:....)WEBP": AN_IMAGE,
    rb"SQLite format 3\x00": "an SQLite database",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"ARROW1\x00|\xff\xff\xff\xff": "an Arrow file",
    rb"\xd0\xcf\x11\xe0|\{\\rtf": "an office document",
    rb"version https://git-lfs": "a Git LFS pointer, not the file that it stands for",
    rb"(?i)\s*<(?:!doctype|html|\?xml)": "HTML or XML",
}
_ARCHIVE = re.compile(
    rb"PK\x03\x04|\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\x00 ][0 ]"
)
_WRAPPED_JSON = re.compile(r"[\r\n]*(?:```|//|#)[^\n]*\n\s*[\[{]\s*[{\"]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


def documents(
    source: Source,
    on_bytes: Callable[[int], None] = lambda done: None,
    *,
    is_column: IsColumn | None = None,
    is_header: IsHeader | None = None,
    is_log: Callable[[str], bool] = lambda head: False,
    encoding: str | None = None,
) -> Iterator[Document | Broken]:
    """Each record in order, holding about one in memory. Reading goes on after a Broken where it can.

    `on_bytes` is told how many bytes of the source have been read so far, which ends at its size.
    `is_column` knows a name that the header should have. With it, a table may have just that one column.
    `is_header` says whether a table's first row is its header. If not, the columns are named by their places.
    `is_log` knows the start of a plain text whose lines are to be the records.
    """
    if source.is_workbook:
        yield from workbook_records(source, on_bytes, is_column, is_header)
        return
    with source.open() as file:
        is_parquet = file.read(4) == b"PAR1"
    if is_parquet:
        yield from parquet_records(source, on_bytes)
        return
    stream = as_stream(_unpacked_within_limit(source, on_bytes))
    _refuse_known_kinds(stream.peek(CHUNK), source.name)
    text, place = as_text(stream, "", encoding), ""
    try:
        for record in _text_records(text, source.name, is_column, is_header, is_log):
            place = record.place
            yield record
    except UnicodeDecodeError as error:
        if not place and text.encoding not in ("utf-16", "utf-32"):  # The names for a byte-order mark.
            raise UnknownContent(source.name, "binary data") from None
        raise damaged_text(source.name, place or "line 1", error) from None


def _unpacked_within_limit(source: Source, on_bytes: Callable[[int], None]) -> Iterator[bytes]:
    packed = size = 0

    def counted() -> Iterator[bytes]:
        nonlocal packed
        for chunk in chunks_of(file):
            packed += len(chunk)
            on_bytes(packed)
            yield chunk

    with source.open() as file, naming_faults(source.name):
        for chunk in unpacked(counted()):
            size += len(chunk)
            if size > packed and size > min(source.allowance, limits.allowance(packed)):
                raise limits.unpacks_too_far(source.name)
            yield chunk


def _refuse_known_kinds(head: bytes, name: str) -> None:
    if _ARCHIVE.match(head) or head.startswith(b"PAR1\x15"):
        raise UnknownContent(
            name, "packed in a way that is not supported", "Unpack it and import the result."
        )
    for signature, found in _SIGNATURES.items():
        if re.match(signature, head):
            raise UnknownContent(name, found)


def _text_records(
    rest: TextIO,
    name: str,
    is_column: IsColumn | None,
    is_header: IsHeader | None,
    is_log: Callable[[str], bool],
) -> Iterator[Document | Broken]:
    head = rest.read(CHUNK)
    if not head.strip() or not is_json(head):
        head += rest.read(_HEAD)
    if len(head) < _HEAD and not head.strip():
        raise UnknownContent(name, "empty")
    if is_log(head):
        return _lines(head, rest)
    if is_json(head):
        return json_records(Window(head, rest))
    start = head[:CHUNK]
    if len(_CONTROL.findall(start)) > len(start) // 50:
        raise UnknownContent(name, "binary data")
    if layout := find_layout(head, is_column, is_header):
        return table_records(head, rest, layout, name)
    if _WRAPPED_JSON.match(start):
        raise UnknownContent(name, "JSON under a comment or a Markdown fence", "Remove the lines around it.")
    if len(UNDECODED.findall(start)) > len(start) // 4:
        raise UnknownContent(name, "binary data, or text that is not valid UTF-8")
    raise UnknownContent(name, "plain text, or a header with no rows that fit it")


def _lines(head: str, rest: TextIO) -> Iterator[Document | Broken]:
    next_line = partial(rest.readline, limits.RECORD + 1)
    lines = chain(io.StringIO(head + next_line(), newline=""), iter(next_line, ""))
    for number, line in enumerate(lines, 1):
        if len(line) > limits.RECORD:
            yield Broken(f"line {number}", limits.TOO_LARGE)
            while line and not line.endswith(("\n", "\r")):
                line = next(lines, "")
        else:
            yield Document(f"line {number}", {LINE: line.rstrip("\r\n")})
