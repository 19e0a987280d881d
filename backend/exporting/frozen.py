"""Frozen datasets: finished files kept in the database, so that nothing done later changes a byte."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from rollbook.backend.exporting.attachments import with_stored_files
from rollbook.backend.exporting.card import CARD_FILE, contents_of, write_card
from rollbook.backend.exporting.export import INDEX_FILE, as_index
from rollbook.backend.exporting.report import Report
from rollbook.backend.exporting.selection import Selection, Unit
from rollbook.backend.exporting.spool import Spool
from rollbook.backend.exporting.unsearched import unasked_credential
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.system.files import replacing, zipped
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.datasets import Draft, HeldTask
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode
from rollbook.db.library.tasks import task_of


def freeze(
    db: Database,
    name: str,
    options: ExportOptions,
    validation: float = 0,
    on_progress: Callable[[int], object] | None = None,
) -> Report:
    """Stores an export as a dataset. `validation` is the share of the questions that go into a validation file."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", name):
        raise RollbookError("A dataset's name has up to 80 letters, digits, dots and dashes, as in cards-v1.")
    if not 0 <= validation < 1:
        raise RollbookError("The validation share is from 0 to below 1, as in 0.1.")
    selection = Selection(db, with_stored_files(db, options), validation=validation, on_progress=on_progress)
    writer, report = selection.writer, selection.report
    with ExitStack() as stack:
        draft = stack.enter_context(Draft(db, name))
        splits = ("train", "validation") if validation else ("train",)
        spools = {split: stack.enter_context(closing(Spool(writer, report))) for split in splits}
        holds: set[str] = set()
        last_key = ""
        for unit in selection.units():
            if unit.episodes[0].task_key != last_key:
                last_key = unit.episodes[0].task_key
                draft.add_task(HeldTask(last_key, unit.split, unit.draw, _task_to_keep(db, selection, unit)))
            spools[unit.split].add(unit.row, unit.line, _origin(unit))
            holds |= contents_of(unit)
        files = {}
        for split, spool in spools.items():
            if not spool.rows:
                raise RollbookError(
                    f"The {split} split would be empty: there are too few questions. Add episodes, or change the share."
                )
            spool.warn()
            files[split + writer.suffix] = spool
        hashes = {file: _store(draft, file, spool.chunks()) for file, spool in files.items()}
        beside = {image: chunks for spool in files.values() for image, chunks in spool.side_files().items()}
        for file, chunks in beside.items():
            draft.add_file(file, chunks)
        hashes["provenance.jsonl"] = _store(draft, "provenance.jsonl", _provenance(files))
        if index := writer.index(list(files)):
            hashes[INDEX_FILE] = _store(draft, INDEX_FILE, [as_index(index)])
        rows = {file: spool.rows for file, spool in files.items()}
        draft.add_file(CARD_FILE, [write_card(name, selection, rows, hashes, holds).encode()])
        draft.publish(selection.options.format, selection.where, report.rows)
    return report


def _task_to_keep(db: Database, selection: Selection, unit: Unit) -> str | None:
    """A validation row holds a model's answer, but neither its task's reference nor its columns."""
    task = task_of(db, unit.episodes[0]) if unit.split == "validation" else None
    return encode(selection.redaction.of(task)).decode() if task else None


def delete(db: Database, name: str) -> None:
    """Remove a dataset for good. Its episodes stay, and its name is free at once."""
    datasets.delete(db, name)


def download(db: Database, name: str, *, keep_secrets: bool = False) -> Iterator[bytes]:
    return zipped(_files(db, name, keep_secrets))


def _files(db: Database, name: str, keep_secrets: bool) -> dict[str, Iterator[bytes]]:
    if not keep_secrets and (place := unasked_credential(db, name)):
        raise RollbookError(
            f"The dataset {name} holds a credential, in {place}. Freeze its episodes again, "
            "which replaces it, or take it as it is with --keep-secrets."
        )
    return datasets.files(db, name)


def save(db: Database, name: str, path: Path, *, keep_secrets: bool = False) -> None:
    """As one zip if the path ends in .zip, and else into that folder."""
    files = _files(db, name, keep_secrets)
    outputs = {path: zipped(files)} if path.suffix == ".zip" else {path / f: c for f, c in files.items()}
    if path.suffix != ".zip" and (taken := [out.name for out in outputs if out.exists()]):
        raise RollbookError(f"{path} already holds {', '.join(taken)}. Name an empty folder, or a .zip file.")
    # Images are named by their content and may be thousands, so each is finished at once.
    for output in [output for output in outputs if output.parent.parent == path]:
        with replacing(output) as file:
            file.writelines(outputs.pop(output))
    with ExitStack() as all_at_the_end:
        for output, chunks in outputs.items():
            all_at_the_end.enter_context(replacing(output)).writelines(chunks)


def _origin(unit: Unit) -> bytes:
    first = unit.episodes[0]
    return encode(
        {
            "episodes": [str(episode.id) for episode in unit.episodes],
            **{
                name: str(getattr(first, name) or "")
                for name in ("env", "policy", "instance", "family", "task_key", "label")
            },
            "seed": "" if first.seed is None else str(first.seed),
        }
    )


def _provenance(files: dict[str, Spool]) -> Iterator[bytes]:
    for file, spool in files.items():
        for number, origin in enumerate(spool.origins()):
            yield b'{"file":"%s","row":%d,%s\n' % (file.encode(), number, origin[1:])


def _store(draft: Draft, name: str, chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    draft.add_file(name, hashed())
    return digest.hexdigest()
