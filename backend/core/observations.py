"""Tells whether two plays saw the same."""

from typing import Any

from rollbook.backend.core.environment import EnvError
from rollbook.backend.core.fields import without_fields
from rollbook.db.jsontext import as_text, encode
from rollbook.db.records import EnvSpec, Episode, Json
from rollbook.db.records.openings import without_clocks


def steady(observation: Json, spec: EnvSpec | None = None) -> Json:
    """An observation without the fields that differ between two plays of the same game."""
    if spec and spec.profile:
        observation = without_fields(observation, spec.profile.volatile)
    return without_clocks(observation)


def same_value(one: Any, other: Any) -> bool:
    # NaN is not equal to itself, and is null once it has crossed a socket.
    return bool(one == other) or encode(one, strict=True) == encode(other, strict=True)


def same_observation(one: Json | None, other: Json | None, spec: EnvSpec | None = None) -> bool:
    return same_value(steady(one or {}, spec), steady(other or {}, spec))


def first_difference(one: Episode, other: Episode) -> int | None:
    """The first step at which two episodes saw or did something different."""
    for number, (step, its) in enumerate(zip(one.steps, other.steps, strict=False)):
        if step.action != its.action or not same_observation(step.observation, its.observation, one.env_spec):
            return number
    return None


class Diverged(EnvError):
    """The same reset arguments and actions did not give the same game."""


def need_same_observation(stored: Json | None, seen: Json | None, steps_taken: int, spec: EnvSpec) -> None:
    then, now = steady(stored or {}, spec), steady(seen or {}, spec)
    for name in then | now:
        if not same_value(then.get(name), now.get(name)):
            when = f"after step {steps_taken}" if steps_taken else "at the start"
            raise Diverged(
                f"'{name}' {when} was {as_text(then.get(name))[:120]}, and is now {as_text(now.get(name))[:120]}."
            )
