"""Replays stored actions, to see whether they still earn what they did."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from rollbook.backend.core.environment import EnvError, Environment, Refused, Unreachable, close_env
from rollbook.backend.core.observations import Diverged, need_same_observation
from rollbook.backend.core.policy import BadAnswer, Player
from rollbook.backend.core.rewards import same_reward
from rollbook.backend.formats.shapes.unread import NO_OBSERVATIONS
from rollbook.backend.jobs.job import Job, OnProgress
from rollbook.backend.play.bookkeeping import unplayed
from rollbook.backend.play.origins import Origin, is_observed, open_first, origin_key, origins, whole_match
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.review.episodes import count_episodes, find_episodes
from rollbook.backend.scoring.grading import calls_a_model
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.records import OWN_FAULTS, EnvSpec, Episode, Json, Seat
from rollbook.db.records.rules import GRADE, return_rule_of


@dataclass
class Verification:
    """Every matching episode is in exactly one of `reproduced`, `changed` and `skipped`."""

    reproduced: int = 0
    changed: dict[int, str] = field(default_factory=dict)
    """By episode id, what is different now."""
    skipped: Counter[str] = field(default_factory=Counter)
    """By reason, how many could not be replayed."""
    reworded: int = 0
    """How many of the reproduced saw other observations on the way."""


class _Recorded:
    """A policy that takes a stored episode's actions, whatever it sees."""

    def __init__(self, source: Episode) -> None:
        self.spec, self._steps = source.policy_spec, source.steps

    def start(self, env: EnvSpec, seed: int) -> Player:
        steps = iter(self._steps)

        def play(observation: Json) -> Json:
            if (step := next(steps, None)) is None:
                raise BadAnswer("The game now asks for a move that was never made.")
            return step.action

        return play


def play_again(env: Environment, sources: Sequence[Episode]) -> list[Episode]:
    """`sources` is one episode, or both seats of a match. Raises if the environment fails."""
    again, moves = [unplayed(source) for source in sources], sum(len(source.steps) for source in sources)
    if sources[0].seat and {source.seat for source in sources} != seats_of(env, sources[0]).keys():
        raise EnvError("The stored seats of its match are not all of the environment's seats.")
    rollout = Rollout(env, again, {source.seat: _Recorded(source) for source in sources}, moves)
    rollout.recall(sources[0])
    rollout.run()
    if again[0].fault in ("environment", "user"):
        raise EnvError(again[0].error)
    return again


def need_reproduced(env: Environment, sources: Sequence[Episode]) -> None:
    """Raises `Diverged`. Equal openings do not show that the luck after them is equal, so all of it is played."""
    try:
        again = play_again(env, sources)[0]
    except Refused as refusal:
        raise Diverged(str(refusal)) from None
    if change := observation_change(sources[0], again) or reward_change(sources[0], again):
        raise Diverged(change)


def seats_of(env: Environment, episode: Episode) -> dict[str, Seat]:
    profile = episode.env_spec.profile
    return {name: Seat() for name in profile.seats.values()} if profile and profile.seats else env.spec.seats


def _has_earned_return(episode: Episode) -> bool:
    """The return of a model that gave no answer comes from Rollbook, so no replay gives it."""
    return episode.total_reward is not None and episode.fault not in OWN_FAULTS


def reward_change(then: Episode, now: Episode) -> str | None:
    # Some files hold only a return.
    stepwise = any(step.reward is not None for step in then.steps)
    for number, (old, new) in enumerate(zip(then.steps, now.steps, strict=False), 1):
        if stepwise and not same_reward(old.reward, new.reward):
            return f"Step {number} earned {old.reward} then, and {new.reward} now."
    if now.error:
        return now.error
    if len(now.steps) < len(then.steps):
        return f"It now ends after {len(now.steps)} of its {len(then.steps)} steps."
    # With no grade, a return depends on whether the server's other games had one.
    is_ungraded = return_rule_of(then) == GRADE and GRADE not in then.scores | now.scores
    if _has_earned_return(then) and not is_ungraded and not same_reward(then.total_reward, now.total_reward):
        return f"The return was {then.total_reward}, and is now {now.total_reward}."
    return None


