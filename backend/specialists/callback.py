"""Improves the specialists' prompts while Stable-Baselines3 trains their router."""

import warnings
from typing import TYPE_CHECKING, Any

from rollbook.backend.specialists.finetuner import SpecialistFinetuner
from rollbook.backend.specialists.trial import Trial
from rollbook.backend.system.extras import require
from rollbook.db.errors import RollbookError, describe

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback
else:
    BaseCallback = require("stable_baselines3.common.callbacks", "sb3").BaseCallback

_ARGUMENTS = {"min_entries_to_improve": "min_entries", "improve_avg_reward_threshold": "improve_threshold"}
_ARGUMENTS |= {name: name for name in ("model", "base_url", "api_key_env", "timeout", "tasks", "max_calls")}


class SpecialistImprovementCallback(BaseCallback):
    """The environment, under any wrappers, has `registry`, `specialist_memory` and perhaps `config`."""

    def __init__(
        self, improve_every_n_episodes: int = 100, verbose: int = 0, *, trial: Trial | None = None
    ) -> None:
        super().__init__(verbose)
        if improve_every_n_episodes < 1:
            raise RollbookError("improve_every_n_episodes must be at least 1.")
        self.improve_every_n_episodes = improve_every_n_episodes
        self._trial, self._episodes = trial, 0

    def _on_step(self) -> bool:
        ended = self._episodes + int(sum(self.locals["dones"]))
        due, self._episodes = divmod(ended, self.improve_every_n_episodes)
        if due:
            self._carefully(self._improve)
            self._carefully(self._save)
        return True

    def _on_training_end(self) -> None:
        self._carefully(self._save)

    def _improve(self) -> None:
        configs = self._each("config") if self.training_env.has_attr("config") else [None]
        given = (configs[0] or {}).get("specialist_improvement") or {}
        arguments = {name: given[key] for key, name in _ARGUMENTS.items() if key in given}
        # Sub-environments that share a database share its prompts, so one pass serves them all.
        teams = {
            r._db.path: (r, m)
            for r, m in zip(self._each("registry"), self._each("specialist_memory"), strict=True)
        }
        for registry, memory in teams.values():
            finetuner = SpecialistFinetuner(**arguments, trial=self._trial)
            improved = finetuner.improve_all(registry, memory)
            if self.verbose and improved:
                print(f"Improved {improved} specialist prompt(s) at step {self.num_timesteps:,}.")
            if self.verbose > 1:
                print(*finetuner.outcomes, sep="\n")

    def _save(self) -> None:
        for memory in self._each("specialist_memory"):
            memory.save()

    def _each(self, name: str) -> list[Any]:
        # Asking a subprocess for an attribute that it lacks would kill it.
        if not self.training_env.has_attr(name):
            raise RollbookError(f"the environment has no `{name}`")
        return self.training_env.get_attr(name)

    def _carefully(self, work: Any) -> None:
        try:
            work()
        except Exception as error:
            warnings.warn(
                f"Specialists were not improved or saved, and training goes on: {describe(error)}",
                stacklevel=2,
            )
