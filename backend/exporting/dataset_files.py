"""The files of a dataset: its rows by split, their origins and its card."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Self

from rollbook.backend.exporting.card import CARD_FILE, contents_of, write_card
from rollbook.backend.exporting.export import INDEX_FILE, as_index
from rollbook.backend.exporting.selection import Selection, Unit
from rollbook.backend.exporting.spool import Spool
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode


class DatasetFiles:
    """Takes every row of a selection, and then gives the files."""

    def __init__(self, title: str, selection: Selection, splits: Iterable[str]) -> None:
        self._title, self._selection = title, selection
        self._stack = ExitStack()
        self._spools = {
            split: self._stack.enter_context(closing(Spool(selection.writer, selection.report)))
            for split in splits
        }
        self._holds: set[str] = set()
        self.hashes: dict[str, str] = {}

    @property
    def rows(self) -> dict[str, int]:
        return {split: spool.rows for split, spool in self._spools.items()}

    def add(self, unit: Unit) -> None:
        self._spools[unit.split].add(unit.row, unit.line, _origin(unit))
        self._holds |= contents_of(unit)

    def finished(self) -> dict[str, Iterator[bytes]]:
        """Each file must be read to its end before the next, since the card has the hashes of the others."""
        writer = self._selection.writer
        spools = {split + writer.suffix: spool for split, spool in self._spools.items()}
        for split, spool in self._spools.items():
            if not spool.rows:
                raise RollbookError(
                    f"The {split} split would be empty: there are too few questions. Add episodes, or change the share."
                )
            spool.warn()
        files = {file: self._hashed(file, spool.chunks()) for file, spool in spools.items()}
        for spool in spools.values():
            files |= spool.side_files()
        files["provenance.jsonl"] = self._hashed("provenance.jsonl", _provenance(spools))
        if writer.index(list(spools)):
            # A generator, so that the index is made once the rows are written.
            files[INDEX_FILE] = self._hashed(
                INDEX_FILE, (as_index(writer.index(names)) for names in [list(spools)])
            )
        files[CARD_FILE] = self._card({file: spool.rows for file, spool in spools.items()})
        return files

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _hashed(self, name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
            yield chunk
        self.hashes[name] = digest.hexdigest()

    def _card(self, rows: dict[str, int]) -> Iterator[bytes]:
        yield write_card(self._title, self._selection, rows, self.hashes, self._holds).encode()


def _origin(unit: Unit) -> bytes:
    first = unit.episodes[0]
    return encode(
        {
            "episodes": [str(episode.id) for episode in unit.episodes],
            **{
                name: str(getattr(first, name) or "")
                for name in ("env", "policy", "task", "instance", "family", "task_key", "label")
            },
            "seed": "" if first.seed is None else str(first.seed),
        }
    )


def _provenance(files: dict[str, Spool]) -> Iterator[bytes]:
    for file, spool in files.items():
        for number, origin in enumerate(spool.origins()):
            yield b'{"file":"%s","row":%d,%s\n' % (file.encode(), number, origin[1:])
