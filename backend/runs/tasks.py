"""Which task each start of a run plays."""

import math
import re
from collections.abc import Callable

from rollbook.backend.core.environment import Environment, closing_env
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.registry import ENVIRONMENTS, env_factory
from rollbook.backend.runs.plan import Plan, as_list
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.library.tasks import Task
from rollbook.db.records import EnvSpec, Json

EVERY_TASK = "/*"
ALL = "all"
"""Stands for each task that an environment lists, unless one of them has this id."""
TASKS_CHECKED = 20
_COMMA = re.compile(r"(?<!\\),")


def task_ids(asked: str | list[str] | None, is_known: Callable[[str], bool]) -> list[str]:
    """Returns the tasks that were asked for. Commas divide ids, but not a sentence or an id that is known whole."""
    found: list[str] = []
    for text in as_list(asked):
        parts = [part.strip() for part in _COMMA.split(text) if part.strip()]
        is_list = all(map(is_known, parts)) or all(len(part.split()) == 1 for part in parts)
        if not parts or not is_list or is_known(text):
            parts = [text]
        found += [part.replace("\\,", ",") for part in parts]
    return list(dict.fromkeys(filter(None, found)))


def chosen_tasks(asked: str | list[str] | None, spec: EnvSpec) -> list[str]:
    """Returns the ids of an environment's tasks that a run is to play."""
    ids = task_ids(asked, spec.tasks.__contains__)
    if ALL not in ids or ALL in spec.tasks:
        return ids
    if not spec.tasks:
        raise RollbookError(f"{spec.name} lists no tasks, so there is no '{ALL}'. Name each task instead.")
    return list(dict.fromkeys(task for each in ids for task in (spec.tasks if each == ALL else [each])))


def whole_rounds(plan: Plan) -> int:
    """Returns the least number of starts, from the plan's own up, with which `all` plays each task equally often."""
    if ALL not in task_ids(plan.task, lambda _: False):
        return plan.episodes
    with closing_env(env_factory(plan.env, plan.timeout, profile=plan.profile)()) as env:
        count = len(chosen_tasks(plan.task, env.spec))
    return math.ceil(plan.episodes / count) * count


def need_task(source: TaskSource, task_id: str) -> Task:
    task = source.find(task_id)
    if task is None:
        raise RollbookError(f"{source.task_set.name} has no task with the id '{task_id}'.")
    return task


class Tasks:
    """Several tasks are played in turn, each with the seeds that it would have had alone."""

    def __init__(self, plan: Plan, env: Environment, source: TaskSource | None = None) -> None:
        """Refuses a task that the environment is known not to have."""
        self.source, self._first_seed, self._starts = source, plan.seed, plan.episodes
        self._given = plan.starts
        listed = env.spec.tasks
        self.ids = as_list(plan.task) if source else chosen_tasks(plan.task, env.spec)
        if len(self.ids) > plan.episodes:
            raise RollbookError(
                f"{len(self.ids)} tasks need at least as many episodes. Ask for {len(self.ids)} or more."
            )
        unlisted = [] if source else [task for task in self.ids if task not in listed]
        # Another server's list of tasks may be incomplete.
        if listed and unlisted and env.spec.name in ENVIRONMENTS:
            raise RollbookError(
                f"{env.spec.name} has no task '{unlisted[0]}'. {suggest(unlisted[0], listed)}"
            )
        self._whole_splits: dict[str, int] = {}
        """The size of each SPLIT/* that was asked for."""
        if hasattr(env, "get_splits") and any("/" in task for task in unlisted):
            splits = env.get_splits()
            self._whole_splits = {
                task: _size_of(task, splits) for task in unlisted if task.endswith(EVERY_TASK)
            }

    @property
    def notice(self) -> str:
        for task, size in self._whole_splits.items():
            if size * len(self.ids) < self._starts:
                split = task.removesuffix(EVERY_TASK)
                return f"The split '{split}' has {plural(size, 'task')}, so some are played more than once."
        return ""

    def arguments(self, start: int) -> Json:
        """Returns a reset's arguments. A stored task's seed is its number, so it is the same start in every run."""
        if self._given:
            return self._given[start]
        if stored := self.stored_task(start):
            return {"seed": stored.number, "task_id": stored.id}
        if not self.ids:
            return {"seed": self._first_seed + start}
        turn, place = divmod(start, len(self.ids))
        seed, task = self._first_seed + turn, self.ids[place]
        # The seed chooses within a whole split, so that two runs with the same seeds play the same tasks.
        if task in self._whole_splits:
            task = f"{task.removesuffix(EVERY_TASK)}/{seed % self._whole_splits[task]}"
        return {"seed": seed, "task_id": task}

    def stored_task(self, start: int) -> Task | None:
        if self.source is None:
            return None
        if self.ids:
            return need_task(self.source, self.ids[start % len(self.ids)])
        return self.source.at(start)

    def starts_to_check(self) -> range:
        """Returns the starts to try before any is played, so that no money is spent on a run that must stop."""
        is_needed = self.source is None and len(self.ids) > 1 and not self._whole_splits
        return range(min(len(self.ids), TASKS_CHECKED) if is_needed else 0)


def _size_of(task: str, splits: dict[str, int]) -> int:
    split = task.removesuffix(EVERY_TASK)
    if not splits.get(split):
        filled = [name for name, size in splits.items() if size]
        known = suggest(split, filled) if splits else "It has no splits."
        raise RollbookError(f"The server has no tasks in a split '{split}'. {known}")
    return splits[split]
