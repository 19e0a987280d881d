"""The environment protocol, with its optional parts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from rollbook.db.errors import RollbookError, describe
from rollbook.db.records import EnvSpec, Episode, Fault, Json, Score

ObservationT = TypeVar("ObservationT")
BUILT_IN_NAMES = ("blackjack", "code-duel", "code-review")
"""Somebody else's server is not stored under one of these, which would mix it with Rollbook's own."""


@dataclass(slots=True)
class StepResult(Generic[ObservationT]):
    """The answer to a reset or a step."""

    observation: ObservationT
    reward: float | None = None
    done: bool = False
    success: bool | None = None
    """With `done`: whether the task was solved, if the environment knows."""
    truncated: bool = False
    """With `done`: the environment's own step limit ended the episode."""
    instance: str | None = None
    """On reset: the environment's own key for this exact problem."""
    family: str | None = None
    """On reset: the key of the problems that a split must keep together."""
    info: Json | None = None
    """What reviewers are shown and no player is, such as the reason for the reward."""


class Environment(Protocol):
    """Resets and steps, whether it is local or behind a socket. One object plays one episode at a time.

    It may also have `close()` and `instant`, and be `Stateful`, `Connectable` and `Graded`.
    """

    @property
    def spec(self) -> EnvSpec: ...

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Json]:
        """Start an episode. The same arguments give the same start, and the same luck after it.

        Raises `Refused` for a task or an option that it does not have.
        """

    def step(self, action: Json) -> StepResult[Json]:
        """Take an action. Raises `Refused` for a malformed one, before a reset and after `done`."""


@runtime_checkable
class Stateful(Protocol):
    def state(self) -> Json:
        """For a server's `/state`."""


@runtime_checkable
class Connectable(Protocol):
    def connect(self) -> None:
        """Take a slot on the server before a game starts. Raises `ServerFull` or `Unreachable`."""


class Graded(Protocol):
    """An environment whose spec has a `task_set`. It judges the whole episode at its end."""

    grades_slowly: bool
    """Then an answer is saved before it is graded."""

    def recall(self, source: Episode) -> None:
        """Before a reset: for as long as the actions are these, take from here what cannot be asked for twice."""

    def describe_task(self, episode: Episode) -> None:
        """After a reset, and after a fault: write into the episode what only its reviewers see."""

    def grade(self, episode: Episode, answered: bool) -> dict[str, Score]:
        """The first score is the return. With none, the steps' own rewards stand."""


EnvFactory = Callable[[], Environment]


class EnvError(RollbookError):
    """The environment failed, so the episode is an error and not a loss."""

    fault: Fault = "environment"


class Refused(EnvError):
    """The environment did not take an action or a reset argument. It is still usable."""


class SessionLost(EnvError):
    """The server dropped the connection or did not answer, and the game there is gone. A reset may work."""


class Unreachable(EnvError):
    """No session could be opened: the server is down, or is no environment server."""


class ServerFull(Unreachable):
    """Every slot of the server is taken."""


def close_env(env: Environment) -> None:
    if close := getattr(env, "close", None):
        close()


@contextmanager
def closing_env(env: Environment) -> Iterator[Environment]:
    try:
        yield env
    finally:
        close_env(env)


def is_instant(part: object) -> bool:
    """An environment or a policy that sets `instant` to true never waits, so it is played without threads."""
    return bool(getattr(part, "instant", False))


def takes_seed(spec: EnvSpec) -> bool:
    """A plain-HTTP server is sent a seed only if it declares one."""
    return spec.dialect is None or "seed" in spec.dialect.reset.names


def has_one_game(spec: EnvSpec) -> bool:
    """Says whether all clients of its server play the same game."""
    return spec.dialect is not None and spec.dialect.shared is not False


def refuse_options(name: str, options: Json) -> None:
    """Refuse reset arguments that would otherwise be ignored in silence."""
    if options:
        raise Refused(f"{name} has no reset argument {', '.join(map(repr, options))}. Leave it out.")


def checked(factory: EnvFactory) -> EnvFactory:
    """The same factory, with a clear error where it does not make an environment."""

    def make() -> Environment:
        name = getattr(factory, "__name__", repr(factory))
        try:
            env = factory()
        except RollbookError:
            raise
        except Exception as error:
            raise Unreachable(f"{name}() failed ({describe(error)}). It must need no arguments.") from error
        if not isinstance(getattr(env, "spec", None), EnvSpec):
            raise Unreachable(f'{name} has no spec. Give it one: spec = rollbook.EnvSpec(name="…").')
        return env

    return make
