"""The conversations that a dataset keeps beside its files, so that it can be written in another format."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.jsontext import decode_own, encode
from rollbook.db.records import Episode

FILE = f"{datasets.KEPT}conversations"


class Kept(NamedTuple):
    episode: Episode
    """As it was redacted, and with a mark on each step that was masked."""
    split: str
    is_bad_example: bool
    """Whether its rows showed what not to do."""

    def line(self) -> bytes:
        episode = self.episode
        return encode([episode, episode.task_key, episode.root, self.split, self.is_bad_example]) + b"\n"


def are_kept(db: Database, dataset: datasets.Dataset) -> bool:
    """Earlier releases kept none."""
    return db.row("SELECT 1 FROM dataset_piece WHERE dataset = ? AND file = ?", dataset.id, FILE) is not None


def read(db: Database, dataset: datasets.Dataset) -> Iterator[Kept]:
    """Yields them in the order in which they were frozen. A piece holds only whole lines."""
    for piece in datasets.pieces(db, dataset, FILE):
        for line in io.BytesIO(piece):
            fields, task_key, root, split, is_bad_example = decode_own(line)
            episode = Episode.model_validate(fields | {"task_key": task_key, "root": root})
            yield Kept(episode, split, is_bad_example)
