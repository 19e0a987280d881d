"""Frozen datasets, by name and version. Each holds its own files, so deleting episodes cannot harm it."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.owners import is_gone, new_owner
from rollbook.db.jsontext import decode_own, scrub
from rollbook.db.library.definitions import not_found, note_change
from rollbook.db.library.tasks import Task
from rollbook.db.records import Json
from rollbook.db.sql import PUBLISHED
from rollbook.db.upkeep import remains

ROWS_A_WRITE = 5_000
PIECES_A_WRITE = 16
KEPT = "kept/"
"""Starts the names of what a dataset keeps for Rollbook alone. These are none of its files."""
_ASKS = "task_key > ?1 AND task_key < ?1 || '~'"
_NAMED = "?1 IN (name, substr(name, 1, instr(name, '@') - 1))"
_COLUMNS = "id, name, format, filter, rows, created_at, deleted_episodes"


class Dataset(NamedTuple):
    id: int
    title: str
    """NAME@VERSION."""
    format: str
    filter: str
    rows: int
    created_at: float
    deleted_episodes: int
    """How many of the episodes behind its rows were deleted since."""

    @property
    def name(self) -> str:
        return self.title.partition("@")[0]

    @property
    def version(self) -> int:
        return int(self.title.partition("@")[2])


def all_datasets(db: Database) -> list[Dataset]:
    """Returns every version of every name, the latest first."""
    sql = f"SELECT {_COLUMNS} FROM dataset WHERE {PUBLISHED} ORDER BY id DESC"
    return [Dataset(*row) for row in db.rows(sql)]


def versions(db: Database, title: str) -> list[Dataset]:
    """Returns the one version that NAME@VERSION names, or all of a NAME with the latest first."""
    title = scrub(title.strip())
    sql = f"SELECT {_COLUMNS} FROM dataset WHERE {PUBLISHED} AND {_NAMED} ORDER BY id DESC"
    found = [Dataset(*row) for row in db.rows(sql, title)]
    if found:
        return found
    stored = all_datasets(db)
    if db.row(f"SELECT 1 FROM dataset WHERE is_deleted AND {_NAMED}", title):
        raise RollbookError(
            f"There is no frozen dataset '{title}': it was deleted. Freeze its episodes again."
        )
    of_its_name = [each.title for each in stored if each.name == title.partition("@")[0]]
    if of_its_name:
        raise RollbookError(
            f"There is no frozen dataset '{title[:80]}'. Its name has: {', '.join(of_its_name)}."
        )
    names = dict.fromkeys(each.name for each in stored)
    raise RollbookError(
        not_found("frozen dataset", title, names, "`rollbook export --freeze NAME` makes one.")
    )


def find(db: Database, title: str) -> Dataset:
    """A name alone stands for its latest version."""
    return versions(db, title)[0]


def id_of(db: Database, title: str) -> int:
    """Also knows a version that was deleted, which a model may still name."""
    return int(db.value("SELECT id FROM dataset WHERE name = ?", title))


def version_before(db: Database, dataset: Dataset) -> Dataset | None:
    return next((each for each in versions(db, dataset.name) if each.id < dataset.id), None)


def summary(db: Database, dataset: Dataset) -> Json:
    """Returns what `contents.summarise` found when the dataset was frozen."""
    found: Json = decode_own(db.value("SELECT summary FROM dataset WHERE id = ?", dataset.id) or "{}")
    if not found:
        need_published(db, dataset)
    return found


def holds_question(db: Database, dataset_id: int, question: str) -> bool:
    sql = f"SELECT 1 FROM dataset_task INDEXED BY dataset_task_key WHERE {_ASKS} AND dataset = ?2"
    return db.row(sql, question, dataset_id) is not None


def earlier_split(db: Database, question: str) -> tuple[bool, float | None]:
    """Returns whether any dataset has the question in validation, and the draw that it had there, if any."""
    sql = (
        "SELECT max(split = 'validation'), min(draw) FROM dataset_task CROSS JOIN dataset ON id = dataset "
        f"WHERE {_ASKS} AND {PUBLISHED}"
    )
    in_validation, draw = db.row(sql, question)
    return bool(in_validation), draw


def validation_tasks(db: Database, dataset_id: int) -> Iterator[Task]:
    """Yields nothing unless all of them were kept. A game is not."""
    rows = "FROM dataset_task WHERE dataset = ? AND split = 'validation'"
    with db.read() as connection:
        if connection.row(f"SELECT 1 {rows} AND task IS NULL", dataset_id):
            return
        sql = f"SELECT task_key, task {rows} ORDER BY rowid"
        for key, body in connection.run(sql, dataset_id):
            yield Task.model_validate(decode_own(body) | {"key": key})


def note_validation_file(db: Database, dataset: Dataset, sha256: str) -> None:
    """Remembers a validation file that was written later, and so is not on the dataset's card."""
    sql = (
        f"INSERT OR IGNORE INTO dataset_piece SELECT id, ?, 0, x'' FROM dataset WHERE id = ? AND {PUBLISHED}"
    )
    db.change(sql, f"{KEPT}{sha256}", dataset.id)


