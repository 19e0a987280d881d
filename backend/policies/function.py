"""`python:module:function`: any callable from an observation to an action."""

from collections.abc import Callable
from typing import Any

from rollbook.backend.core.policy import CannotPlay, Player, Policy
from rollbook.backend.core.registry import load_object
from rollbook.db.records import EnvSpec, PolicySpec


class Fields(dict[str, Any]):
    """An observation that can be read by attribute as well as by key."""

    def __getattribute__(self, name: str) -> Any:
        # A field such as `items` or `values` wins over the dict's method of that name.
        if dict.__contains__(self, name):
            return readable(self[name])
        return super().__getattribute__(name)


def readable(value: Any) -> Any:
    if isinstance(value, list):
        return [readable(item) for item in value]
    return Fields(value) if type(value) is dict else value


class FunctionPolicy:
    def __init__(self, function: Callable[[Any], Any], name: str | None = None) -> None:
        self._function = function
        self.spec = PolicySpec(
            name=name or f"python:{getattr(function, '__name__', type(function).__name__)}"
        )

    def start(self, env: EnvSpec, seed: int) -> Player:
        return lambda observation: self._function(readable(observation))


def as_policy(found: Any, name: str | None = None) -> Policy:
    """From a policy, a policy's class or a plain function."""
    found = found() if isinstance(found, type) else found
    if hasattr(found, "start") and isinstance(getattr(found, "spec", None), PolicySpec):
        policy: Policy = found
        return policy
    if not callable(found):
        raise CannotPlay(f"{name or found!r} is neither a function nor a policy with `spec` and `start`.")
    return FunctionPolicy(found, name)


def load_function(path: str, _: object) -> Policy:
    return as_policy(load_object(path), f"python:{path}")
