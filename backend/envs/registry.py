"""From a name to an environment."""

from functools import partial

from rollbook.backend.core.environment import EnvFactory, checked
from rollbook.backend.core.registry import Registry, load_object
from rollbook.backend.system.urls import is_url
from rollbook.db.records import EnvSpec
from rollbook.db.records.profile import Profile, stated_dialect

ENVIRONMENTS = Registry(
    "environment",
    "rollbook.environments",
    {
        "blackjack": "rollbook.backend.envs.blackjack.env:Blackjack",
        "code-duel": "rollbook.backend.envs.code_duel.env:CodeDuel",
        "code-review": "rollbook.backend.envs.code_review.env:CodeReview",
    },
)


def local_env_factory(name: str) -> EnvFactory:
    """A registered name, `gym:ID` or `module:Class`."""
    if name.startswith("gym:"):
        return partial(load_object("rollbook.backend.gym.env:GymEnv"), name.removeprefix("gym:"))
    return checked(load_object(name) if ":" in name and name not in ENVIRONMENTS else ENVIRONMENTS.load(name))


def env_factory(
    target: str, timeout: float = 60, spec: EnvSpec | None = None, profile: Profile | None = None
) -> EnvFactory:
    """Opens an environment by its name or its URL. Of a profile, only what it says about the server is used."""
    if not is_url(target):
        return local_env_factory(target)
    from rollbook.backend.openenv.client import EnvClient
    from rollbook.backend.system.outbound import env_token

    dialect = stated_dialect(profile) if profile else None
    return partial(EnvClient, target, token=env_token(target), timeout=timeout, spec=spec, dialect=dialect)
