"""Records from JSON text: one a line, pretty-printed one after another, or the elements of an array."""

import json
import re
from collections.abc import Iterator
from typing import Literal

from rollbook.backend.system.reading import limits
from rollbook.backend.system.reading.results import Broken, Document, not_utf8_record
from rollbook.backend.system.reading.streams import CHUNK
from rollbook.backend.system.reading.window import Window
from rollbook.db import jsontext

Extent = Literal["whole", "broken", "cut off"]

_CUT_OFF = "the file ends in the middle of this record."
_OWN_ROW = b'{"rollbook":'
_LOOK_AHEAD = 2**19
# It only finds where a value ends, so it keeps none of the objects.
_MEASURER = json.JSONDecoder(object_pairs_hook=len)

_ARRAY = re.compile(r'\[\s*(?:[{\["\]]|\Z|(?:[-+.\deE]+|true|false|null|NaN)\s*(?:[,\]]|\Z))')
_OBJECT_LINE = re.compile(r'\s*\{\s*"[^"]+"\s*:')
_NEXT_VALUE = re.compile(r"\n\s*[\[{]")
_AFTER_RECORD = re.compile(r"[ \t\r]*(?:,?[ \t\r]*(?:\n|\Z)|(?=\{))")
_AFTER_ELEMENT = re.compile(r"\s*(?:,|(?=\])|\Z)")
_PRETTY = re.compile(r'\{\s*\n\s*+"|[^\n]*+\n[ \t]+"')
_LAST_LINE = re.compile(r"[^\n]*+\s*+\Z")
_LAST_WORD = re.compile(r"[\w.+\\-]*+\s*+\Z")
_REST_OF_CHARACTER = re.compile("[\x80-\xbf]{1,3}")
_TOKEN = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{}]|[^\s"\[\]{},]++')


def is_json(head: str) -> bool:
    """Whether the text starts as JSON, or is mostly JSON lines after a bad start."""
    head = head.lstrip(" \t\r\n\ufeff")
    if head[:1] in ("{", "") or _ARRAY.match(head):
        return True
    lines = [line for line in head.split("\n")[1:] if line.strip()][:50]
    return bool(lines) and 2 * sum(bool(_OBJECT_LINE.match(line)) for line in lines) >= len(lines)


def json_records(window: Window) -> Iterator[Document | Broken]:
    while window.skip_blank() and _starts_array(window):
        yield from _elements(window)
    yield from _sequence(window)


def _starts_array(window: Window) -> bool:
    """Not so when the array is only the first line of JSONL."""
    if not window.match(_ARRAY):
        return False
    end = window.line_size(_LOOK_AHEAD)
    return not (window.match(_NEXT_VALUE, end) and window.peek(end).rstrip().endswith(b"]"))


def _sequence(window: Window) -> Iterator[Document | Broken]:
    tried = 0  # A line that holds many records is parsed whole only once.
    while window.skip_blank():
        if window.line != tried:
            tried, size = window.line, window.line_size(_size_limit(window))
            if isinstance(record := _parse(window, size), Document):
                window.drop(min(size + 1, window.size))
                yield record
                continue
        size, extent = _measure(window) if window.peek(1) == b"{" else (window.line_size(), "broken")
        if extent == "whole" and (taken := _take(window, size, _AFTER_RECORD)):
            yield taken
        elif window.match(_PRETTY):
            yield _skip_block(window, size, extent)
        else:
            if extent == "cut off" and window.match(_LAST_LINE):
                yield Broken(f"line {window.line}", _CUT_OFF, cut_off=True)
            else:
                yield _parse(window, window.line_size())
            window.skip_to(re.compile("\n"))


def _elements(window: Window) -> Iterator[Document | Broken]:
    line, number = window.line, 0
    window.drop(1)
    while window.skip_blank():
        if window.peek(1) == b"]":
            window.drop(1)
            return
        number += 1
        place = f"line {window.line}" if window.line != line else f"line {line}, item {number}"
        line = window.line
        size, extent = _measure(window)
        if extent == "broken" and (balanced := _size_by_brackets(window.peek(size + 4 * CHUNK))):
            size, extent = balanced, "whole"
        taken = _take(window, size, _AFTER_ELEMENT) if extent == "whole" else None
        record = taken or _skip_block(window, size, extent)
        record.place = place
        yield record
        if not taken and not window.peek(1):
            return
    yield Broken(f"line {line}", "the file ends before the array's closing bracket.", cut_off=True)


def _measure(window: Window) -> tuple[int, Extent]:
    """The size of the next value, or of as much text as shows what is wrong with it."""
    while True:
        window.fill(1024)  # So that a number is not taken for a shorter one.
        try:
            return _MEASURER.raw_decode(window.text, window.start)[1] - window.start, "whole"
        except json.JSONDecodeError as error:
            if not (error.msg.startswith("Unterminated") or _LAST_WORD.match(error.doc, error.pos)):
                return error.pos - window.start + 16, "broken"
        except (RecursionError, ValueError):
            return window.size, "broken"
        if window.size > limits.RECORD:
            return window.size, "broken"
        if not window.more():
            return window.size, "cut off"


def _size_by_brackets(text: bytes) -> int:
    """Where a value that is not valid JSON ends, if its brackets match. Otherwise 0."""
    closers: list[bytes] = []
    for token in _TOKEN.finditer(text):
        if token[0] in (b"{", b"["):
            closers.append(b"}" if token[0] == b"{" else b"]")
        elif token[0] in (b"}", b"]") and (not closers or closers.pop() != token[0]):
            break
        if not closers:
            return token.end()
    return 0


def _take(window: Window, size: int, ending: re.Pattern[str]) -> Document | Broken | None:
    """Take the next `size` bytes, if they end as a record should."""
    if not (after := window.match(ending, size)):
        return None
    record = _parse(window, size)
    window.drop(size + len(after[0]))
    return record


def _skip_block(window: Window, size: int, extent: Extent) -> Broken:
    """Report a record whose end is not known, and move to the next one that is indented like it."""
    # Up to a character's end, so that the cut is not taken for bad UTF-8.
    beyond = window.match(_REST_OF_CHARACTER, size + 80)
    place, found = f"line {window.line}", _parse(window, size + 80 + (len(beyond[0]) if beyond else 0))
    cause = found.cause if isinstance(found, Broken) else "it is not valid JSON."
    if window.skip_to(re.compile(rf"\n[ \t]{{{min(window.column, 64)}}}\{{")):
        return Broken(place, cause)
    if extent == "cut off":
        return Broken(place, _CUT_OFF, cut_off=True)
    return Broken(place, f"{cause} Nothing after it can be read.")


def _parse(window: Window, size: int) -> Document | Broken:
    """The next `size` bytes as a record, or why they are not one."""
    place = f"line {window.line}"
    if size > _size_limit(window):
        return Broken(place, limits.TOO_LARGE)
    try:
        return Document(place, jsontext.decode(window.peek(size)))
    except UnicodeError:
        return Broken(place, not_utf8_record())
    except json.JSONDecodeError as error:
        where = f"column {window.column + error.colno}"
        if error.lineno > 1:
            where = f"line {window.line + error.lineno - 1}, column {error.colno}"
        return Broken(place, f"it is not valid JSON ({error.msg.removesuffix(' at')} at {where}).")
    except jsontext.TooDeep:
        return Broken(place, limits.TOO_DEEP)
    except ValueError:
        return Broken(place, "it holds a number with too many digits.")


def _size_limit(window: Window) -> int:
    """Returns that of the next record. Rollbook's own row may be as large as any episode that it stores."""
    return limits.OWN_RECORD if window.peek(len(_OWN_ROW)) == _OWN_ROW else limits.RECORD
