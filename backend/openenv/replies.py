"""Reads a hand-written server's replies, each by its own shape."""

import re
from typing import Any

from rollbook.backend.core.environment import EnvError, StepResult
from rollbook.backend.core.fields import field_at, without_fields
from rollbook.backend.core.goals import TASK_KEYS
from rollbook.backend.core.json_values import as_object
from rollbook.backend.openenv.frames import rewarded
from rollbook.backend.openenv.openapi import SESSION_KEYS
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect

_ENDINGS = ("done", "terminated", "is_done")
_RESULT = ("reward", "info", "truncated", *_ENDINGS)
_ENVELOPE = ("status", "message", "ok", "success", "detail", "seed", *SESSION_KEYS, *TASK_KEYS)
_WRAPPERS = ("observation", "obs", "initial_observation")
_FOR_THE_PLAYER = re.compile(
    r"(task_)?(description|instructions?|prompt|goal|objective)|(available|valid|legal|allowed)_actions|max_steps"
)
_REWARD_KEYS = ("value", "reward", "step_reward", "total", "score", "total_reward")
_EXPLAINS_REWARD = re.compile(r"reward_(breakdown|components|details?|explanation|info|reason)")
_ACKNOWLEDGES = re.compile(r"[^.]{0,60}(reset|started|ready|initiali[sz]ed|\bok\b).{0,60}", re.IGNORECASE)


def as_fields(body: Any) -> Json:
    """Returns a reply as an object. A list is read as Gymnasium's tuple."""
    if not isinstance(body, list):
        return as_object(body)
    if len(body) == 2 and type(body[1]) is int:
        return as_object(body[0])  # FastAPI sends Flask's "return reply, 400" as a list.
    names = {
        2: ("observation", "info"),
        4: ("observation", "reward", "done", "info"),
        5: ("observation", "reward", "done", "truncated", "info"),
    }.get(len(body))
    return dict(zip(names, body, strict=True)) if names else {"observation": body}


def is_acknowledgement(body: Json) -> bool:
    """Says whether a reset's reply tells only that it was done."""
    if any(isinstance(value, dict | list) for name, value in body.items() if name != "info"):
        return False
    said = str(body.get("message") or body.get("detail") or "ok")
    return body.keys() <= {*_ENVELOPE, *_RESULT} and bool(_ACKNOWLEDGES.fullmatch(said))


def wrapper_of(body: Json, dialect: Dialect) -> str:
    """Returns the path of the observation, or nothing for a flat reply."""
    if dialect.observation and dialect.observation.partition(".")[0] in body:
        return dialect.observation
    for name in _WRAPPERS:
        if name in body and (body[name] is None or isinstance(body[name], dict)):
            return name
    others = body.keys() - {*_RESULT, *_ENVELOPE, "error", "score"}
    if others in ({"state"}, {"next_state"}, {"initial_state"}):
        [name] = others
        return name if body[name] is None or isinstance(body[name], dict) else ""
    return ""


def read_reply(body: Json, dialect: Dialect) -> StepResult[Json]:
    """All that is not for the player goes into `info`."""
    observation, beside = _apart(body, dialect)
    inside = {name: observation.pop(name) for name in list(observation) if _is_for_reviewers(name, dialect)}
    said = inside | {name: value for name, value in beside.items() if value is not None or name not in inside}
    reward, ending = _reward_in(body, said, dialect), _ending_in(body, said, dialect)
    info = {name: value for name, value in said.items() if name not in (*_RESULT, dialect.session_key)}
    if isinstance(said.get("reward"), dict):
        info["reward"] = said["reward"]
    for given in (inside.get("info"), beside.get("info")):
        if given:
            info |= given if isinstance(given, dict) else {"info": given}
    # A game of a fixed length may say both, and has then been played to its end.
    truncated = said.get("truncated") is True and said.get("done") is not True
    return rewarded(StepResult(observation, done=ending or truncated, truncated=truncated, info=info), reward)


def _apart(body: Json, dialect: Dialect) -> tuple[Json, Json]:
    """Returns the observation, and what stands beside it."""
    wrapper = wrapper_of(body, dialect)
    if not wrapper:
        stated = [path for path in (dialect.reward, dialect.done) if path]
        return dict(without_fields(body, stated)), {}
    seen, beside = field_at(body, wrapper), without_fields(body, [wrapper])
    observation = dict(seen) if isinstance(seen, dict) else {} if seen is None else {"observation": seen}
    for name in filter(_FOR_THE_PLAYER.fullmatch, list(beside)):
        observation.setdefault(name, beside.pop(name))
    return observation, beside


def _is_for_reviewers(name: str, dialect: Dialect) -> bool:
    return name in (*_RESULT, *SESSION_KEYS, dialect.session_key) or bool(_EXPLAINS_REWARD.fullmatch(name))


def _reward_in(body: Json, said: Json, dialect: Dialect) -> Any:
    reward = field_at(body, dialect.reward) if dialect.reward else said.get("reward")
    if not isinstance(reward, dict):
        return reward
    for name in _REWARD_KEYS:
        if isinstance(reward.get(name), int | float):
            return reward[name]
    numbers = [name for name, value in reward.items() if type(value) in (int, float)]
    if len(numbers) > 1:
        raise EnvError(
            f"The reward is an object with several numbers ({', '.join(numbers[:10])}). Name the one that "
            f'counts in a profile: under [dialect], reward = "reward.{numbers[0]}".'
        )
    return reward[numbers[0]] if numbers else None


def _ending_in(body: Json, said: Json, dialect: Dialect) -> bool:
    if dialect.done:
        return field_at(body, dialect.done) in (True, 1)
    flags = [*(said.get(name) for name in _ENDINGS), as_object(said.get("reward")).get("done")]
    return any(flag in (True, 1) for flag in flags)
