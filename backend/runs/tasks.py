"""Which task each start of a run plays."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from rollbook.backend.core.environment import EnvError, Environment
from rollbook.backend.core.prompts import shows_task
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.play.bookkeeping import unplayed
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.runs import seeds
from rollbook.backend.runs.plan import Plan, as_list
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.errors import ProfileError, RollbookError, suggest
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode, Json

EVERY_TASK = "/*"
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
        self._listed = listed = env.spec.tasks
        self.ids = as_list(plan.task) if source else task_ids(plan.task, listed.__contains__)
        if len(self.ids) > plan.episodes:
            raise RollbookError(
                f"{len(self.ids)} tasks need at least as many episodes. Ask for {len(self.ids)} or more."
            )
        unlisted = [task for task in self.ids if task not in listed]
        # Another server's list of tasks may be incomplete.
        if listed and unlisted and env.spec.name in ENVIRONMENTS:
            raise RollbookError(
                f"{env.spec.name} has no task '{unlisted[0]}'. {suggest(unlisted[0], listed)}"
            )
        splits: dict[str, int] = {}
        self._whole_splits: dict[str, int] = {}
        """The size of each SPLIT/* that was asked for."""
        if hasattr(env, "get_splits") and any("/" in task for task in unlisted):
            splits = env.get_splits()
            self._whole_splits = {
                task: _size_of(task, splits) for task in unlisted if task.endswith(EVERY_TASK)
            }
        self._doubted = [task for task in unlisted if task.rpartition("/")[0] not in splits]

    @property
    def notice(self) -> str:
        for task, size in self._whole_splits.items():
            if size * len(self.ids) < self._starts:
                split = task.removesuffix(EVERY_TASK)
                return f"The split '{split}' has {plural(size, 'task')}, so some are played more than once."
        return ""

    def arguments(self, start: int) -> Json:
        """Returns a reset's arguments. A stored task's seed is its number, so it is the same start in every run."""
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

    def need_taken(self, env: Environment, episodes: Sequence[Episode]) -> None:
        """Refuses a task that changes nothing. A server drops an unknown argument in silence, and plays its default."""

        def opening(task: str | None) -> seeds.Trace:
            copies = [unplayed(episode) for episode in episodes]
            for copy in copies:
                others = {name: value for name, value in copy.reset.items() if name != "task_id"}
                copy.task, copy.reset = task, (others | {"task_id": task}) if task else others
            return seeds.opening(Rollout(env, copies))

        # Where no task is listed, one of them may be the default.
        if not self._doubted or not (self._listed or len(self._doubted) > 1):
            return
        profile = episodes[0].env_spec.profile
        unshown = [task for task in self._doubted if not (profile and shows_task(profile, task))]
        with suppress(EnvError, ProfileError):
            default = opening(None) if unshown else []
            ignored = [task for task in unshown if opening(task) == default]
            if ignored and self._listed:
                raise RollbookError(
                    f"The server does not list the task '{ignored[0]}', and starts the same game without it. "
                    f"{suggest(ignored[0], self._listed)}"
                )
            if len(ignored) > 1:
                raise RollbookError(
                    f"The server starts the same game for the tasks '{ignored[0]}' and '{ignored[1]}' as with no task, "
                    "so it does not seem to know them. Check their names, or leave the task out."
                )


def _size_of(task: str, splits: dict[str, int]) -> int:
    split = task.removesuffix(EVERY_TASK)
    if not splits.get(split):
        filled = [name for name, size in splits.items() if size]
        known = suggest(split, filled) if splits else "It has no splits."
        raise RollbookError(f"The server has no tasks in a split '{split}'. {known}")
    return splits[split]
