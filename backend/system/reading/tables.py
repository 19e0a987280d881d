"""Rows from CSV, TSV and sheets, as spreadsheets and people write them."""

import csv
import io
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TextIO

from rollbook.backend.system.reading import limits
from rollbook.backend.system.reading.results import Broken, Document, not_utf8_record
from rollbook.backend.system.reading.text import UNDECODED
from rollbook.db.errors import RollbookError

IsColumn = Callable[[str], bool]
IsHeader = Callable[[list[str]], bool]

_SAMPLE_ROWS, _TITLE_ROWS = 100, 20
_NO_DELIMITER = "\x1f"  # In a table of one column, commas are text.
_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*[\r\n]', re.IGNORECASE)
_QUOTE_AFTER_SPACE = re.compile(' +"')
_NOT_A_NAME = re.compile(r"[\x00-\x08]|\w\w[.!]$|^# |[{}]|(?:\S+\s+){8}")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    lines_above_rows: int
    spaced: list[bool]
    """For each column, whether spaces come before its name. Only then are those before its cells skipped."""


@dataclass(slots=True)
class _Row:
    line: int
    last_line: int
    cells: list[str]
    fault: str = ""
    unfinished: bool = False


def place_name(place: int) -> str:
    """Returns the name of a column that no header names. Places count from 1."""
    return f"column {place}"


