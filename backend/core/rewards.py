"""Tells a reward that can be counted from one that must be reported: NaN, infinity or text."""

import math
from dataclasses import dataclass, fields
from typing import Any

from rollbook.backend.core.environment import StepResult
from rollbook.db.records import Episode, Json
from rollbook.db.records.facts import fail

LONGEST_SHOWN = 60
BAD_REWARD = "bad_reward"
"""The key in an episode's metadata that says why it has no return."""
OVERFLOW = "The rewards add up to more than a float holds, so there is no return. Scale them down."


@dataclass(slots=True)
class BadRewardResult(StepResult[Json]):
    """A server's answer with a bad reward. `reward` is None, so that a caller's own sums stay numbers."""

    bad_reward: str = ""
    """What was given instead, such as `nan` or `'high'`."""


def with_bad_reward(result: StepResult[Json], given: str) -> BadRewardResult:
    kept = {field.name: getattr(result, field.name) for field in fields(StepResult)}
    kept["reward"] = None
    return BadRewardResult(**kept, bad_reward=given[:LONGEST_SHOWN])


def shown_if_bad(reward: Any) -> str | None:
    """The reward as a message shows it, or None if it is a finite number or missing."""
    try:
        return None if reward is None or math.isfinite(reward) else str(float(reward))
    except (TypeError, ValueError, OverflowError):
        return repr(reward)[:LONGEST_SHOWN]


def bad_reward_in(result: StepResult[Any]) -> str | None:
    return result.bad_reward if isinstance(result, BadRewardResult) else shown_if_bad(result.reward)


def bad_final_reward(observation: Json) -> str | None:
    """The first bad one among the `rewards` that end a two-player game."""
    rewards = observation.get("rewards")
    for reward in rewards.values() if isinstance(rewards, dict) else ():
        if given := shown_if_bad(float_if_possible(reward)):
            return given
    return None


def float_if_possible(reward: Any) -> Any:
    try:
        return float(reward)
    except (TypeError, ValueError, OverflowError):
        return reward


def not_finite(given: str) -> str:
    return (
        f"The environment gave the reward {given}, so there is no return. "
        "Make it give a finite number, or no reward."
    )


def void_return(episode: Episode, why: str) -> None:
    """The episode is played on, and ends as an error."""
    episode.total_reward = None
    episode.meta.setdefault(BAD_REWARD, why)


def fail_if_void(episode: Episode) -> None:
    if why := episode.meta.get(BAD_REWARD):
        fail(episode, "reward", why)


def same_reward(one: float | None, other: float | None) -> bool:
    return one == other or (one is not None and other is not None and math.isclose(one, other, abs_tol=1e-9))
