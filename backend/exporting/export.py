"""An export as a check, a file or a download."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rollbook.backend.exporting.report import Report
from rollbook.backend.exporting.selection import Selection
from rollbook.backend.exporting.spool import Spool
from rollbook.backend.formats.options import AUTO, ExportOptions
from rollbook.backend.system.files import replacing, zipped
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

INDEX_FILE = "dataset_info.json"


class Export:
    """Takes the fields of `ExportOptions`. Each method makes one pass, so call only one."""

    def __init__(
        self,
        db: Database,
        where: str | None = None,
        format: str = AUTO,
        *,
        on_progress: Callable[[int], object] | None = None,
        **options: Any,
    ) -> None:
        self._db = db
        self.options = ExportOptions(where=where, format=format, **options)
        self.selection = Selection(db, self.options, on_progress=on_progress)
        self.report, self._writer = self.selection.report, self.selection.writer
        self._name = f"rollbook-{self.selection.options.format}{self._writer.suffix}"

    @property
    def download_name(self) -> str:
        return f"{Path(self._name).stem}.zip" if self._writer.index([self._name]) else self._name

    def rows(self) -> Iterator[Json]:
        return (unit.row.data for unit in self.selection.units())

    def check(self) -> Report:
        """The report, with every warning that writing would give."""
        with self._spooled() as spool:
            next(spool.chunks())
        return self.report

    def download(self) -> Iterator[bytes]:
        with self._spooled() as spool:
            if not self._writer.index([self._name]):
                yield from spool.chunks()
                return
            # A generator, so that the index is made once the rows are written.
            index = (as_index(self._writer.index([name])) for name in [self._name])
            yield from zipped({self._name: spool.chunks(), INDEX_FILE: index} | spool.side_files())

    def write(self, path: Path) -> Report:
        if path.exists() and path.samefile(self._db.path):
            raise RollbookError(f"{path} is the database itself. Export to another file.")
        index_path = path.with_name(INDEX_FILE)
        # LLaMA-Factory keeps all of its datasets in this one file.
        others = _read_index(index_path) if self._writer.index([path.name]) else {}
        with self._spooled() as spool:
            beside = spool.side_files()
            if beside and path.exists() and not path.is_file():
                raise RollbookError(
                    f"The images go into a folder beside the export, so {path} must be a file."
                )
            for name, chunks in beside.items():
                with replacing(path.parent / name) as file:
                    file.writelines(chunks)
            with replacing(path) as file:
                file.writelines(spool.chunks())
        if (index := self._writer.index([path.name])) and path.is_file():
            with replacing(index_path) as file:
                file.write(as_index(others | index))
        return self.report

    @contextmanager
    def _spooled(self) -> Iterator[Spool]:
        with closing(Spool(self._writer, self.report)) as spool:
            for unit in self.selection.units():
                spool.add(unit.row, unit.line)
            spool.warn()
            yield spool


def as_index(entries: Json) -> bytes:
    return json.dumps(entries, indent=2, ensure_ascii=False).encode() + b"\n"


def _read_index(path: Path) -> Json:
    try:
        return {**json.loads(path.read_bytes())}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise RollbookError(
            f"Cannot add to {path} ({error}). Mend it, or export to another folder."
        ) from error
