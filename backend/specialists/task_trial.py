"""The tasks of a specialist's task file that are a fair trial of a new prompt."""

import random
from collections.abc import Iterable

from rollbook.backend.holdout import gists
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.tasks.sources import StoredTasks
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.library import specialists
from rollbook.db.library.held_out import Mark
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode

LEAST_TASKS = 5
SHOWN = "shown"
"""In a trial's evidence: the keys of the tasks that its proposer read."""


def fresh_tasks(
    db: Database, specialist: str, task_set: str, shown: list[Episode], count: int, chance: random.Random
) -> list[Task]:
    """Draws up to `count` tasks that no proposer of this specialist has read, and that are not held out.

    A prompt that is chosen on a task has learnt from it, so a held-out task would be no test afterwards.
    """
    source = StoredTasks(db, task_set)
    earlier = {
        key for version in specialists.versions(db, specialist) for key in version.evidence.get(SHOWN, [])
    }
    read = [Mark(episode.task_key, "", gists.of_episode(episode)._asdict()) for episode in shown]
    read += [Mark(key, "", None) for key in earlier.difference(episode.task_key for episode in shown)]

    def others() -> Iterable[gists.Gist]:
        return map(gists.of_task, source)

    guards = [Guard(db, read, others), Guard.of_held_out(db, others)]
    played = {episode.task for episode in shown}
    numbers = list(range(source.task_set.size))
    chance.shuffle(numbers)
    found: dict[object, Task] = {}
    for task in map(source.at, numbers):
        # A task with no prompt has no key until its server has stated it.
        is_known = any(guard.has(task.task_key) or guard.is_copy(task) for guard in guards)
        if not (is_known if task.is_stated else task.id in played):
            found.setdefault(task.task_key if task.is_stated else task.id, task)
        if len(found) == count:
            break
    if len(found) < LEAST_TASKS:
        raise RollbookError(
            f"{source.task_set.name} has only {len(found)} tasks that are not held out and that no proposer "
            f"reads, and a trial needs {LEAST_TASKS}. Let it play a larger file"
        )
    return list(found.values())