def has_validation_file(db: Database, dataset: Dataset, sha256: str) -> bool:
    if db.row("SELECT 1 FROM dataset_piece WHERE dataset = ? AND file = ?", dataset.id, f"{KEPT}{sha256}"):
        return True
    card = b"".join(pieces(db, dataset, "README.md"))
    return re.search(rf"^\| validation\.\w+ .*`{sha256}`".encode(), card, re.MULTILINE) is not None


def files(db: Database, title: str) -> dict[str, Iterator[bytes]]:
    dataset = find(db, title)
    with db.read() as connection:
        need_published(connection, dataset)
        sql = "SELECT DISTINCT file FROM dataset_piece WHERE dataset = ? ORDER BY file"
        names = connection.values(sql, dataset.id)
    return {name: pieces(db, dataset, name) for name in names if not name.startswith(KEPT)}


def pieces(db: Database, dataset: Dataset, file: str) -> Iterator[bytes]:
    sql = "SELECT data FROM dataset_piece WHERE dataset = ? AND file = ? ORDER BY number"
    with db.read() as connection:
        need_published(connection, dataset)
        yield from map(zlib.decompress, connection.run(sql, dataset.id, file).scalars())


def delete(db: Database, dataset: Dataset) -> None:
    """Hides the dataset in one transaction, and then clears its files in short ones."""
    clear_leftovers(db)
    with db.write() as connection:
        connection.update("dataset", {"id": dataset.id}, is_deleted=True, owner=new_owner())
        note_change(connection)
    clear(db, dataset.id)
    db.empty_log()


def need_published(source: Database | Connection, dataset: Dataset) -> None:
    if not source.row(f"SELECT 1 FROM dataset WHERE id = ? AND {PUBLISHED}", dataset.id):
        raise RollbookError(
            f"The dataset '{dataset.title}' was deleted while it was read. `rollbook datasets` lists the others."
        )


def clear_leftovers(db: Database) -> None:
    """Clears what a killed freeze or a killed deletion left behind."""
    for dataset_id, is_deleted, owner in db.rows(
        "SELECT id, is_deleted, owner FROM dataset WHERE owner NOT NULL"
    ):
        if is_deleted or is_gone(owner):
            clear(db, dataset_id)


def clear(db: Database, dataset_id: int) -> None:
    """The dataset's own row changes last, so that an interrupted clearing can be found again.

    A deleted version keeps its title, which no other may get. If a model was trained on it, it also keeps the
    keys of the tasks that this model has seen.
    """
    is_needed = "split != 'validation' AND dataset IN (SELECT dataset FROM lineage)"
    for table, condition, at_once in (
        ("dataset_piece", "1", PIECES_A_WRITE),
        ("dataset_episode", "1", ROWS_A_WRITE),
        ("dataset_task", f"NOT ({is_needed})", ROWS_A_WRITE),
    ):
        some = f"SELECT rowid FROM {table} WHERE dataset = ? AND {condition} LIMIT ?"
        cleared = at_once
        while cleared == at_once:
            with db.write(bulk=True) as connection:
                cleared = connection.run(
                    f"DELETE FROM {table} WHERE rowid IN ({some})", dataset_id, at_once
                ).rowcount
    with db.write() as connection:
        connection.run("DELETE FROM dataset_difference WHERE ? IN (dataset, other)", dataset_id)
        connection.run("DELETE FROM dataset WHERE id = ? AND is_deleted IS NULL", dataset_id)
        connection.update("dataset", {"id": dataset_id}, filter="", summary=None, owner=None)
        remains.note(connection)
