"""The training side and the held-out side of a set of tasks."""

from typing import NamedTuple

from rollbook.backend.holdout import gists
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError

ABOUT_A_SIDE = {"train": "tasks to train on", "held-out": "held-out tasks"}


class Sides(NamedTuple):
    """The ids of a set's tasks."""

    name: str
    train: list[str]
    held_out: list[str]
    near_copies: list[str]
    """These are on neither side."""

    def of(self, split: str) -> list[str]:
        """Refuses a side that has no task."""
        if split == "train" and not self.train:
            raise RollbookError(f"Every task of {self.name} is held out, so none is left to train on.")
        if split != "train" and not self.held_out:
            raise RollbookError(
                f"No task of {self.name} is held out. Hold some out first, on the Run page or with `rollbook holdout`."
            )
        return self.train if split == "train" else self.held_out

    def describe(self) -> str:
        said = f"Tasks to train on: {len(self.train):,}. Held out: {len(self.held_out):,}."
        if self.near_copies:
            said += f" Near-copies of held-out tasks, which are on neither side: {len(self.near_copies):,}."
        return said


def sides_of(db: Database, source: TaskSource) -> Sides:
    guard = Guard.of_held_out(db, lambda: map(gists.of_task, source))
    sides = Sides(source.task_set.name, [], [], [])
    for task in source:
        if not task.is_stated:
            raise RollbookError(
                f"The tasks of {sides.name} have no prompt, so only their server knows what they ask. "
                "Play the episodes of a side again instead, with a filter such as split:held-out."
            )
        if guard.has(task.task_key):
            sides.held_out.append(task.id)
        else:
            (sides.near_copies if guard.is_copy(task) else sides.train).append(task.id)
    return sides
