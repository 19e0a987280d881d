"""Which task each start of a run plays."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol, runtime_checkable

from rollbook.backend.core.environment import EnvError, Environment
from rollbook.backend.core.prompts import shows_task
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.play.bookkeeping import unplayed
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.runs import seeds
from rollbook.backend.runs.plan import Plan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.errors import ProfileError, RollbookError, suggest
from rollbook.db.library.tasks import Task
from rollbook.db.records import Episode, Json

EVERY_TASK = "/*"


@runtime_checkable
class HasSplits(Protocol):
    def get_splits(self) -> dict[str, int]: ...


class Tasks:
    def __init__(self, plan: Plan, env: Environment, source: TaskSource | None = None) -> None:
        """Refuses a task that the environment is known not to have."""
        self.source, self._first_seed = source, plan.seed
        self._task, spec = plan.task or "", env.spec
        self._unlisted = bool(self._task and spec.tasks) and self._task not in spec.tasks
        # Another server's list of tasks may be incomplete.
        if self._unlisted and spec.name in ENVIRONMENTS:
            raise RollbookError(f"{spec.name} has no task '{self._task}'. {suggest(self._task, spec.tasks)}")
        self._split, self._split_size, self._starts = "", 0, plan.episodes
        if "/" in self._task and self._task not in spec.tasks and isinstance(env, HasSplits):
            self._find_split(env.get_splits())

    def _find_split(self, splits: dict[str, int]) -> None:
        split = self._task.rpartition("/")[0]
        self._unlisted = self._unlisted and split not in splits
        if self._task.endswith(EVERY_TASK):
            if not splits.get(split):
                known = (
                    suggest(split, [name for name, size in splits.items() if size])
                    if splits
                    else "It has no splits."
                )
                raise RollbookError(f"The server has no tasks in a split '{split}'. {known}")
            self._split, self._split_size = split, splits[split]

    @property
    def notice(self) -> str:
        if not 0 < self._split_size < self._starts:
            return ""
        return f"The split '{self._split}' has {plural(self._split_size, 'task')}, so some are played more than once."

    def arguments(self, start: int) -> Json:
        """For a reset. A stored task has its number as its seed, so that it is the same start in every run."""
        if task := self.stored_task(start):
            return {"seed": task.number, "task_id": task.id}
        seed = self._first_seed + start
        # The seed chooses within a whole split, so that two runs with the same seeds play the same tasks.
        if self._split:
            return {"seed": seed, "task_id": f"{self._split}/{seed % self._split_size}"}
        return {"seed": seed, "task_id": self._task} if self._task else {"seed": seed}

    def stored_task(self, start: int) -> Task | None:
        if self.source is None:
            return None
        if not self._task:
            return self.source.at(start)
        if (task := self.source.find(self._task)) is None:
            raise RollbookError(f"{self.source.task_set.name} has no task with the id '{self._task}'.")
        return task

    def need_taken(self, env: Environment, episodes: Sequence[Episode]) -> None:
        """A server drops an argument that it does not know in silence, and plays its default task."""
        spec = episodes[0].env_spec
        if not self._unlisted or (spec.profile and shows_task(spec.profile, self._task)):
            return
        without_task = [unplayed(episode) for episode in episodes]
        for episode in without_task:
            episode.reset = {name: value for name, value in episode.reset.items() if name != "task_id"}
        with suppress(EnvError, ProfileError):
            if seeds.opening(Rollout(env, episodes)) == seeds.opening(Rollout(env, without_task)):
                raise RollbookError(
                    f"The server does not list the task '{self._task}', and starts the same game without it. "
                    f"{suggest(self._task, spec.tasks)}"
                )
