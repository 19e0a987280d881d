"""Frozen datasets: finished files kept in the database, so that nothing done later changes a byte."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from rollbook.backend.core.options import worded
from rollbook.backend.core.wording import plural
from rollbook.backend.exporting.attachments import with_stored_files
from rollbook.backend.exporting.card import published_options
from rollbook.backend.exporting.dataset_files import DatasetFiles
from rollbook.backend.exporting.default_format import writer_named
from rollbook.backend.exporting.recipes import chosen_options
from rollbook.backend.exporting.report import Report
from rollbook.backend.exporting.rewriting import Rewriting
from rollbook.backend.exporting.selection import Selection
from rollbook.backend.exporting.unsearched import unasked_credential
from rollbook.backend.formats.base import Chat
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.holdout.marking import note_copies
from rollbook.backend.play.origins import plan_of
from rollbook.backend.system.files import replacing, zipped
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.datasets import Dataset, conversations
from rollbook.db.datasets.contents import count_changes
from rollbook.db.datasets.conversations import Kept
from rollbook.db.datasets.draft import Draft, HeldTask
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode
from rollbook.db.library import held_out
from rollbook.db.library.tasks import task_of
from rollbook.db.records import Json
from rollbook.db.space import temporary_file

Files = dict[str, Iterator[bytes]]


def freeze(
    db: Database,
    name: str,
    options: ExportOptions,
    validation: float = 0,
    on_progress: Callable[[int], object] | None = None,
) -> Report:
    """Stores an export as the next version of a name. `validation` is the share of questions for a validation file."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", name):
        raise RollbookError(
            "A dataset's name has up to 80 letters, digits, dots and dashes, as in best-sums. "
            "Its version is added by itself."
        )
    if not 0 <= validation < 1:
        raise RollbookError("The validation share is from 0 to below 1, as in 0.1.")
    selection = Selection(db, with_stored_files(db, options), validation=validation, on_progress=on_progress)
    splits = ("train", "validation") if validation else ("train",)
    with (
        Draft(db, name) as draft,
        DatasetFiles(draft.title, selection, splits) as files,
        temporary_file() as kept,
    ):
        contents = _Contents(db, draft, selection, kept)
        selection.keep_takeover = lambda chat, split, draw: contents.add([chat], split, draw)
        for unit in selection.units():
            files.add(unit)
            contents.add(unit.sources, unit.split, unit.draw)
        for file, chunks in files.finished().items():
            draft.add_file(file, chunks)
        kept.seek(0)
        draft.add_file(conversations.FILE, kept)
        facts: Json = {"recipe": chosen_options(published_options(selection)), "validation": validation}
        if selection.report.needing_masks:
            facts["takeovers"] = selection.report.needing_masks
        draft.publish(selection.options.format, selection.where, files.rows, facts | {"plan": contents.plan})
    dataset = datasets.find(db, draft.title)
    if options.include_held_out:
        note_copies(db, dataset, held_out.marks(db))
    if earlier := datasets.version_before(db, dataset):
        count_changes(db, dataset.id, earlier.id)  # Now, so that no page has to wait for it.
    selection.report.dataset = draft.title
    return selection.report


class _Contents:
    """Notes the tasks, the episodes and the conversations behind a draft's rows."""

    def __init__(self, db: Database, draft: Draft, selection: Selection, kept: BinaryIO) -> None:
        self._db, self._draft, self._selection, self._kept = db, draft, selection, kept
        self._last_key = ""
        self._noted: set[int | None] = set()
        self.plan: Json = {}
        """The tools, user and graders of the first validation task, which outlive its run here."""

    def add(self, sources: Sequence[Chat], split: str, draw: float) -> None:
        selection, first = self._selection, sources[0].episode
        if first.task_key != self._last_key:
            self._last_key = first.task_key
            # A validation row holds a model's answer, but neither its task's reference nor its columns.
            task = task_of(self._db, first) if split == "validation" else None
            body = encode(selection.redaction.of(task)).decode() if task else None
            self._draft.add_task(HeldTask(first.task_key, split, draw, body))
            if task and first.env_spec.task_set and not self.plan:
                planned = plan_of(self._db, first)
                self.plan = {name: planned[name] for name in ("tasks", "reset", "profile") if name in planned}
        for place, chat in enumerate(sources):
            episode = chat.episode
            if episode.id in self._noted:
                continue
            self._noted.add(episode.id)
            self._draft.add_episode(episode.id or 0, split)
            masks = dict.fromkeys(chat.skipped_steps, "skip")
            redacted = selection.redaction.episode_of(chat).model_copy(
                update={"marks": episode.marks | masks}
            )
            self._kept.write(Kept(redacted, split, self._is_bad_example(sources, place)).line())

    def _is_bad_example(self, sources: Sequence[Chat], place: int) -> bool:
        writer = self._selection.writer
        if writer.paired:
            return place == len(sources) - 1  # A pair that is made of a mistake has only that side.
        return sources[place].episode.label == "bad" and (writer.learns_from_bad or writer.lossless)


