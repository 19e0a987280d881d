"""Holds a file's rows on disk until all are known, and puts them in an order that `datasets` can load."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from rollbook.backend.exporting.report import Report
from rollbook.backend.exporting.shapes import Place, Shapes
from rollbook.backend.formats.base import Row, Writer
from rollbook.db.jsontext import decode, json_line
from rollbook.db.space import temporary_file

CHUNK_BYTES = 2**20
INFERRED_BYTES = 6 * 2**20
"""Well inside the 10 MB from which types are inferred, so that rows moved to the front fit too."""


class _Part:
    def __init__(self) -> None:
        self.lines, self.origins = temporary_file(CHUNK_BYTES), temporary_file()


class Spool:
    def __init__(self, writer: Writer, report: Report) -> None:
        self.rows = 0
        self._writer, self._report, self._shapes, self._size = writer, report, Shapes(), 0
        self._front, self._rest = _Part(), _Part()
        self._beside = temporary_file()
        self._places: dict[str, tuple[int, int]] = {}
        """The start and the size of each side file in `_beside`."""

    def add(self, row: Row, line: bytes, origin: bytes = b"") -> None:
        """`origin` is JSON that stays with the row, for a provenance file."""
        for name, data in row.files:
            if name not in self._places:
                self._places[name] = self._beside.tell(), len(data)
                self._beside.write(data)
        late_and_new = self._shapes.is_new(row.data) and self._size > INFERRED_BYTES
        part = self._front if late_and_new else self._rest
        part.lines.write(line)
        if origin:
            part.origins.write(origin + b"\n")
        self._size += len(line)
        self.rows += 1

    def chunks(self) -> Iterator[bytes]:
        """The finished file."""
        if type(self._writer).package is Writer.package and not (
            self._optional_columns() or self._dated_messages()
        ):
            for file in self._rewound(self._front.lines, self._rest.lines):
                yield from iter(partial(file.read, CHUNK_BYTES), b"")
            return
        chunk = bytearray()
        for piece in self._writer.package(self._lines, self._report.warn):
            chunk += piece
            if len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)

    def side_files(self) -> dict[str, Iterator[bytes]]:
        """The files that go beside it, such as images, by path. Each is read when it is asked for."""

        def read(start: int, size: int) -> Iterator[bytes]:
            self._beside.seek(start)
            yield self._beside.read(size)

        return {name: read(*place) for name, place in self._places.items()}

    def origins(self) -> Iterator[bytes]:
        for file in self._rewound(self._front.origins, self._rest.origins):
            yield from (origin.rstrip(b"\n") for origin in file)

    def warn(self) -> None:
        if self.rows < self._writer.least_rows:
            self._report.warn(f"The trainer wants at least {self._writer.least_rows} rows in a file.")
        if self._writer.suffix == ".jsonl":
            dated = set(self._shapes.dated(several_chunks=False)) - set(self._dated_messages())
            for place in sorted(dated | set(self._shapes.altered()), key=str)[:5]:
                name = ".".join(part for part in place if isinstance(part, str))
                self._report.warn(
                    f"`datasets` will change the type of some values in '{name}'. Read it with `json`."
                )

    def close(self) -> None:
        self._beside.close()
        for part in (self._front, self._rest):
            part.lines.close()
            part.origins.close()

    def _rewound(self, *files: BinaryIO) -> Iterator[BinaryIO]:
        for file in files:
            file.seek(0)
            yield file

    def _optional_columns(self) -> list[str]:
        shapes = self._shapes.columns() if self._writer.fixed_columns else []
        return sorted(frozenset().union(*shapes) - frozenset.intersection(*shapes)) if shapes else []

    def _lines(self) -> Iterator[bytes]:
        optional, dated = self._optional_columns(), self._dated_messages()
        for line in chain.from_iterable(self._rewound(self._front.lines, self._rest.lines)):
            if optional or dated:
                row = decode(line)
                # One message with a key of its own makes `datasets` keep them all as they are.
                while dated:
                    row[dated.pop()[0]][0].setdefault(self._writer.spare_key, None)
                # TRL takes a row with no images, and fails on a null.
                line = json_line(
                    row | {name: row.get(name, [] if name == "images" else None) for name in optional}
                )
            yield line

    def _dated_messages(self) -> list[Place]:
        if not self._writer.spare_key or self.rows < 2:
            return []
        dated = self._shapes.dated(self._size > INFERRED_BYTES)
        return [place for place in dated if place[1:] in ((0, "content"), (0, "value"))]
