"""Finds out what a seed means to somebody else's environment: whether it is honoured, and whether it matters."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import combinations, islice, product
from typing import Any

from rollbook.backend.core.actions import legal_actions
from rollbook.backend.core.environment import EnvError, EnvFactory, Environment, Refused, Stateful, close_env
from rollbook.backend.core.observations import Diverged, need_same_observation, same_value, steady
from rollbook.backend.core.policy import Turn
from rollbook.backend.play.bookkeeping import unplayed
from rollbook.backend.play.origins import whole_match
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.play.verify import need_reproduced
from rollbook.db.database import Database
from rollbook.db.episodes.instances import note_seeds_alike, shared_openings, shared_starts
from rollbook.db.episodes.queries import load_episodes
from rollbook.db.errors import ProfileError
from rollbook.db.records import Episode, Json

OPENINGS = 7
"""A server that tosses a coin at each reset passes them all once in 64 times."""
PLAYS = 3
MOVES = 3
SECONDS = 5
"""After which no further game is started, once two have been compared."""
STARTS_COMPARED = 200
PLAYS_COMPARED = 8
PLAYS_REPEATED = 3
SEEDS_THAT_PROVE = 8
"""A game that one toss of a coin decides is won under them all once in 128 times."""
SPARE_SEEDS = range(10**6, 10**6 + 40)
# A state keeps books on its session too, which say nothing about the game.
_BOOKKEEPING = re.compile(r"(.*_)?(id|uuid|time|timestamp|at|elapsed|seconds|count|resets|episodes?)")
Trace = list[tuple[str, Json]]


def difference_in_plays(start: Callable[[], Rollout]) -> str:
    """Starts one game several times. Returns what differed between them, or nothing.

    Openings come first, since a move may have to wait for an engine's answer.
    """
    if difference := _difference(lambda: opening(start()), OPENINGS):
        return difference
    # A hand-written server's list of legal actions may hold no whole action, and it scores whatever it is sent.
    if start().episodes[0].env_spec.dialect:
        return ""
    return _difference(lambda: _answers(start()), PLAYS)


def _difference(look: Callable[[], Trace], times: int) -> str:
    deadline, first = time.monotonic() + SECONDS, look()
    for _ in range(times - 1 if first else 0):
        for (what, one), (_, other) in zip(first, look(), strict=False):
            if path := _differing_field(one, other):
                return f"one seed gave two different values of '{path}' in {what}"
        if time.monotonic() > deadline:
            break
    return ""


def _differing_field(one: Json, other: Json) -> str:
    for name in one | other:
        mine, its = one.get(name), other.get(name)
        if not same_value(mine, its):
            inner = _differing_field(mine, its) if isinstance(mine, dict) and isinstance(its, dict) else ""
            return f"{name}.{inner}" if inner else name
    return ""


def opening(rollout: Rollout) -> Trace:
    """The first observation, and the state behind it."""
    rollout.reset()
    spec = rollout.episodes[0].env_spec
    seen = [("the first observation", steady(rollout.result.observation, spec))]
    if isinstance(rollout.env, Stateful):
        with suppress(EnvError):
            seen.append(("the server's state", _without_bookkeeping(steady(rollout.env.state(), spec))))
    return seen


def _answers(rollout: Rollout) -> Trace:
    rollout.reset()
    spec = rollout.episodes[0].env_spec
    return [("the answer to the same moves", steady(after, spec)) for after in first_moves(rollout)]


def first_moves(rollout: Rollout) -> Iterator[Json]:
    """The observation after each of a few moves. They come only from a list of legal ones, so no tool is called."""
    for _ in range(MOVES):
        spec = rollout.to_move.env_spec
        legal = None if spec.tools else legal_actions(spec.action_schema, rollout.result.observation)
        if rollout.over or not legal:
            return
        rollout.act(Turn(legal[0]))
        yield rollout.result.observation


def _without_bookkeeping(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    return {
        name: _without_bookkeeping(value) for name, value in state.items() if not _BOOKKEEPING.fullmatch(name)
    }


def difference_in_episodes(db: Database, run_id: int) -> str:
    """Looks among the stored episodes for two with one seed and the same actions, which saw different things."""
    for ids in shared_starts(db, run_id, STARTS_COMPARED):
        with db.read() as connection:
            episodes = list(load_episodes(db, connection, ids[-PLAYS_COMPARED:]))
        for one, other in combinations(episodes, 2):
            if run_id in (one.run, other.run) and _contradict(one, other):
                return f"episodes {one.id} and {other.id} had one seed and the same actions, and saw different things"
    return ""


def _contradict(one: Episode, other: Episode) -> bool:
    try:
        for number, (step, its) in enumerate(zip(one.steps, other.steps, strict=False)):
            need_same_observation(step.observation, its.observation, number, one.env_spec)
            if step.action != its.action:
                return False
        if len(one.steps) == len(other.steps) and not (one.error or other.error):
            need_same_observation(
                one.final_observation, other.final_observation, len(one.steps), one.env_spec
            )
    except Diverged:
        return True
    return False


def join_equal_games(db: Database, run_id: int, open_env: EnvFactory) -> None:
    """Makes one task of seeds that open alike, if the game proves to have no chance and no secret.

    The best games are played again under other seeds. One difference ends the search, and joins nothing.
    """
    groups = sorted(shared_openings(db, run_id), key=len, reverse=True)
    if not groups:
        return
    alike: list[int] = []
    deadline = time.monotonic() + SECONDS
    with suppress(EnvError, ProfileError, Refused), ExitStack() as stack:
        env = open_env()
        stack.callback(close_env, env)
        for ids in groups:
            with db.read() as connection:
                best = list(load_episodes(db, connection, ids[:PLAYS_REPEATED]))
                sample = load_episodes(db, connection, [*ids[:PLAYS_COMPARED], *ids[-PLAYS_COMPARED:]])
                seeds = {episode.seed for episode in sample if episode.seed is not None}
            telling = [whole_match(db, episode) for episode in best if _would_show_a_secret(episode)]
            if not alike:
                # The largest group must prove it, with other seeds that open alike if its own are too few.
                if not telling:
                    return
                start = _start(env, telling[0])
                spare = (seed for seed in SPARE_SEEDS if _start(env, _under(seed, telling[0])) == start)
                seeds.update(islice(spare, max(0, SEEDS_THAT_PROVE - len(seeds))))
                if len(seeds) < SEEDS_THAT_PROVE:
                    return
            if not alike or time.monotonic() < deadline:
                for match, seed in product(telling, sorted(seeds)):
                    if _start(env, _under(seed, match)) != _start(env, match):
                        return
                    need_reproduced(env, _under(seed, match))
            alike += ids
        note_seeds_alike(db, alike)


def _would_show_a_secret(episode: Episode) -> bool:
    """Wrong guesses may be answered alike, whatever the secret is. A win is not, nor a game of legal moves."""
    if episode.status == "error" or not episode.steps:
        return False
    if episode.success or (episode.success is None and (episode.steps[-1].reward or 0) >= 1):
        return True
    spec, first = episode.env_spec, episode.steps[0].observation or {}
    return len(episode.steps) >= MOVES and bool(legal_actions(spec.action_schema, first))


def _under(seed: int, match: list[Episode]) -> list[Episode]:
    return [each.model_copy(update={"seed": seed, "reset": each.reset | {"seed": seed}}) for each in match]


def _start(env: Environment, match: list[Episode]) -> list[Json]:
    """Returns the first observation and the state, which may well repeat the seed."""
    trace = opening(Rollout(env, [unplayed(episode) for episode in match]))
    return [seen | {"seed": None} for _, seen in trace]
