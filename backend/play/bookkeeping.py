"""What a start, a step and an ending write into an episode."""

import math
import time
import uuid
from collections.abc import Sequence
from typing import Any

from rollbook.backend.core.environment import StepResult, takes_seed
from rollbook.backend.core.goals import goal_to_add, named_task
from rollbook.backend.core.grades import add_server_scores
from rollbook.backend.core.limits import DEFAULT_MAX_STEPS
from rollbook.backend.core.observations import steady
from rollbook.backend.core.policy import PolicyError, Turn, policy_seed
from rollbook.backend.core.returns import OF_REWARDS, as_reply, make_return, missing_return
from rollbook.backend.core.rewards import (
    BAD_REWARD,
    OVERFLOW,
    bad_final_reward,
    bad_reward_in,
    fail_if_void,
    not_finite,
    void_return,
)
from rollbook.backend.play import sides
from rollbook.db.errors import describe
from rollbook.db.jsontext import digest, snapshot
from rollbook.db.records import OWN_FAULTS, EnvSpec, Episode, Json, Message, PolicySpec, Score, Step, Usage
from rollbook.db.records.facts import fail
from rollbook.db.records.rules import return_rule_of

RESET_INFO = "reset_info"
"""In an episode's metadata: what its server said beside the first observation."""


def new_episode(spec: EnvSpec, player: PolicySpec, reset: Json, place: int = 0, **fields: Any) -> Episode:
    """An episode that is yet to be played. `place` is its seat's, in the order of play."""
    seed = reset.get("seed")
    if seed is not None and "policy_seed" not in fields:
        fields["policy_seed"] = policy_seed(seed, fields.get("attempt", 0), place)
    fields.setdefault("task", reset.get("task_id"))
    return Episode(env_spec=spec, policy_spec=player, reset=reset, seed=seed, **fields)


def unplayed(source: Episode) -> Episode:
    """Returns an episode with the same start and the same task as `source`."""
    of_start = ("env_spec", "reset", "seed", "reference", "return_rule")
    of_task = ("task", "instance", "family", "task_key")
    of_player = ("policy_spec", "policy_seed", "seat")
    return Episode(**{name: getattr(source, name) for name in (*of_start, *of_task, *of_player)})


def note_start(episodes: Sequence[Episode], result: StepResult[Json]) -> str:
    """Notes what a hand-written server said about a new game, and returns the goal that its player must be told."""
    spec, task = episodes[0].env_spec, episodes[0].task
    if not (spec.dialect or spec.goals) or not isinstance(result.observation, dict):
        return ""
    reply = as_reply(result.observation, result.info)
    for episode in episodes if spec.dialect else ():
        # A server that was asked for no task may choose one itself.
        episode.task = task or named_task(reply, spec.tasks)
        if result.info:
            episode.meta[RESET_INFO] = snapshot(result.info)
    return goal_to_add(spec, task, reply, result.observation)


def name_instance(episodes: Sequence[Episode], result: StepResult[Json], opening: Json) -> None:
    """Names the instance and family of a new game. A fork or a resumed game keeps those that it has."""
    if episodes[0].instance:
        return
    spec, seed = episodes[0].env_spec, episodes[0].seed
    instance, family = result.instance, result.family or result.instance
    if instance is None:
        seen = digest(steady(opening, spec))
        instance = (
            seen if spec.hidden_chance is False or seed is None or not takes_seed(spec) else f"{seen}#{seed}"
        )
        # Where we cannot know, attempts must share the seed too, but a split keeps equal openings together.
        family = result.family or (instance if spec.hidden_chance else seen)
        if spec.honours_seeds is False:
            instance = f"{seen}#{uuid.uuid4().hex[:12]}"
    for episode in episodes:
        episode.instance, episode.family = instance, family or ""


def set_step_limit(episodes: Sequence[Episode], opening: Json, asked: int | None) -> int:
    spec, stated = episodes[0].env_spec, opening.get("max_steps")
    own = stated if type(stated) is int and stated > 0 else spec.max_steps or DEFAULT_MAX_STEPS
    if asked is None and spec.profile:
        asked = spec.profile.max_steps
    if asked is None or asked == own:
        return own
    for episode in episodes:
        episode.step_limit = asked
    return asked


def add_step(episode: Episode, turn: Turn, result: StepResult[Json]) -> None:
    add_messages(episode, turn.messages)
    bad = bad_reward_in(result)
    reward = None if bad or result.reward is None else float(result.reward)
    step = Step(
        observation=episode.final_observation, action=turn.action, reward=reward, done=bool(result.done)
    )
    if result.info:
        step.info = snapshot(result.info)
    if said := episode.messages:
        step.message = next((at for at in reversed(range(len(said))) if said[at].role == "assistant"), None)
    episode.steps.append(step)
    if bad:
        void_return(episode, not_finite(bad))
    elif BAD_REWARD not in episode.meta:
        rewards = episode.total_reward, reward
        reply = as_reply(result.observation, result.info)
        episode.total_reward = make_return(return_rule_of(episode), rewards, reply)
        if not math.isfinite(episode.total_reward or 0):
            void_return(episode, OVERFLOW)


