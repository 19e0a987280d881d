"""`collect_episode` and `write_jsonl`, for a training loop."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rollbook.backend.core.environment import StepResult, closing_env
from rollbook.backend.core.policy import Turn
from rollbook.backend.core.rewards import BAD_REWARD
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.registry import env_factory
from rollbook.backend.formats.trajectory import TrajectoryEpisode, as_trajectory
from rollbook.backend.play.bookkeeping import new_episode
from rollbook.backend.play.players import as_action
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.policies.function import as_policy, readable
from rollbook.backend.redaction.redactor import Redactor, holds_credentials
from rollbook.backend.system.files import replacing
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode_own, json_line
from rollbook.db.records import EnvSpec, Episode, Json


def collect_episode(
    env: Any, task_id: str | None, policy: Callable[[Any], Any], max_steps: int | None = None, **reset: Any
) -> TrajectoryEpisode:
    """Play one episode, until `done` or the step limit. Further keywords, such as `seed`, go to `reset`.

    `env` is a built-in environment's name, a URL, a local environment, one of our clients or the official
    sync client. `policy` reads an observation, by attribute or by key, and returns a dict or a Pydantic action.
    A reward that is no finite number gives a warning, and the episode is played on.
    """
    if isinstance(env, str):
        with closing_env(env_factory(env)()) as opened:
            return collect_episode(opened, task_id, policy, max_steps, **reset)
    env = _AnyEnv(env)
    if task_id is not None:
        reset["task_id"] = task_id
    player = as_policy(policy).spec
    episode = new_episode(env.spec, player, reset, policy_seed=None)
    # The caller's own faults are raised as they are, and nothing here has to fit into a database.
    rollout = Rollout(env, [episode], max_steps=max_steps, size_guard=False)
    rollout.reset()
    while not rollout.over:
        env.chosen = policy(env.seen)
        rollout.act(Turn(as_action(env.chosen)))
    rollout.finish()
    if episode.error:
        warnings.warn(f"{episode.error} The episode counts as an error once it is stored.", stacklevel=2)
    return as_trajectory(episode)


def write_jsonl(
    episodes: Iterable[TrajectoryEpisode | Episode],
    output_path: str | os.PathLike[str],
    *,
    keep_secrets: bool = False,
) -> Path:
    """Write one record a line, with stand-ins for credentials. The file is replaced whole or not at all."""
    redacted = 0
    with replacing(Path(output_path)) as file:
        for episode in episodes:
            trajectory = as_trajectory(episode) if isinstance(episode, Episode) else episode
            record, whole = asdict(trajectory), getattr(trajectory, "_whole", None)
            if whole is not None and BAD_REWARD in whole.meta:
                record[BAD_REWARD] = whole.meta[BAD_REWARD]
            line = json_line(record)
            # An observation may hold arrays and models, so it is searched as the file would hold it.
            written = None if keep_secrets else decode_own(line)
            if holds_credentials(written):
                line = json_line(Redactor(written).of(written))
                redacted += 1
            file.write(line)
    if redacted:
        warnings.warn(
            f"Credentials were replaced in {plural(redacted, 'episode')}. keep_secrets=True keeps them.",
            stacklevel=2,
        )
    return Path(output_path)


class _AnyEnv:
    """Gives anything with `reset` and `step` the shape of an `Environment`."""

    def __init__(self, env: Any) -> None:
        self._env = env
        spec = getattr(env, "spec", None)
        self.spec = spec if isinstance(spec, EnvSpec) else EnvSpec(name="openenv")
        self._ours = self.spec is spec
        self.seen: Any = None
        self.chosen: Any = None

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Json]:
        given = {name: value for name, value in (("seed", seed), ("task_id", task_id)) if value is not None}
        return self._read(self._env.reset(**given, **options))

    def step(self, action: Json) -> StepResult[Json]:
        # Somebody else's typed client needs the policy's own object.
        plain = self._ours or isinstance(self.chosen, dict) or isinstance(self.seen, dict)
        return self._read(self._env.step(action if plain else self.chosen))

    def _read(self, result: Any) -> StepResult[Json]:
        if hasattr(result, "__await__"):
            getattr(result, "close", list)()
            raise RollbookError(
                "collect_episode needs a sync client: EnvClient, or the official one's `.sync()`."
            )
        # An `openenv` environment that is not behind a server returns the observation itself.
        seen = getattr(result, "observation", result)
        self.seen = (
            readable({"done": result.done, "reward": result.reward} | seen)
            if isinstance(seen, dict)
            else seen
        )
        return (
            result if isinstance(result, StepResult) else StepResult(seen, result.reward, bool(result.done))
        )
