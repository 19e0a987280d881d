"""Writes a frozen dataset in another format, from the conversations that it has kept."""

from collections.abc import Iterator
from itertools import islice

from rollbook.backend.analysis.takeovers import is_takeover
from rollbook.backend.exporting.default_format import BY_TURN, WHOLE, writer_named
from rollbook.backend.exporting.selection import SAMPLED, Selection
from rollbook.backend.exporting.views import needs_masks
from rollbook.backend.formats.base import SkipEpisode
from rollbook.backend.formats.options import AUTO, ExportOptions
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.datasets import conversations
from rollbook.db.errors import RollbookError
from rollbook.db.records import Episode, Json
from rollbook.db.records.identity import draw_of

_ALREADY_APPLIED = (
    *("steps", "mask", "per_instance", "top", "balance", "dedupe_near", "exclude", "unlike"),
    *("include_held_out", "ragen"),
)
"""The options that chose the kept episodes or made their marks, and those that must be asked for anew."""


class Rewriting(Selection):
    """Its episodes stay in their splits, with the masks and labels that they were frozen with."""

    is_frozen = True

    def __init__(self, db: Database, dataset: datasets.Dataset, changes: Json) -> None:
        """`changes` has the format, and any other option that is to differ from the dataset's recipe."""
        if not conversations.are_kept(db, dataset):
            raise RollbookError(
                f"The dataset {dataset.title} is from an earlier release, which kept only its files. "
                f"Export its episodes instead, with the filter dataset:{dataset.title}."
            )
        if writer_named(changes["format"]).paired:
            raise RollbookError(
                f"Pairs are made when episodes are exported. Export those of dataset:{dataset.title} in that format."
            )
        self._dataset, self._split = dataset, "train"
        self._is_bad_example = False
        recipe = datasets.summary(db, dataset)["recipe"]
        options = {name: value for name, value in recipe.items() if name not in _ALREADY_APPLIED} | changes
        if options["format"] == AUTO:
            episodes = (kept.episode for kept in conversations.read(db, dataset))
            has_masks = any(
                needs_masks(each.messages) or (is_takeover(each) and each.fork_step) for each in episodes
            )
            options["format"] = BY_TURN if has_masks else WHOLE
        super().__init__(db, ExportOptions.model_validate(options | {"where": f"dataset:{dataset.title}"}))

    def _episodes(self, best_first: bool) -> Iterator[Episode]:
        for kept in conversations.read(self._db, self._dataset):
            # Each episode's rows are made before the next is read.
            self._split, self._is_bad_example = kept.split, kept.is_bad_example
            yield kept.episode

    def _some_episodes(self) -> Iterator[Episode]:
        return (kept.episode for kept in islice(conversations.read(self._db, self._dataset), SAMPLED))

    def _need_usable(self, episode: Episode) -> None:
        super()._need_usable(episode)
        if self._is_bad_example and not (self.writer.learns_from_bad or self.writer.lossless):
            raise SkipEpisode("the dataset has it as a bad example, which this format would teach")

    def _split_of(self, task_key: str) -> tuple[str, float]:
        return self._split, draw_of(task_key)
