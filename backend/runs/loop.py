"""The episode loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rollbook.backend.envs.base import EnvError, Environment, Refused, StepResult, Unreachable
from rollbook.backend.policies.base import BadAnswer, CannotPlay, Player, Policy, PolicyError
from rollbook.db.errors import describe
from rollbook.db.jsontext import as_text, digest, snapshot
from rollbook.db.records import Episode, Json, Step

DEFAULT_MAX_STEPS = 100
Watcher = Callable[[Episode], None]
_CHANGING_FIELDS = ("episode_id", "timestamp")


class Abandoned(BaseException):
    """Raised by a watcher to leave an episode unfinished."""


def play_episode(
    env: Environment,
    policy: Policy,
    episode: Episode,
    max_steps: int | None = None,
    watch: Watcher | None = None,
) -> Episode:
    """Play `episode` from its reset arguments to its end. `watch` sees it after every step but the last.

    A fault ends the episode as an error. One that every other episode would meet too is raised.
    """
    with faults_recorded(episode):
        result = begin(env, episode)
        limit, player = step_limit(episode, max_steps), Seated(policy, episode)
        while not result.done and len(episode.steps) < limit:
            if watch and episode.steps:
                watch(episode)
            result = player.move(env, result.observation)
        end(episode, result)
    return episode


class Seated:
    """A policy at play in one episode."""

    def __init__(self, policy: Policy, episode: Episode) -> None:
        self._policy, self._episode = policy, episode
        self._player: Player | None = None

    def move(self, env: Environment, observation: Json) -> StepResult[Json]:
        episode = self._episode
        try:
            self._player = self._player or self._policy.start(episode.env_spec, episode.policy_seed or 0)
            action = as_action(self._player(observation))
        except (CannotPlay, PolicyError):
            raise
        except Exception as error:
            raise PolicyError(describe(error)) from error
        try:
            return take_step(env, episode, action)
        except Refused as refusal:
            raise BadAnswer(f"The action {as_text(action)[:500]} was refused. {refusal}") from refusal


@contextmanager
def faults_recorded(*episodes: Episode) -> Iterator[None]:
    for episode in episodes:
        episode.status = "running"
    try:
        yield
    except (CannotPlay, Unreachable, Refused):
        raise
    except Exception as error:
        for episode in episodes:
            episode.status, episode.error = "error", describe(error)
            episode.meta["fault"] = error.fault if isinstance(error, PolicyError) else "environment"


def begin(env: Environment, episode: Episode) -> StepResult[Json]:
    result = env.reset(**episode.reset)
    episode.final_observation = _observed(result)
    if result.instance is not None:
        episode.instance, episode.family = result.instance, result.family or result.instance
        return result
    opening = digest(steady(episode.final_observation))
    hidden_chance = episode.env_spec.hidden_chance
    episode.instance = (
        opening if hidden_chance is False or episode.seed is None else f"{opening}#{episode.seed}"
    )
    # Where we cannot know, attempts must share the seed too, but a split keeps equal openings together.
    episode.family = result.family or (episode.instance if hidden_chance else opening)
    return result


def take_step(env: Environment, episode: Episode, action: Json) -> StepResult[Json]:
    result = env.step(action)
    reward = None if result.reward is None or not math.isfinite(result.reward) else float(result.reward)
    step = Step(observation=episode.final_observation, action=action, reward=reward, done=bool(result.done))
    episode.steps.append(step)
    if reward is not None:
        episode.total_reward = (episode.total_reward or 0.0) + reward
    episode.final_observation = _observed(result)
    return result


def end(episode: Episode, result: StepResult[Json]) -> None:
    episode.status = "finished" if result.done and not result.truncated else "truncated"
    if result.done and result.success is not None:
        episode.success = bool(result.success)


def step_limit(episode: Episode, asked: int | None) -> int:
    stated = (episode.final_observation or {}).get("max_steps")
    stated = stated if type(stated) is int and stated > 0 else None
    return asked or stated or episode.env_spec.max_steps or DEFAULT_MAX_STEPS


def steady(observation: Json) -> Json:
    """An observation without the fields that differ between two plays of the same game."""
    return {
        name: steady(value) if name == "metadata" and isinstance(value, dict) else value
        for name, value in observation.items()
        if name not in _CHANGING_FIELDS
    }


def as_action(chosen: Any) -> Json:
    """An action as it is sent and stored: plain JSON, without null fields."""
    action = snapshot(chosen)
    if not isinstance(action, dict):
        raise TypeError(f"a policy must return a dict or a Pydantic model, and this one returned {chosen!r}")
    return {name: value for name, value in action.items() if value is not None}


def _observed(result: StepResult[Json]) -> Json:
    # A copy, since many environments change their board in place.
    observation = snapshot(result.observation)
    if not isinstance(observation, dict):
        raise EnvError(f"An observation must be a dict, and this one is {type(result.observation).__name__}.")
    return observation
