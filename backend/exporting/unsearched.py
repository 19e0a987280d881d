"""Looks for credentials in a stored dataset that was frozen before exports replaced them."""

from collections.abc import Iterator
from typing import BinaryIO

from rollbook.backend.exporting.card import CREDENTIALS_LINE, stored_card
from rollbook.backend.redaction.redactor import holds_credentials
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.jsontext import decode_own
from rollbook.db.space import temporary_file


def is_unsearched(db: Database, name: str) -> bool:
    """Whether nobody has decided about its credentials. The format `rollbook` is meant to keep them."""
    return (
        f"\n{CREDENTIALS_LINE}" not in stored_card(db, name) and datasets.find(db, name).format != "rollbook"
    )


def unasked_credential(db: Database, name: str) -> str:
    """Returns the file and row of the first credential that nobody asked to keep, or an empty text."""
    if not is_unsearched(db, name):
        return ""
    for file, chunks in datasets.files(db, name).items():
        if file.endswith((".jsonl", ".parquet")):
            with temporary_file() as copy:
                copy.writelines(chunks)
                copy.seek(0)
                for number, row in enumerate(_rows(copy, file), 1):
                    if holds_credentials(row):
                        return f"row {number:,} of {file}"
    card = stored_card(db, name)
    # Token ids cannot be searched, but their text was when they were made.
    if datasets.find(db, name).format == "tokens" and "looks like a key or a token" in card:
        return "its rows, as its card says"
    return "its card" if holds_credentials(card) else ""


def _rows(file: BinaryIO, name: str) -> Iterator[object]:
    if name.endswith(".jsonl"):
        yield from map(decode_own, file)
        return
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(file).iter_batches(100):
        yield from batch.to_pylist()
