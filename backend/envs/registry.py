"""From a name to an environment."""

from collections.abc import Callable
from functools import partial

from rollbook.backend.envs.base import Environment, Unreachable
from rollbook.backend.registry import Registry, load_object
from rollbook.db.errors import RollbookError, describe
from rollbook.db.records import EnvSpec

EnvFactory = Callable[[], Environment]

ENVIRONMENTS = Registry(
    "environment",
    "rollbook.environments",
    {
        "blackjack": "rollbook.backend.envs.blackjack:Blackjack",
        "code-duel": "rollbook.backend.envs.code_duel.env:CodeDuel",
        "code-review": "rollbook.backend.envs.code_review.env:CodeReview",
    },
)


def is_url(target: str) -> bool:
    return "://" in target or target.startswith(("huggingface.co/", "localhost:", "127.0.0.1:"))


def local_env_factory(name: str) -> EnvFactory:
    """A registered name, `gym:ID` or `module:Class`."""
    if name.startswith("gym:"):
        return partial(load_object("rollbook.backend.gym.env:GymEnv"), name.removeprefix("gym:"))
    return checked(load_object(name) if ":" in name and name not in ENVIRONMENTS else ENVIRONMENTS.load(name))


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
