"""A Gymnasium environment in which a router hands each task to a specialist."""

import re
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rollbook.backend.core.environment import close_env
from rollbook.backend.core.template import Template
from rollbook.backend.envs.registry import env_factory
from rollbook.backend.play.bookkeeping import new_episode
from rollbook.backend.play.rollout import play_episode
from rollbook.backend.policies.specialist import SpecialistPolicy, connect
from rollbook.backend.specialists.memory import SpecialistMemory
from rollbook.backend.specialists.registry import SpecialistRegistry
from rollbook.backend.system.extras import require
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require("gymnasium", "gym")

WORD_FEATURES = 128
Features = NDArray[np.float32]


class SpecialistTeamEnv(gymnasium.Env[Features, np.int64]):
    """An episode is one choice. The chosen specialist then really plays the task, and its return is the reward.

    The observation is the task's name, one-hot, followed by the hashed words of its text.
    """

    def __init__(
        self,
        registry: SpecialistRegistry,
        env: str = "code-review",
        *,
        specialists: Sequence[str] | None = None,
        config: Json | None = None,
        failure_reward: float = 0.0,
    ) -> None:
        self.registry, self.config = registry, config or {}
        self.specialist_memory = SpecialistMemory(registry)
        self.specialists = list(specialists or registry.names())
        if not self.specialists:
            raise RollbookError("The team has no specialists. Add some with registry.add(name, prompt).")
        self._model, self._env = connect(registry._model), env_factory(env)()
        self._failure_reward = failure_reward
        self._reset: Json = {}
        tasks = len(self._env.spec.tasks)
        self.action_space = gymnasium.spaces.Discrete(len(self.specialists))
        self.observation_space = gymnasium.spaces.Box(0, 1, (tasks + WORD_FEATURES,), np.float32)

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Features, Json]:
        super().reset(seed=seed)
        tasks = self._env.spec.tasks
        self._features = np.zeros(len(tasks) + WORD_FEATURES, np.float32)
        self._reset = {"seed": int(self.np_random.integers(2**30))}
        if tasks:
            place = int(self.np_random.integers(len(tasks)))
            self._reset["task_id"], self._features[place] = tasks[place], 1
        text = Template(self._env.spec).observation_text(self._env.reset(**self._reset).observation)
        for word in re.findall(r"[^\W\d]+", text):
            self._features[len(tasks) + zlib.crc32(word.encode()) % WORD_FEATURES] = 1
        return self._features.copy(), {"task": self._reset.get("task_id"), "text": text}

    def step(self, action: np.int64) -> tuple[Features, float, bool, bool, Json]:
        specialist = self.registry.get(self.specialists[int(action)])
        policy = SpecialistPolicy(specialist, self._model)
        episode = new_episode(self._env.spec, policy.spec, self._reset)
        [episode_id] = add_episodes(self.registry._db, [play_episode(self._env, policy, episode)])
        reward = self._failure_reward if episode.error else episode.total_reward or 0.0
        info = {"specialist": specialist.name, "episode_id": episode_id, "error": episode.error}
        return self._features.copy(), reward, True, False, info

    def close(self) -> None:
        close_env(self._env)
