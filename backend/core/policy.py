"""The policy protocol, with its optional parts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from rollbook.db.errors import RollbookError
from rollbook.db.records import EnvSpec, Fault, Json, Message, PolicySpec, Tool

Player = Callable[[Json], Json]
"""Turns each observation of one episode into an action. One that talks to a model is a `Speaker`."""


class Policy(Protocol):
    """Makes a player for each episode. One policy serves several threads; a player serves one.

    It may also be `Metered`, and set `instant` as an environment may.
    """

    @property
    def spec(self) -> PolicySpec: ...

    def start(self, env: EnvSpec, seed: int) -> Player:
        """`seed` is the policy's own, and all of the player's chance must come from it."""


@runtime_checkable
class Metered(Protocol):
    """A policy or a grader that spends a model's tokens."""

    @property
    def tokens_used(self) -> int: ...


class Turn(NamedTuple):
    action: Json
    messages: Sequence[Message] = ()
    """All that was said since the last action that was taken."""


class Speaker:
    """A player that hands over its conversation with each action. It never sees the episode."""

    tools: Sequence[Tool] = ()

    def resume(self, messages: Sequence[Message]) -> None:
        """Go on from the conversation of the steps so far."""
        raise NotImplementedError

    def turn(self, observation: Json, refusal: str = "") -> Turn:
        """With a `refusal`, the environment did not take the last turn's action, and this one replaces it."""
        raise NotImplementedError

    def __call__(self, observation: Json) -> Json:
        return self.turn(observation).action


class CannotPlay(RollbookError):
    """The policy cannot play this environment at all, so the run stops at once."""


class PolicyError(RollbookError):
    """The policy broke down, which ends one episode as an error."""

    fault: Fault = "policy"
    messages: Sequence[Message] = ()
    """What a `Speaker` had said since its last action that was taken."""


class BadAnswer(PolicyError):
    """The policy works, but gave no action that could be taken."""

    fault = "answer"


def policy_seed(seed: int, attempt: int, seat: int = 0) -> int:
    """A seed for the policy that is unrelated to the environment's, so that it cannot mirror the deal."""
    return (seed * 0x9E3779B97F4A7C15 + (2 * attempt + seat + 1) * 0xD1B54A32D192ED03) % 2**53