def observation_change(then: Episode, now: Episode) -> str | None:
    try:
        for number, (old, new) in enumerate(zip(then.steps, now.steps, strict=False)):
            need_same_observation(old.observation, new.observation, number, then.env_spec)
        if then.final_observation is not None and then.status != "error" and not now.error:
            need_same_observation(
                then.final_observation, now.final_observation, len(now.steps), then.env_spec
            )
    except Diverged as difference:
        return str(difference)
    return None


def verify(
    db: Database,
    where: str = "",
    *,
    url: str | None = None,
    on_progress: OnProgress | None = None,
) -> Verification:
    """`url` is where to replay every episode, in place of its own environment."""
    job = Verifying(db, where, url)
    if (state := job.run(on_progress)).status != "finished":
        raise job.error or RollbookError(f"Verifying was stopped after {state.done:,} episodes.")
    return job.found


class Verifying(Job[Episode]):
    kind = "verify"

    def __init__(self, db: Database, where: str, url: str | None) -> None:
        super().__init__(db, where, count_episodes(db, where))
        self.found = Verification()
        self._url, self._closing = url, ExitStack()
        self._origins: dict[tuple[object, ...], tuple[Origin, ...]] = {}
        self._open: tuple[object, Environment] | None = None
        self._down: dict[tuple[Origin, ...], str] = {}
        self._last_played: dict[int | None, Episode] = {}

    def items(self) -> Iterable[Episode]:
        return find_episodes(self.db, self.subject)

    def work(self) -> None:
        with self._closing:
            super().work()

    def do(self, episode: Episode) -> None:
        self.done += 1
        if reason := _why_not(episode):
            self.found.skipped[reason] += 1
            return
        try:
            again = self._again(episode)
        except EnvError as error:
            self.found.skipped[f"{episode.env}: {error}"] += 1
            return
        rewards, observations = reward_change(episode, again), observation_change(episode, again)
        if rewards is None:
            self.found.reproduced += 1
            self.found.reworded += observations is not None
        elif episode.reset.get("seed") is None and episode.env_spec.hidden_chance is not False:
            self.found.skipped["played without a seed"] += 1
        else:
            self.found.changed[episode.id or 0] = f"{rewards} {observations or ''}".strip()

    def _again(self, episode: Episode) -> Episode:
        """A match is played once for both of its seats."""
        if episode.id not in self._last_played:
            sources = whole_match(self.db, episode)
            played = play_again(self._env(episode), sources)
            self._last_played = {source.id: again for source, again in zip(sources, played, strict=True)}
        return self._last_played[episode.id]

    def _env(self, episode: Episode) -> Environment:
        """One is open at a time, since two may need a server's only slot. One that is down is waited for once."""
        key = origin_key(episode)
        if key not in self._origins:
            self._origins[key] = origins(self.db, episode, self._url, imports_code=True)
        targets, profile = self._origins[key], episode.env_spec.profile
        if targets in self._down:
            raise Unreachable(self._down[targets])
        if self._open is None or self._open[0] != (targets, profile):
            self._open = None
            self._closing.close()
            try:
                env = open_first(targets, profile)
            except Unreachable as error:
                self._down[targets] = str(error)
                raise
            self._closing.callback(close_env, env)
            self._open = (targets, profile), env
        return self._open[1]


def _why_not(episode: Episode) -> str | None:
    task_set = episode.env_spec.task_set
    is_judged = task_set and any(map(calls_a_model, task_set.graders))
    is_judged = is_judged or any(score.first_opinion is not None for score in episode.scores.values())
    has_written = task_set and any(step.action.get("tool_name") in task_set.shared for step in episode.steps)
    reasons = {
        "still running": episode.status == "running",
        "an edited copy": episode.meta.get("edited"),
        "its server ignores seeds": episode.env_spec.honours_seeds is False,
        "a model graded it, and would be paid again": is_judged,
        "its calls may have written to a shared server, and are not sent again": has_written,
        "imported from a log without its observations": NO_OBSERVATIONS in episode.unread,
        "a chat with no environment": not is_observed(episode),
        "no reward is stored": not _has_earned_return(episode)
        and all(s.reward is None for s in episode.steps),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