def add_messages(episode: Episode, messages: Sequence[Message]) -> None:
    """The episode keeps count of their tokens, cost and failed tries."""
    for message in messages:
        episode.messages.append(message)
        for name in ("prompt_tokens", "completion_tokens", "cost"):
            if name in message.meta:
                usage = episode.usage = episode.usage or Usage(started_at=episode.created_at)
                setattr(usage, name, (getattr(usage, name) or 0) + message.meta[name])
                usage.ended_at = time.time()
        if "unreadable" in message.meta:
            episode.meta["failed_tries"] = episode.meta.get("failed_tries", 0) + 1


def take_over_messages(episode: Episode, source: Episode) -> None:
    """Those behind the steps that `episode` has replayed. Each later call of one turn came with a result."""
    if episode.steps and (last := episode.steps[-1].message) is not None:
        calls = sum(step.message == last for step in episode.steps)
        episode.messages, episode.tools = source.messages[: last + calls], source.tools


def end(episodes: Sequence[Episode], result: StepResult[Json]) -> None:
    is_match = bool(episodes[0].seat)
    outcome = snapshot(sides.outcome(episodes, result.observation)) if is_match and result.done else {}
    if is_match:
        _void_both_or_neither(episodes, result, outcome)
    for episode in episodes:
        episode.status = "finished" if result.done and not result.truncated else "truncated"
        if result.done and result.success is not None:
            episode.success = bool(result.success)
        add_server_scores(episode)
        fail_if_void(episode)
        if why := missing_return(episode):
            fail(episode, "environment", why)
        if is_match:
            episode.final_observation = snapshot(result.observation)
            if result.done and BAD_REWARD not in episode.meta:
                _settle(episode, outcome)


def end_by_policy(episodes: Sequence[Episode], mover: Episode, error: PolicyError) -> None:
    """A model's own failure is a loss, with what it has earned so far. To the other seat it is the game's fault."""
    add_messages(mover, error.messages)
    fail(mover, error.fault, describe(error))
    is_own = mover.fault in OWN_FAULTS
    for other in episodes:
        if other is not mover:
            fail(other, "environment" if is_own else error.fault, describe(error))
    if is_own:
        add_server_scores(mover)
    tasks = mover.env_spec.task_set
    has_rewards = not mover.seat and BAD_REWARD not in mover.meta and (tasks is None or tasks.graders)
    if is_own and has_rewards and mover.env_spec.forfeit_return is not None:
        mover.total_reward = mover.env_spec.forfeit_return
    # A field that was never sent is no zero.
    if is_own and has_rewards and mover.total_reward is None and return_rule_of(mover) in OF_REWARDS:
        mover.total_reward = 0.0


def add_scores(episode: Episode, scores: dict[str, Score]) -> None:
    """The first is the return. If any grader failed, the episode is an error, and has none."""
    episode.scores = scores | {name: score for name, score in episode.scores.items() if name not in scores}
    for name, score in scores.items():
        if score.value is None:
            fail(episode, "grader", f"The grader {name} failed. {score.explanation}")
            return
    value = next(iter(scores.values())).value or 0.0
    episode.total_reward, episode.success = value, value >= 1
    if episode.steps:
        episode.steps[-1].reward = value


def _void_both_or_neither(episodes: Sequence[Episode], result: StepResult[Json], outcome: Json) -> None:
    for episode in episodes:
        if why := episode.meta.get(BAD_REWARD) or _why_no_return(episode, result, outcome):
            for each in episodes:
                void_return(each, why)


def _settle(episode: Episode, final: Json) -> None:
    episode.meta |= final.get("summary", {})
    episode.winner, episode.arena = _name(final["winner"]), _name(final.get("arena", episode.env))
    # A win by the opponent's forfeit is rated, but is no success: nothing was solved.
    episode.success = final["winner"] == episode.seat if episode.steps else None
    reward = final["rewards"][episode.seat]
    episode.total_reward = None if reward is None else float(reward)
    if episode.steps and reward is not None:
        last = episode.steps[-1]
        last.reward, last.done = _still_owed(episode, reward), True


def _name(given: object) -> str | None:
    return None if given is None else str(given)


def _still_owed(episode: Episode, final_reward: float) -> float:
    """The last step's reward, with which the steps add up to the seat's final reward."""
    return float(final_reward) - sum(step.reward or 0 for step in episode.steps[:-1])


def _why_no_return(episode: Episode, result: StepResult[Json], outcome: Json) -> str | None:
    if not result.done:
        return None
    if given := bad_reward_in(result) or bad_final_reward(outcome):
        return not_finite(given)
    reward = outcome["rewards"][episode.seat]
    return None if reward is None or math.isfinite(_still_owed(episode, reward)) else OVERFLOW