def delete(db: Database, title: str) -> None:
    """Removes one version of a dataset for good. Its episodes stay."""
    datasets.delete(db, one_version(db, title))


def one_version(db: Database, title: str) -> Dataset:
    """Refuses a name that has several, where guessing would do harm."""
    latest, *earlier = datasets.versions(db, title)
    if earlier:
        raise RollbookError(f"{title} has {len(earlier) + 1} versions. Name one, as in {latest.title}.")
    return latest


def download(db: Database, title: str, **options: object) -> Iterator[bytes]:
    """Takes the options of `opened`."""
    with opened(db, title, options) as (files, _):
        yield from zipped(files)


def save(db: Database, title: str, path: Path, **options: object) -> Report | None:
    """Writes one zip if the path ends in .zip, and else into that folder. Takes the options of `opened`."""
    with opened(db, title, options) as (files, report):
        outputs = {path: zipped(files)} if path.suffix == ".zip" else {path / f: c for f, c in files.items()}
        if path.suffix != ".zip" and (taken := [out.name for out in outputs if out.exists()]):
            raise RollbookError(
                f"{path} already holds {', '.join(taken)}. Name an empty folder, or a .zip file."
            )
        # Images are named by their content and may be thousands, so each is finished at once.
        for output in [output for output in outputs if output.parent.parent == path]:
            with replacing(output) as file:
                file.writelines(outputs.pop(output))
        with ExitStack() as all_at_the_end:
            for output, chunks in outputs.items():
                all_at_the_end.enter_context(replacing(output)).writelines(chunks)
    return report


@contextmanager
def opened(db: Database, title: str, options: Json) -> Iterator[tuple[Files, Report | None]]:
    """Gives a dataset's files as they were frozen, or with a `format` or a `tokenizer` written anew, with a report.

    The other options are `keep_secrets` and `include_held_out`.
    """
    dataset, given = datasets.find(db, title), {name: value for name, value in options.items() if value}
    is_as_frozen = writer_named(dataset.format).paired and given.get("format") == dataset.format
    if is_as_frozen or not given.keys() & {"format", "tokenizer"}:
        _need_safe(db, dataset, given)
        yield datasets.files(db, dataset.title), None
        return
    selection = Rewriting(db, dataset, {"format": dataset.format} | given)
    with DatasetFiles(dataset.title, selection, datasets.summary(db, dataset)["splits"]) as files:
        for unit in selection.units():
            files.add(unit)
        yield files.finished(), selection.report
    if written := files.hashes.get(f"validation{selection.writer.suffix}"):
        datasets.note_validation_file(db, dataset, written)


def newly_held_out(db: Database, dataset: Dataset) -> int:
    """Counts the held-out tasks that a dataset trains on, unless it was asked to or is no training file."""
    count = held_out.trained_on(db).get(dataset.title, 0)
    if (
        not count
        or dataset.format == "rollbook"
        or datasets.summary(db, dataset)["recipe"].get("include_held_out")
    ):
        return 0
    return count


def _need_safe(db: Database, dataset: Dataset, given: Json) -> None:
    if not given.get("include_held_out") and (count := newly_held_out(db, dataset)):
        raise RollbookError(
            f"The dataset {dataset.title} trains on {plural(count, 'task')} that you have held out since. "
            f"Freeze it again, which leaves them out, or take it as it is {_with('--include-held-out')}."
        )
    if not given.get("keep_secrets") and (place := unasked_credential(db, dataset.title)):
        raise RollbookError(
            f"The dataset {dataset.title} holds a credential, in {place}. Freeze its episodes again, "
            f"which replaces it, or take it as it is {_with('--keep-secrets')}."
        )


def _with(flag: str) -> str:
    return worded(f"with {flag}", "by the button Zip on the Datasets page")
