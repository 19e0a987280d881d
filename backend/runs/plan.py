"""What a run is asked to play. A stored plan is all that a resume needs."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rollbook.backend.envs.base import Environment, close_env
from rollbook.backend.envs.registry import ENVIRONMENTS, EnvFactory, is_url, local_env_factory
from rollbook.backend.policies.registry import make_policy
from rollbook.backend.runs.loop import Watcher, play_episode
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jsontext import decode
from rollbook.db.records import MAX_INTEGER, EnvSpec, Episode, Json
from rollbook.db.runs import create_run

MAX_EPISODES = 100_000_000
MAX_STEPS = 1_000_000
MAX_CONCURRENCY = 256
TOKEN_VARIABLE = "ROLLBOOK_ENV_TOKEN"


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid")

    env: str
    """A name or a URL."""
    policy: str = "random"
    episodes: int = Field(default=10, ge=1)
    attempts: int = Field(default=1, ge=1)
    seed: int = Field(default=0, ge=0, le=MAX_INTEGER - MAX_EPISODES)
    task: str | None = None
    reset: Json = Field(default_factory=dict)
    max_steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    concurrency: int = Field(default=1, ge=1, le=MAX_CONCURRENCY)
    env_name: str | None = None
    timeout: float = Field(default=60, gt=0, le=86_400)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.total > MAX_EPISODES:
            raise RollbookError(f"A run plays at most {MAX_EPISODES:,} episodes. Split it into several.")
        for key, option in (("seed", "seed"), ("task_id", "task")):
            if key in self.reset:
                raise RollbookError(f"Give '{key}' as the run's {option}, not as a reset argument.")
        return self

    @property
    def total(self) -> int:
        return self.episodes * self.attempts


def parse_reset(pairs: Iterable[str]) -> Json:
    """Reset arguments from KEY=VALUE texts. A value is read as JSON where it is JSON, else as text."""
    arguments = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise RollbookError(f"The reset argument '{pair}' is not of the form KEY=VALUE.")
        try:
            arguments[key] = decode(value)
        except ValueError:
            arguments[key] = {"True": True, "False": False}.get(value, value)
    return arguments


def env_factory(target: str, timeout: float = 60, spec: EnvSpec | None = None) -> EnvFactory:
    """Opens an environment by its name or its URL."""
    if not is_url(target):
        return local_env_factory(target)
    from rollbook.backend.openenv.client import EnvClient

    return partial(
        EnvClient, target, token=os.environ.get(TOKEN_VARIABLE) or None, timeout=timeout, spec=spec
    )


def policy_seed(seed: int, attempt: int) -> int:
    """A seed for the policy that is unrelated to the environment's, so that it cannot mirror the deal."""
    return (seed * 0x9E3779B97F4A7C15 + (attempt + 1) * 0xD1B54A32D192ED03) % 2**53


class Game:
    """A plan made ready to play. Each index is played the same way whenever, and wherever, it is played."""

    def __init__(self, plan: Plan, server: str | None = None) -> None:
        """`server` is a URL at which to play a built-in environment."""
        self.plan = plan
        target = server or plan.env
        probe = env_factory(target, plan.timeout)()
        try:
            spec = probe.spec
        finally:
            close_env(probe)
        self.open_env: Callable[[], Environment] = env_factory(target, plan.timeout, spec)
        self.policy = make_policy(plan.policy, spec.name)
        self.spec = spec.model_copy(update={"name": plan.env_name}) if plan.env_name else spec
        self.instant = getattr(probe, "instant", False) and getattr(self.policy, "instant", False)
        # Another server's list of tasks may be incomplete.
        if plan.task and spec.name in ENVIRONMENTS and spec.tasks and plan.task not in spec.tasks:
            raise RollbookError(f"{spec.name} has no task '{plan.task}'. {suggest(plan.task, spec.tasks)}")

    def play(self, env: Environment, run_id: int, index: int, watch: Watcher | None = None) -> list[Episode]:
        plan = self.plan
        start, attempt = divmod(index, plan.attempts)
        seed = plan.seed + start
        episode = Episode(
            env_spec=self.spec,
            policy_spec=self.policy.spec,
            reset={"seed": seed, **({"task_id": plan.task} if plan.task else {}), **plan.reset},
            task=plan.task,
            seed=seed,
            policy_seed=policy_seed(seed, attempt),
            run=run_id,
            run_index=index,
            attempt=attempt,
        )
        return [play_episode(env, self.policy, episode, plan.max_steps, watch)]


def submit(db: Database, game: Game) -> int:
    """Store a run for a worker to play."""
    plan = game.plan
    return create_run(
        db,
        kind="play",
        env=game.spec.name,
        policy=game.policy.spec.name,
        plan=plan.model_dump(),
        total=plan.total,
    )
