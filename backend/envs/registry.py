"""From a name to an environment."""

from collections.abc import Callable

from rollbook.backend.envs.base import Environment
from rollbook.backend.registry import Registry

EnvFactory = Callable[[], Environment]

ENVIRONMENTS = Registry(
    "environment",
    "rollbook.environments",
    {
        "blackjack": "rollbook.backend.envs.blackjack:Blackjack",
        "code-duel": "rollbook.backend.envs.code_duel.env:CodeDuel",
    },
)


def is_url(target: str) -> bool:
    return "://" in target or target.startswith(("huggingface.co/", "localhost:", "127.0.0.1:"))


def local_env_factory(name: str) -> EnvFactory:
    factory: EnvFactory = ENVIRONMENTS.load(name)
    return factory