def find_layout(
    sample: str, is_column: IsColumn | None = None, is_header: IsHeader | None = None
) -> Layout | None:
    """The delimiter and the header that fit the first rows best, if the text is a table at all.

    With `is_header`, the first row is the header if that says so, and otherwise there is none.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD))
    stated = _SEP_LINE.match(sample.lstrip())
    samples = {
        delimiter: _first_rows(_rows(iter(io.StringIO(sample, newline="")), delimiter, 1))
        for delimiter in (stated[1] if stated else ",;\t")
    }
    if is_header:
        return _layout_from_first_row(sample, samples, is_header, bool(stated))
    fits = [(fit, delimiter) for delimiter, rows in samples.items() if (fit := _fit(rows))]
    best = max(fits, key=lambda fit: (fit[0][0], len(fit[0][1].cells)), default=None)
    if is_column:
        fitted = best[0][1] if best else None
        named = [(row, each) for each, rows in samples.items() if (row := _named(rows, is_column, fitted))]
        if named:
            row, delimiter = max(named, key=lambda found: len(found[0].cells))
            return _layout(sample, delimiter if len(row.cells) > 1 else _NO_DELIMITER, row)
    return _layout(sample, best[1], best[0][1]) if best else None


def _layout_from_first_row(
    sample: str, samples: dict[str, list[_Row]], is_header: IsHeader, has_sep_line: bool
) -> Layout | None:
    def fit(delimiter: str) -> tuple[int, bool, int]:
        widths = Counter(len(row.cells) for row in samples[delimiter][has_sep_line:] if len(row.cells) > 1)
        width, agreeing = max(widths.items(), key=lambda found: found[1], default=(1, 0))
        return agreeing, delimiter == "\t", width  # Prose holds commas by chance, but no tabs.

    delimiter = max(samples, key=fit)
    rows, (agreeing, _, width) = samples[delimiter][has_sep_line:], fit(delimiter)
    if not rows:
        return None
    if 2 * agreeing <= len(rows):
        delimiter, width = _NO_DELIMITER, 1
    if len(rows[0].cells) == width and is_header(rows[0].cells):
        return _layout(sample, delimiter, rows[0])
    return Layout(delimiter, [""] * width, rows[0].line - 1, [False] * width)


def _layout(sample: str, delimiter: str, header: _Row) -> Layout:
    lines = list(itertools.islice(io.StringIO(sample, newline=""), header.line - 1, header.last_line))
    written = _as_written(lines, delimiter, header.cells)
    if written is None:
        spaced = [lines[0].startswith(" ")] + [True] * (len(header.cells) - 1)
    else:
        spaced = [whole != cell for whole, cell in zip(written, header.cells, strict=True)]
    return Layout(delimiter, header.cells, header.last_line, spaced)


def _as_written(lines: list[str], delimiter: str, cells: list[str]) -> list[str] | None:
    """Reads a row again with its spaces. Returns None if a quote after a space makes it other cells."""
    rows = list(csv.reader(lines, delimiter=delimiter))
    return rows[0] if len(rows) == 1 and len(rows[0]) == len(cells) else None


def _first_rows(rows: Iterator[_Row]) -> list[_Row]:
    return list(itertools.islice((row for row in rows if not _is_empty(row)), _SAMPLE_ROWS))


def _fit(rows: list[_Row]) -> tuple[int, _Row] | None:
    """The best header among the first rows, and how many rows agree with it."""
    widths = Counter(len(row.cells) for row in rows if _filled(row) > 1)
    for width, _ in widths.most_common(2):
        alike = [row for row in rows if len(row.cells) == width]
        # A spreadsheet pads a title to the full width. A header names the columns in use, but for an index.
        used = [
            n for n in range(1, width) if 2 * sum(bool(row.cells[n].strip()) for row in alike) > len(alike)
        ]
        for index, row in enumerate(rows[: _TITLE_ROWS + 1]):
            if len(row.cells) == width and _filled(row) > 1 and all(row.cells[n].strip() for n in used):
                below = rows[index + 1 :]
                agreeing = sum(len(other.cells) == width for other in below)
                if below and 2 * agreeing >= len(below) and not any(map(_NOT_A_NAME.search, row.cells)):
                    return agreeing, row
                break
    return None


def _named(rows: list[_Row], is_column: IsColumn, fitted: _Row | None) -> _Row | None:
    """The header by a name in it, where the one that fits the shape of the rows has no such name."""
    if fitted and any(map(is_column, fitted.cells)):
        return None
    # Below a header, such a name is only a value.
    above = [row for row in rows[: _TITLE_ROWS + 1] if not fitted or row.line < fitted.line]
    named = next((row for row in above if any(map(is_column, row.cells))), None)
    # So it is among rows that are as full as its own, where the table has no header.
    if named and named is not rows[0] and 1 < _filled(named) <= _filled(rows[0]):
        return None if any(map(_NOT_A_NAME.search, named.cells)) else named
    return named


def table_records(head: str, rest: TextIO, layout: Layout, name: str) -> Iterator[Document | Broken]:
    next_line = partial(rest.readline, limits.RECORD + 1)
    every = itertools.chain(io.StringIO(head + next_line(), newline=""), iter(next_line, ""))
    lines = itertools.islice(every, layout.lines_above_rows, None)
    names = _names(layout.header, f"{name}, line {layout.lines_above_rows}")
    rows = _rows(lines, layout.delimiter, layout.lines_above_rows + 1, layout.spaced)
    yield from _records(rows, layout.header, names, "line")


def sheet_records(
    given: Iterator[tuple[int, list[str], str]],
    sheet: str,
    name: str,
    is_column: IsColumn | None,
    is_header: IsHeader | None = None,
) -> Iterator[Document | Broken]:
    """The records of a sheet, from each row's number, cells and fault. Nothing if it has no header."""
    rows = (_Row(number, number, cells, fault) for number, cells, fault in given)
    first = _first_rows(rows)
    width = max((len(row.cells) for row in first), default=0)
    for row in first:
        row.cells += [""] * (width - len(row.cells))
    header = fit[1] if (fit := _fit(first)) else None
    if is_header and first:
        if not is_header(first[0].cells):
            first.insert(0, _Row(0, 0, [""] * width))
        header = first[0]
    elif is_column:
        header = _named(first, is_column, header) or header
    if header is None:
        return

    def below(header: _Row) -> Iterator[_Row]:
        for row in itertools.chain(first[first.index(header) + 1 :], rows):
            # A sheet's row has no width of its own, so only a filled cell can lie beyond the header.
            if not "".join(row.cells[width:]).strip():
                row.cells = row.cells[:width] + [""] * (width - len(row.cells))
            yield row

    names = _names(header.cells, f"{name}, {sheet}, row {header.line}")
    yield from _records(below(header), header.cells, names, f"{sheet}, row")


