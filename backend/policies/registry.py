"""From a name to a policy."""

from rollbook.backend.models.settings import ModelSettings
from rollbook.backend.policies.base import Policy
from rollbook.backend.policies.function import as_policy
from rollbook.backend.registry import Registry
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest

# `ENV/NAME` is a policy that one environment ships, and a bare name plays any. `KIND:` is called
# with the rest of the name and the model settings, and with the database if it sets `needs_db`.
POLICIES = Registry(
    "policy",
    "rollbook.policies",
    {
        "random": "rollbook.backend.policies.random_policy:RandomPolicy",
        "llm:": "rollbook.backend.policies.llm:LanguageModel",
        "specialist:": "rollbook.backend.policies.specialist:ActiveSpecialist",
        "python:": "rollbook.backend.policies.function:load_function",
        "sb3:": "rollbook.backend.gym.saved_model:SavedModel",
        "blackjack/stick-17": "rollbook.backend.policies.blackjack:StickOn17",
        "blackjack/optimal": "rollbook.backend.policies.blackjack:Optimal",
        "blackjack/noisy": "rollbook.backend.policies.blackjack:Noisy",
        "gym:Blackjack-v1/optimal": "rollbook.backend.policies.blackjack:Optimal",
        "code-duel/reference": "rollbook.backend.policies.code_duel:Reference",
        "code-duel/brute-force": "rollbook.backend.policies.code_duel:BruteForce",
        "code-duel/wrong": "rollbook.backend.policies.code_duel:Wrong",
        "code-duel/mixed": "rollbook.backend.policies.code_duel:Mixed",
        "code-duel/sharp": "rollbook.backend.policies.code_duel:Sharp",
        "code-review/random": "rollbook.backend.policies.code_review:Random",
        "code-review/linter": "rollbook.backend.policies.code_review:Linter",
        "code-review/oracle": "rollbook.backend.policies.code_review:Oracle",
    },
)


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
        return as_policy(make(argument, model, db) if hasattr(make, "needs_db") else make(argument, model))
    for key in (f"{env}/{name}", name):
        if key in POLICIES and "/" not in name:
            return as_policy(POLICIES.load(key), name)
    raise RollbookError(f"There is no policy '{name}' for {env}. {suggest(name, policy_names(env))}")
