"""Rollbook names every task by text. A server may know it by a number, or by its place in a split."""

import re
from functools import cached_property

from rollbook.backend.core.environment import Refused
from rollbook.backend.core.goals import TASK_KEYS
from rollbook.backend.openenv import task_lists
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect

# Only what a number prints as, so "007" and "+3" are text.
_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_PLACE = re.compile(r"(.+)/([0-9]{1,18})")


class TaskIds:
    """One server's tasks. What it lists is fetched once, when a task first needs it."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect | None) -> None:
        self._endpoint, self._dialect = endpoint, dialect
        self._splits: tuple[str, list[str]] | None = None
        self._sizes: dict[str, int] = {}

    @cached_property
    def listed(self) -> dict[str | int, task_lists.Listed]:
        declared = self._dialect.reset.names if self._dialect else []
        keys = (self._dialect.task_key if self._dialect else "", *TASK_KEYS)
        key = next((key for key in keys if key in declared), "")
        return task_lists.fetch_tasks(self._endpoint, self._dialect, key)

    def splits(self) -> list[str]:
        self._splits = self._splits or task_lists.fetch_splits(self._endpoint)
        return self._splits[1]

    def split_size(self, split: str) -> int | None:
        """None unless the server has this split."""
        if split not in self._sizes and split in self.splits() and self._splits:
            self._sizes[split] = task_lists.count_tasks(self._endpoint, self._splits[0], split)
        return self._sizes.get(split)

    def forms(self, task: str | int) -> list[str | int]:
        """Returns the id as it is sent. There is a second form to try where the server's list does not say."""
        if not (isinstance(task, str) and _NUMBER.fullmatch(task)) or task in self.listed:
            return [task]
        # A list may be incomplete, and still show what kind of id the server has.
        kinds = set(map(type, self.listed))
        if int(task) in self.listed or kinds == {int}:
            return [int(task)]
        return [task] if kinds == {str} else [task, int(task)]

    def in_task_api(self, task: str | int) -> Json:
        """Returns the reset arguments of a task of the Task API, and nothing for any other."""
        if self._dialect:
            return {}
        if place := self._place(str(task)):
            return place
        name = self.forms(task)[0]
        place = self.listed[name].place if name in self.listed else {}
        return {"task_id": name} | place if place else {}

    def _place(self, task: str) -> Json | None:
        found = _PLACE.fullmatch(task)
        if not found or (size := self.split_size(found[1])) is None:
            return None
        if int(found[2]) >= size:
            raise Refused(
                f"The split '{found[1]}' has {size:,} tasks, counted from 0, so there is no {task}."
            )
        return {"split": found[1], "index": int(found[2])}
