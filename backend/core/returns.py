"""Makes an episode's return by a rule: from its rewards, its server's grade, or a field of the last reply."""

import math
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from rollbook.backend.core.fields import field_at, field_paths
from rollbook.backend.core.json_values import as_number
from rollbook.backend.core.rewards import OVERFLOW
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text
from rollbook.db.records import Episode, Json
from rollbook.db.records.rules import GRADE, own_return_rule, return_rule_of

OF_REWARDS: dict[str, Callable[[list[float]], float]] = {
    "sum": sum,
    "last": itemgetter(-1),
    "max": max,
    GRADE: sum,  # Until the server gives a grade, and where it never does.
}
FIELDS_OFFERED = 5


def make_return(rule: str, rewards: Iterable[float | None], reply: Any) -> float | None:
    """Returns None if no reward was given, or if the field holds no finite number.

    The return so far may stand for all earlier rewards, so a game in progress needs only its last step.
    """
    if rule in OF_REWARDS:
        given = [reward for reward in rewards if reward is not None]
        return OF_REWARDS[rule](given) if given else None
    return as_number(field_at(reply, rule))


def as_reply(observation: Any, info: Json | None) -> Any:
    """Returns what a rule's field is looked up in."""
    return (observation or {}) | {"info": info} if info else observation


def last_reply(episode: Episode) -> Json:
    return as_reply(episode.final_observation, episode.steps[-1].info if episode.steps else None) or {}


def missing_return(episode: Episode) -> str:
    """Says why a finished game has no number at its rule's field. A game that was cut short needs none."""
    rule, reply = return_rule_of(episode), last_reply(episode)
    if rule in OF_REWARDS or episode.status != "finished" or episode.total_reward is not None:
        return ""
    value = field_at(reply, rule)
    found = "has no such field" if value is None else f"has {as_text(value)[:60]} there, which is no number"
    numbers = [path for path in field_paths(reply) if as_number(field_at(reply, path)) is not None]
    choices = ", ".join(["sum", "last", "max", *numbers[:FIELDS_OFFERED]])
    return f"The return is to be '{rule[:60]}', but the last reply {found}. Choose one of: {choices}."


def remake_return(episode: Episode, rule: str) -> bool:
    """Gives a stored episode the return of another rule, and says whether it is one that takes a rule.

    The rule that it was stored under gives back its first return, which an import's rewards need not add up to.
    """
    task_set = episode.env_spec.task_set
    is_settled_otherwise = episode.seat or (task_set and task_set.graders)
    if is_settled_otherwise or episode.status == "running" or episode.fault == "reward":
        return False
    first = episode.first_return if episode.return_rule else episode.total_reward
    rewards = [step.reward for step in episode.steps]
    made = make_return(rule, rewards, last_reply(episode) if episode.steps else None)
    if rule == GRADE and GRADE in episode.scores:
        made = episode.scores[GRADE].value
    own_rule = own_return_rule(episode)
    if rule == own_rule:
        episode.return_rule = episode.first_return = None
        # A fork that was played under its parent's new rule has had no first return.
        episode.total_reward = made if first is None and episode.fork_step is not None else first
    else:
        episode.return_rule, episode.first_return = rule, first
        # Some files hold only a return, which is then their one reward.
        is_only_reward = made is None and rule in OF_REWARDS and own_rule in OF_REWARDS
        episode.total_reward = first if is_only_reward else made
    fault = missing_return(episode) if math.isfinite(episode.total_reward or 0) else OVERFLOW
    if fault:
        raise RollbookError(f"Nothing was changed, because of episode {episode.id}. {fault}")
    return True
