"""A person in the agent's seat, at a task of a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rollbook.backend.core.environment import Environment
from rollbook.backend.play.bookkeeping import new_episode
from rollbook.backend.play.dashboard_tools import KeptTools
from rollbook.backend.play.live_game import LiveGame, person, playable_spec
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.system.urls import without_query
from rollbook.backend.tasks.environment import TaskEnvFactory
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import StoredTasks, TaskSource
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest
from rollbook.db.library import plans, tasks
from rollbook.db.records import Json, Judgement
from rollbook.db.records.profile import Profile


@dataclass(frozen=True)
class HandTasks:
    """Tasks that are ready to be played by hand. Nothing of them is stored before a person's first move."""

    plan: TaskPlan
    source: TaskSource
    tools: KeptTools
    reset: Json = field(default_factory=dict)
    profile: Profile | None = None

    @property
    def stored_plan(self) -> Json:
        return self.plan.model_dump() | {"tools": without_query(self.plan.tools)}

    @property
    def key(self) -> str:
        return digest([self.stored_plan, self.reset, self.profile and self.profile.model_dump()], size=16)

    def open(self) -> Environment:
        return self.tools.serve(lambda: TaskEnvFactory(self.plan, self.source, profile=self.profile))()

    def new_game(self, db: Database, env: Environment, task_id: str, reviewer: str = "") -> LiveGame:
        """It starts as a run's attempt at that task does, so that the two can be compared and paired."""
        task = self.source.find(task_id)
        if task is None:
            raise RollbookError(f"{self.plan.name} has no task with the id '{task_id[:80]}'.")
        reset = {"seed": task.number, "task_id": task.id, **self.reset}
        episode = new_episode(playable_spec(env.spec, self.profile), person(reviewer), reset)
        episode.meta[plans.TASK_PLAN] = self.key
        rollout = Rollout(env, [episode])
        rollout.reset()
        game = _TaskGame(db, rollout, self)
        game.await_turn()
        return game

    def store(self, db: Database) -> None:
        plans.store(db, self.key, self.stored_plan)
        # Stored tasks that have gone with their run meanwhile cannot be written again.
        if not isinstance(self.source, StoredTasks):
            tasks.store(db, self.source.task_set, self.source)


class _TaskGame(LiveGame):
    def __init__(self, db: Database, rollout: Rollout, hand_tasks: HandTasks) -> None:
        super().__init__(db, rollout)
        self._hand_tasks, self._has_stored_tasks = hand_tasks, False

    def _store(self, said: Sequence[Judgement] = ()) -> None:
        super()._store(said)
        if not self._has_stored_tasks:
            self._hand_tasks.store(self.db)
            self._has_stored_tasks = True
