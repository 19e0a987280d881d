"""Holds tasks out, and frees them again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rollbook.backend.core.wording import plural
from rollbook.backend.holdout import gists
from rollbook.backend.holdout.gists import Gist
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.tasks.built_in import BUILT_IN
from rollbook.backend.tasks.fields import ColumnError
from rollbook.backend.tasks.file import TaskFile
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.datasets import conversations
from rollbook.db.datasets.draft import COPY, HeldTask, add_tasks
from rollbook.db.episodes.queries import load_episodes, one_of_each_task
from rollbook.db.errors import RollbookError
from rollbook.db.library import held_out, lineage
from rollbook.db.library.held_out import Mark
from rollbook.db.library.tasks import task_of
from rollbook.db.records.identity import draw_of, held_out_draw_of, question_of


@dataclass
class Holdout:
    """What came of holding tasks out."""

    tasks: int
    """All that the file or the filter has."""
    held_out: int
    """Those of them that are held out now."""
    added: int
    trained_on: dict[str, int] = field(default_factory=dict)
    """For each stored dataset that trains on any of those, or on a near-copy: on how many."""

    def __str__(self) -> str:
        earlier = self.held_out - self.added
        already = f" {earlier:,} of them {'was' if earlier == 1 else 'were'} already." if earlier else ""
        return f"Held out {self.held_out:,} of {plural(self.tasks, 'task')}.{already}"

    @property
    def warnings(self) -> list[str]:
        return [describe_trained(title, count) for title, count in self.trained_on.items()]


def describe_trained(dataset: str, count: int) -> str:
    return (
        f"The dataset {dataset} already trains on {count:,} of the held-out tasks, so they are no fair test of a "
        "model that was trained on it. Freeze it again to leave them out."
    )


def tasks_in_file(
    db: Database | None,
    path: Path,
    fields: Mapping[str, str] | None = None,
    encoding: str | None = None,
    tell: Callable[[str], object] = lambda note: None,
) -> list[Mark]:
    """Reads a file or a built-in set as a run would, and tells which columns it took for what."""
    if str(path) in BUILT_IN:
        return tasks_in(BUILT_IN[str(path)]()[0])
    try:
        file = TaskFile(path, None, fields, encoding, db)
    except ColumnError as refusal:
        # A run with a simulated user reads a column of scenarios that no other may.
        try:
            file = TaskFile(path, None, fields, encoding, db, for_user=True)
        except ColumnError:
            raise refusal from None
    with file:
        if file.roles:
            tell(f"Columns: {', '.join(f'{role}={column}' for role, column in file.roles.items())}.")
        return tasks_in(file)


def tasks_in(source: TaskSource) -> list[Mark]:
    found = {}
    for task in source:
        gist = found[task.task_key] = gists.of_task(task)
        if not (gist.text or gist.images):
            raise RollbookError(
                f"The task '{task.id}' has no prompt, so only its server knows what it asks. "
                "Play it, and then hold it out by a filter."
            )
    return _marks(source.task_set.name, found)


def tasks_of(db: Database, where: str) -> list[Mark]:
    """Returns the tasks of the matching episodes."""
    games: list[Mark] = []
    by_source: dict[str, dict[str, Gist]] = defaultdict(dict)
    ids = one_of_each_task(db, where)
    with db.read() as connection:
        for episode in load_episodes(db, connection, ids):
            if task := task_of(db, episode):
                by_source[episode.env][episode.task_key] = gists.of_task(task)
            else:
                games.append(Mark(episode.task_key, episode.env, None))
    if not (games or by_source):
        raise RollbookError(f"No episode matches '{where}', so it names no task. Change the filter.")
    return [*games, *(mark for source, found in by_source.items() for mark in _marks(source, found))]


def _marks(source: str, found: dict[str, Gist]) -> list[Mark]:
    with_cores = gists.with_cores(list(found.values()))
    return [Mark(key, source, gist._asdict()) for key, gist in zip(found, with_cores, strict=True)]


def note_seen(db: Database, model: str, source: TaskSource) -> None:
    """Before a saved model plays these tasks: finds those that its datasets have in other words."""
    titles = lineage.datasets_of(db, model) if source.at(0).is_stated else []
    if not titles:
        return
    held = Guard.of_held_out(db)
    # Held-out tasks were searched for when they were held out.
    tasks = [task for task in tasks_in(source) if not held.has(task.task_key)]
    for title in titles:
        dataset = datasets.find(db, title)
        unknown = [
            task for task in tasks if not datasets.holds_question(db, dataset.id, question_of(task.task_key))
        ]
        if unknown:
            note_copies(db, dataset, unknown)


def hold_out(db: Database, tasks: Sequence[Mark], share: float | None = None) -> Holdout:
    """A share is drawn by what each task asks, so that it takes the same ones in any file and any order."""
    chosen = _drawn(tasks, share)
    earlier = Guard.of_held_out(db)
    new = [task for task in chosen if not earlier.has(task.task_key)]
    # Before the marks, so that a task is never held out while a dataset's copy of it is unknown.
    for dataset in datasets.all_datasets(db) if new else ():
        note_copies(db, dataset, new)
    held_out.add(db, chosen)
    questions = {question_of(task.task_key) for task in chosen}
    held = [task for task in tasks if earlier.has(task.task_key) or question_of(task.task_key) in questions]
    trained_on = held_out.trained_on(db, [question_of(task.task_key) for task in held])
    return Holdout(len(tasks), len(held), len(new), trained_on)


def free(db: Database, tasks: Sequence[Mark] | None, share: float | None = None) -> int:
    """Lets these tasks, or with None all, into training files again. Returns how many were held out."""
    questions = None if tasks is None else [question_of(task.task_key) for task in _drawn(tasks, share)]
    return held_out.remove(db, questions)


def note_copies(db: Database, dataset: datasets.Dataset, tasks: Iterable[Mark]) -> None:
    """Records each of these tasks that a dataset trains on under another key."""

    def trained() -> Iterable[conversations.Kept]:
        return (kept for kept in conversations.read(db, dataset) if kept.split == "train")

    guard = Guard(db, tasks, lambda: (gists.of_episode(kept.episode) for kept in trained()))
    copied = {guard.copied_in(kept.episode) for kept in trained() if not guard.has(kept.episode.task_key)}
    add_tasks(db, dataset.id, [HeldTask(key, COPY, draw_of(key)) for key in copied if key])


def _drawn(tasks: Sequence[Mark], share: float | None) -> Sequence[Mark]:
    if share is None:
        return tasks
    if not 0 < share <= 1:
        raise RollbookError("The share is more than 0 and at most 1, as in 0.2 for a fifth of the tasks.")
    chosen = [task for task in tasks if held_out_draw_of(task.task_key) < share]
    if chosen and (len(chosen) < len(tasks) or share == 1):
        return chosen
    questions = len({question_of(task.task_key) for task in tasks})
    alike = f", which ask {plural(questions, 'question')}" if questions < len(tasks) else ""
    how_many, change = ("all", "Lower") if chosen else ("none", "Raise")
    raise RollbookError(
        f"A share of {100 * share:g}% takes {how_many} of {plural(len(tasks), 'task')}{alike}, so nothing was changed. "
        f"{change} the share, or add tasks."
    )
