"""Old and new prompt on the same fresh tasks, and whether the difference is more than noise."""

import os
import random
import statistics
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from rollbook.backend.core.environment import Connectable, EnvFactory, Environment, closing_env
from rollbook.backend.core.limits import DEFAULT_MODEL_TIMEOUT
from rollbook.backend.envs.registry import ENVIRONMENTS, env_factory
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.jobs.waiting import Stopped, current_waiter
from rollbook.backend.llm.prices import Price
from rollbook.backend.llm.settings import (
    ModelSettings,
    own_url,
    paired_key_variable,
    same_url,
    with_credentials,
)
from rollbook.backend.play.bookkeeping import new_episode
from rollbook.backend.play.origins import open_first, origins
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.policies.llm import LanguageModel
from rollbook.backend.policies.specialist import SpecialistPolicy
from rollbook.backend.specialists.memory import MemoryEntry, rewards_of
from rollbook.backend.specialists.task_trial import fresh_tasks
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jobs.runs import get_run
from rollbook.db.library.specialists import Specialist
from rollbook.db.library.tasks import Task
from rollbook.db.records import SAVED_MODEL, TRAINING_SEED, Episode, Json
from rollbook.db.records.facts import fail
from rollbook.db.records.identity import task_key_of

Trial = Callable[[str, str, int], float]
"""The reward that a specialist, by name, earns with a prompt on the fresh task that a seed chooses."""
Rewards = list[tuple[float, float]]
"""The old prompt's and the new one's, task by task."""

SIGNIFICANCE = 0.05
FLIPS = 9999
_DRAWS_FOR_A_FRESH_TASK = 50


def weigh(rewards: Rewards) -> Json:
    """A one-sided permutation test: were the prompts alike, each difference could have had either sign."""
    # Scaled, and with exact means, so that no sum of rewards can overflow.
    scale = max(1.0, *(abs(reward) for pair in rewards for reward in pair))
    gains = np.array([new / scale - old / scale for old, new in rewards])
    gains /= np.abs(gains).max() or 1
    flipped = np.random.default_rng(0).choice([-1.0, 1.0], (FLIPS, len(gains))) @ gains
    return {
        "tasks": len(rewards),
        "old": float(statistics.mean(old for old, _ in rewards)),
        "new": float(statistics.mean(new for _, new in rewards)),
        "p": (1 + int((flipped >= gains.sum() - 1e-9).sum())) / (1 + FLIPS),
        "rewards": rewards,
    }


def fresh_seed(chance: random.Random) -> int:
    """Far above the seeds that runs count up through."""
    return chance.randrange(2**30, 2**31)


class EnvTrial:
    """Plays the specialist's last environment and its mix of tasks, with its last model. Its episodes are stored."""

    def __init__(self, db: Database, entries: list[MemoryEntry], given: Sequence[ModelSettings]) -> None:
        """`given` is what the caller configured, which may name the key of the specialist's endpoint."""
        self._db = db
        last = entries[-1].episode
        plan = get_run(db, last.run).plan if last.run else {}
        target = plan.get("env")
        if not last.run and last.env in ENVIRONMENTS:
            target = last.env
        if not target or last.seat or not last.reset:
            raise RollbookError(
                f"its episodes of {last.env} cannot be played again, so pass a `trial` of your own"
            )
        self._task_set = last.env_spec.task_set
        if self._task_set:
            self._open: EnvFactory = partial(open_first, origins(db, last), last.env_spec.profile)
        else:
            self._open = env_factory(target)
        self._last, self._stored = last, list[Task]()
        self.player = player_of(last, plan, given)
        self._like = [entry.episode for entry in entries if entry.episode.env == last.env]

    def choose(self, specialist: Specialist, shown: list[Episode], count: int, chance: random.Random) -> int:
        """Takes the episodes that the proposer is to read, and returns how many tasks the trial can have."""
        self._seen, self._held_out = {episode.family for episode in shown}, Guard.of_held_out(self._db)
        if self._task_set:
            self._stored = fresh_tasks(self._db, specialist.name, self._task_set.key, shown, count, chance)
        return len(self._stored) or count

    def play(
        self, old: Specialist, version: int, prompt: str, chance: random.Random
    ) -> Generator[list[Episode], None, None]:
        """Yields pairs of episodes, on tasks that the proposer has not seen."""
        policies = [
            SpecialistPolicy(each, self.player)
            for each in (old, replace(old, version=version, prompt=prompt))
        ]
        with closing_env(self._open()) as env:
            if isinstance(env, Connectable):
                env.connect()  # A wrong address fails at once, and only an outage is waited for.
            for like, reset, task in self._starts(env, chance):
                pair = [
                    new_episode(like.env_spec, policy.spec, reset, task=task, trial=version)
                    for policy in policies
                ]
                self._play_pair(env, policies, pair)
                yield pair

    def _starts(self, env: Environment, chance: random.Random) -> Iterator[tuple[Episode, Json, str | None]]:
        """Yields an episode whose conditions are to hold, with a fresh reset and its task."""
        if self._task_set:
            for task in self._stored:
                yield self._last, self._last.reset | {"seed": task.number, "task_id": task.id}, task.id
            return
        for like in cycle(chance.sample(self._like, len(self._like))):
            yield like, self._fresh_reset(env, like, chance), like.task

    def _play_pair(self, env: Environment, policies: list[SpecialistPolicy], pair: list[Episode]) -> None:
        try:
            for policy, episode in zip(policies, pair, strict=True):
                Rollout(env, [episode], {"": policy}, waiter=current_waiter()).run()
        except (RollbookError, Stopped) as reason:
            why = "Stop was asked for." if isinstance(reason, Stopped) else describe(reason)
            for episode in pair:
                if episode.status == "running":
                    fail(episode, "policy", f"Its trial ended early. {why}")
            add_episodes(self._db, [episode for episode in pair if episode.messages])  # They were paid for.
            raise
        add_episodes(self._db, pair)

    def _fresh_reset(self, env: Environment, like: Episode, chance: random.Random) -> Json:
        for _ in range(_DRAWS_FOR_A_FRESH_TASK):
            reset = like.reset | {"seed": fresh_seed(chance)}
            probe = new_episode(like.env_spec, like.policy_spec, reset, task=like.task)
            Rollout(env, [probe], waiter=current_waiter()).reset()
            if probe.family not in self._seen and not self._held_out.has(task_key_of(probe)):
                return reset
        raise RollbookError(f"{like.env} gives no task that the proposer has not seen")


