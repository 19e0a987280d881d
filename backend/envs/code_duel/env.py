"""The `code-duel` environment."""

import random
from typing import Any

from rollbook.backend.core.environment import Refused, StepResult, refuse_options
from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_duel.catalogue import PROBLEMS
from rollbook.backend.envs.code_duel.duel import Duel
from rollbook.backend.envs.code_duel.problem import DIFFICULTIES
from rollbook.backend.envs.code_duel.spec import SPEC, read_action
from rollbook.db.errors import suggest
from rollbook.db.records import Json


class CodeDuel:
    spec = SPEC

    def __init__(self) -> None:
        self._duel: Duel | None = None

    def reset(
        self, seed: int | None = None, task_id: str | None = None, difficulty: int = 1, **options: Any
    ) -> StepResult[Json]:
        refuse_options("code-duel", options)
        if type(difficulty) is not int or difficulty not in DIFFICULTIES:
            raise Refused(f"code-duel's difficulty must be 1, 2 or 3, not {difficulty!r}.")
        if seed is None:
            seed = random.getrandbits(48)
        self._duel = duel = Duel(_choose_task(task_id, seed), difficulty, seed)
        return StepResult(duel.observe(), instance=duel.instance, family=duel.task)

    def step(self, action: Json) -> StepResult[Json]:
        duel = self._duel
        if duel is None or duel.ending is not None:
            raise Refused("No duel is in play. Reset first.")
        mover = duel.seat
        code, tests = read_action(mover, action)
        if mover == "setter":
            duel.set(code, tests)
        else:
            duel.solve(code)
        seen = duel.observe()
        if "winner" not in seen:
            return StepResult(seen, 0.0)
        return StepResult(seen, seen["rewards"][mover], done=True, success=seen["winner"] == mover)


def _choose_task(wanted: str | None, seed: int) -> str:
    tasks = [task for task in PROBLEMS if wanted in (None, task, task.partition("/")[0])]
    if not tasks:
        raise Refused(f"code-duel has no task '{wanted}'. {suggest(str(wanted), SPEC.tasks)}")
    return Chance(f"task#{seed}").pick(tasks)
