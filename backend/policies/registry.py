"""From a name to a policy."""

from rollbook.backend.core.policy import CannotPlay, Policy
from rollbook.backend.core.registry import Registry
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.policies.function import as_policy
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.library.definitions import Library

# `ENV/NAME` is a policy that one environment ships, and a bare name plays any. `KIND:` is called
# with the rest of the name and the model settings, or if it has `from_database`, that is called with the database too.
POLICIES = Registry(
    "policy",
    "rollbook.policies",
    {
        "random": "rollbook.backend.policies.random_policy:RandomPolicy",
        "llm:": "rollbook.backend.policies.llm:LanguageModel",
        "specialist:": "rollbook.backend.policies.specialist:SpecialistPolicy",
        "python:": "rollbook.backend.policies.function:load_function",
        "sb3:": "rollbook.backend.gym.saved_model:SavedModel",
        "blackjack/stick-17": "rollbook.backend.envs.blackjack.policies:StickOn17",
        "blackjack/optimal": "rollbook.backend.envs.blackjack.policies:Optimal",
        "blackjack/noisy": "rollbook.backend.envs.blackjack.policies:Noisy",
        "gym:Blackjack-v1/optimal": "rollbook.backend.envs.blackjack.policies:Optimal",
        "code-duel/reference": "rollbook.backend.envs.code_duel.policies:Reference",
        "code-duel/brute-force": "rollbook.backend.envs.code_duel.policies:BruteForce",
        "code-duel/wrong": "rollbook.backend.envs.code_duel.policies:Wrong",
        "code-duel/mixed": "rollbook.backend.envs.code_duel.policies:Mixed",
        "code-duel/sharp": "rollbook.backend.envs.code_duel.policies:Sharp",
        "shop/scripted-careful": "rollbook.backend.envs.shop.policies:Careful",
        "shop/scripted-hasty": "rollbook.backend.envs.shop.policies:Hasty",
        "shop/scripted-confused": "rollbook.backend.envs.shop.policies:Confused",
        "shop-desk/scripted-careful": "rollbook.backend.envs.shop.desk.policies:Careful",
        "shop-desk/scripted-hasty": "rollbook.backend.envs.shop.desk.policies:Hasty",
        "code-review/random": "rollbook.backend.envs.code_review.policies:Random",
        "code-review/linter": "rollbook.backend.envs.code_review.policies:Linter",
        "code-review/oracle": "rollbook.backend.envs.code_review.policies:Oracle",
    },
)


def is_model(policy: str | None) -> bool:
    return (policy or "").startswith(("llm:", "specialist:"))


def policy_names(env: str) -> list[str]:
    """The registered policies that can play an environment."""
    names = (name.removeprefix(f"{env}/") for name in POLICIES.names())
    return list(dict.fromkeys(name for name in names if "/" not in name and ":" not in name))


def make_policy(
    name: str, env: str, model: ModelSettings | None = None, db: Database | None = None
) -> Policy:
    kind, colon, argument = name.partition(":")
    if colon and f"{kind}:" in POLICIES:
        make = POLICIES.load(f"{kind}:")
        if not hasattr(make, "from_database"):
            return as_policy(make(argument, model))
        if db is None:
            raise CannotPlay(f"A {kind} plays only in a run of the database that holds it.")
        return as_policy(make.from_database(db, argument, model))
    for key in (f"{env}/{name}", name):
        if key in POLICIES and "/" not in name:
            return as_policy(POLICIES.load(key), name)
    is_saved = db is not None and Library("model", dict).find(db, name) is not None
    advice = f"The saved model is llm:{name}." if is_saved else suggest(name, policy_names(env))
    raise RollbookError(f"There is no policy '{name}' for {env}. {advice}")