def paired_rewards(pairs: list[list[Episode]]) -> Rewards:
    """Without the tasks on which the endpoint or the environment broke."""
    rewards = rewards_of([episode for pair in pairs for episode in pair])
    return [
        (old, new)
        for old, new in zip(rewards[::2], rewards[1::2], strict=True)
        if old is not None and new is not None
    ]


def player_of(episode: Episode, plan: Json, given: Sequence[ModelSettings]) -> LanguageModel:
    """Makes the model that played an episode ready to play again.

    `plan` is that of the episode's run, if it has one. `given` is what the caller of this pass configured.
    """
    sampling = dict(episode.policy_spec.settings)
    model, url = sampling.pop("model", None), sampling.pop("base_url", None)
    if not isinstance(model, str) or not isinstance(url, str):
        raise RollbookError(
            f"its episode {episode.id} does not say which model played, so pass a `trial` of your own"
        )
    fields: Json = {"base_url": url, "model": model, "api": sampling.pop("api", "chat")}
    if "retries" in sampling:
        fields["retries"] = sampling.pop("retries")
    if "price" in sampling:
        fields["price"] = Price.parse(sampling.pop("price"))
    fields["saved"] = sampling.pop(SAVED_MODEL, None)
    sampling.pop(TRAINING_SEED, None)
    planned = plan.get("model") or {}
    if planned.get("base_url") != url:
        planned = {}
    # Only a run's plan has the command of a served model, and never an episode.
    fields["served"] = planned.get("served")
    if not (url or fields["served"]):
        raise RollbookError(
            f"the run that served the model of its episode {episode.id} is gone, so play it again"
        )
    # What the caller says of this very endpoint is newer than what the run said.
    here = [settings for settings in given if same_url(settings.base_url, url)]
    for settings in here:
        sampling = with_credentials(sampling, settings.sampling)
    timeouts = [settings.timeout for settings in given if "timeout" in settings.model_fields_set]
    fields["timeout"] = timeouts[0] if timeouts else max(planned.get("timeout", 0), DEFAULT_MODEL_TIMEOUT)
    settings = ModelSettings(**fields, **_key_fields(url, planned, here), sampling=sampling)
    return LanguageModel(settings.name, settings)


def _key_fields(url: str, planned: Json, here: Sequence[ModelSettings]) -> Json:
    """Only a key that the caller or the run named for this endpoint, or that is paired with it."""
    for settings in here:
        if settings.key_named:
            return {"key_variable": settings.key_variable, "key_named": True}
    variable, is_named = planned.get("key_variable"), planned.get("key_named")
    if variable and not os.environ.get(variable):
        # Release 0.2.0 stored OpenAI's variable also for an endpoint that needs no key.
        was_needed = is_named is not None or own_url(variable) is None
        if was_needed and not paired_key_variable(url):
            raise RollbookError(
                f"it played at {url} with the key in {variable}, which is not set. "
                "Export that endpoint's key there"
            )
        return {}
    return {"key_variable": variable, "key_named": is_named}