def _records(
    rows: Iterator[_Row], header: list[str], names: list[str], unit: str
) -> Iterator[Document | Broken]:
    unnamed = [key for key, cell in zip(names, header, strict=True) if not cell.strip()]
    for row in rows:
        if _is_empty(row) or row.cells == header:  # Joined files repeat the header.
            continue
        place, count = f"{unit} {row.line}", len(row.cells)
        if row.fault:
            yield Broken(place, row.fault, row.unfinished)
        elif count != len(names):
            others = "the header has" if len(unnamed) < len(names) else "most rows have"
            cause = f"{others} {len(names)} cells and this row has {count}."
            if any(_QUOTE_AFTER_SPACE.match(cell) for cell in row.cells):
                cause += " Remove the space before a cell's opening quote."
            yield Broken(place, cause, row.unfinished and count < len(names))
        elif UNDECODED.search("".join(row.cells)):
            yield Broken(place, not_utf8_record())
        else:
            value = dict(zip(names, row.cells, strict=True))
            for key in unnamed:
                if not value[key].strip():
                    del value[key]
            yield Document(place, value, from_table=True)


def _names(header: list[str], where: str) -> list[str]:
    names = [cell.strip().lower() or place_name(number) for number, cell in enumerate(header, 1)]
    if any(map(UNDECODED.search, names)):
        raise RollbookError(f"{where}: {not_utf8_record()}")
    key, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise RollbookError(f"{where}: the header has {count} columns named '{key}'. Rename all but one.")
    return names


def _filled(row: _Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _is_empty(row: _Row) -> bool:
    return not row.fault and not "".join(row.cells).strip()


def _rows(
    lines: Iterator[str], delimiter: str, number: int, spaced: list[bool] | None = None
) -> Iterator[_Row]:
    """Rows with their lines. After a stray quote, the lines that it swallowed are read again, once.

    Without `spaced`, the spaces before every cell are skipped, as they are while the header is looked for.
    """
    skips = spaced is None or any(spaced)
    again: deque[str] = deque()
    taken: list[str] = []
    size = 0

    def feed() -> Iterator[str]:
        nonlocal size
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            size += len(line)
            if size > limits.RECORD:
                raise csv.Error
            yield line

    while True:
        is_retry = bool(again)
        with suppress(csv.Error):
            for cells in csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=skips):
                if spaced and skips and len(cells) == len(spaced):
                    cells = _with_own_spaces(cells, taken, delimiter, spaced)
                yield _Row(number, number + len(taken) - 1, cells, "", not taken[-1].endswith(("\n", "\r")))
                number, size, is_retry = number + len(taken), 0, bool(again)
                taken.clear()
            return
        if len(taken[-1]) > limits.RECORD:
            yield _Row(number, number, [], limits.TOO_LARGE)
            while taken[-1] and not taken[-1].endswith(("\n", "\r")):
                taken[-1] = next(lines, "")
        else:
            if not is_retry:
                again.extend(taken[1:])
                del taken[1:]
            unfinished = (
                not taken[-1].endswith(("\n", "\r")) and sum(line.count('"') for line in taken) % 2 == 1
            )
            fault = "a quote is not closed, or text follows it. Write a quote inside a cell twice."
            yield _Row(number, number, [], fault, unfinished)
        number, size = number + len(taken), 0
        taken.clear()


def _with_own_spaces(cells: list[str], lines: list[str], delimiter: str, spaced: list[bool]) -> list[str]:
    """Gives the columns that are not `spaced` their spaces back, since Python skips them in all or in none."""
    written = _as_written(lines, delimiter, cells) or cells
    return [cell if skipped else whole for cell, whole, skipped in zip(cells, written, spaced, strict=True)]
