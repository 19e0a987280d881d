"""Checks an environment or a policy against its protocol. Rollbook's own pass the same checks."""

from collections.abc import Iterable
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry

from rollbook.backend.core.environment import (
    EnvFactory,
    Environment,
    Refused,
    StepResult,
    checked,
    closing_env,
)
from rollbook.backend.core.observations import Diverged
from rollbook.backend.core.policy import Policy
from rollbook.backend.envs.registry import local_env_factory
from rollbook.backend.play.bookkeeping import new_episode, unplayed
from rollbook.backend.play.rollout import Rollout, play_episode
from rollbook.backend.policies.function import as_policy
from rollbook.backend.policies.random_policy import RandomPolicy
from rollbook.db.errors import RollbookError, describe
from rollbook.db.records import Episode, Json

SEEDS = range(4)


class CheckFailed(RollbookError):
    """An environment or a policy breaks its protocol."""


def check_environment(env: EnvFactory | str, policy: Any = None, *, seeds: Iterable[int] = SEEDS) -> None:
    """`env` is a class, or anything that makes one. Give a `policy` when `random` cannot play it."""
    factory, player = _factory_of(env), as_policy(policy or RandomPolicy)
    episodes = []
    with closing_env(factory()) as used:
        if not isinstance(used.reset(seed=0), StepResult):
            raise CheckFailed("reset() must return a rollbook.StepResult.")
        for seed in seeds:
            episode = _play(used, player, seed)
            _check_schemas(episode)
            if episode.status == "finished" and episode.steps:
                _must_refuse_a_step(used, episode.steps[-1].action)
            episodes.append(episode)
    # Afterwards, since a server may have room for only one game.
    for episode in episodes:
        _check_seeding(factory, episode)


def check_policy(policy: Any, env: EnvFactory | str, *, seeds: Iterable[int] = SEEDS) -> None:
    """The policy must give actions that `env` takes, and the same ones again for the same seed."""
    factory, player = _factory_of(env), as_policy(policy)
    with closing_env(factory()) as used:
        for seed in seeds:
            first, second = _play(used, player, seed), _play(used, player, seed)
            _check_schemas(first)
            if [step.action for step in first.steps] != [step.action for step in second.steps]:
                raise CheckFailed(
                    f"The policy played seed {seed} in two ways. Take its chance from the seed that `start` gets."
                )


def _factory_of(env: EnvFactory | str) -> EnvFactory:
    return local_env_factory(env) if isinstance(env, str) else checked(env)


def _play(env: Environment, policy: Policy, seed: int) -> Episode:
    episode = play_episode(env, policy, new_episode(env.spec, policy.spec, {"seed": seed}, policy_seed=seed))
    if episode.error:
        raise CheckFailed(f"Seed {seed} failed after {len(episode.steps)} steps: {episode.error}")
    return episode


def _check_seeding(factory: EnvFactory, episode: Episode) -> None:
    try:
        with closing_env(factory()) as fresh:
            Rollout(fresh, [unplayed(episode)]).replay([episode])
    except Diverged as difference:
        raise CheckFailed(
            f"Seed {episode.seed} does not give the same game twice: {difference} "
            "Take all chance from the seed, and clear all state in reset()."
        ) from None


def _check_schemas(episode: Episode) -> None:
    spec = episode.env_spec
    for step in episode.steps:
        _must_fit("action", step.action, spec.action_schema)
    for seen in (*(step.observation for step in episode.steps), episode.final_observation):
        _must_fit("observation", seen, spec.observation_schema)
        if spec.text_field and not isinstance((seen or {}).get(spec.text_field), str):
            raise CheckFailed(f"An observation has no text in '{spec.text_field}', the spec's text_field.")


def _must_fit(what: str, value: Json | None, schema: Json) -> None:
    for fault in Draft202012Validator(schema, registry=Registry()).iter_errors(value):
        raise CheckFailed(f"An {what} does not fit the {what}_schema at {fault.json_path}: {fault.message}")


def _must_refuse_a_step(ended: Environment, action: Json) -> None:
    try:
        ended.step(action)
    except Refused:
        return
    except Exception as error:
        raise CheckFailed(
            f"On a step after done, raise rollbook.Refused and not {describe(error)}"
        ) from error
    raise CheckFailed("The environment took a step after done. It must raise rollbook.Refused.")
