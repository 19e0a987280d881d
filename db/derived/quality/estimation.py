"""Works out, and stores, the quality of every move and episode of an environment."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rollbook.db.database import Database
from rollbook.db.derived.quality import stored
from rollbook.db.derived.quality.values import Estimate, Seen, estimate
from rollbook.db.episodes.packing import BAD_REWARD, UNPACKED, WITH_BODY, unpack
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jsontext import canonical, digest
from rollbook.db.records import Episode, Json
from rollbook.db.records.openings import without_clocks
from rollbook.db.sql import REPAIRING, VISIBLE

RECURRING_SHARE = 0.5
"""Moves are judged only where at least this share of them was played more than once."""
MAX_MOVES = 500_000
LARGEST_REWARD = 1e100
"""The estimates add up squares, which must stay within a float."""


@dataclass(frozen=True)
class Finding:
    env: str
    moves: int
    """How many different moves were estimated. None are where situations do not recur."""
    grouped: int
    """Episodes that have other attempts at their instance."""
    left_out: int = 0
    """Episodes whose rewards cannot enter an estimate."""

    def __str__(self) -> str:
        if not self.left_out:
            return self._estimated()
        return (
            f"{self._estimated()} Episodes left out of the estimates of moves, for a reward that is "
            f"no finite number or beyond ±{LARGEST_REWARD:g}: {self.left_out:,}."
        )

    def _estimated(self) -> str:
        if self.moves:
            return f"{self.env}: situations recur, and {self.moves:,} different moves were estimated."
        if self.grouped:
            return f"{self.env}: situations do not recur, so {self.grouped:,} attempts were ranked within their instances."
        return (
            f"{self.env}: nothing can be estimated, since neither situations nor instances recur. "
            "Play more episodes, or more attempts of each."
        )


def situation_of(observation: Json, fields: Sequence[str]) -> str:
    if fields and all(name in observation for name in fields):
        return digest([observation[name] for name in fields])
    return digest(without_clocks(observation))


def moves_of(episode: Episode, fields: Sequence[str]) -> list[tuple[str, str]]:
    """Each step's situation and action. A chat has no situations, nor has a task, whose state is all that was said."""
    if episode.env_spec.task_set or any(step.observation is None for step in episode.steps):
        return []
    fields = fields or episode.env_spec.situation
    return [
        (situation_of(step.observation or {}, fields), canonical(step.action).decode())
        for step in episode.steps
    ]


def analyse(
    db: Database, env: str, situation: Sequence[str] | None = None, on_progress: Callable[[int], object] = int
) -> Finding:
    """`situation` names the observation's fields that matter, and is remembered. Empty restores the default."""
    stamp = stored.stamp_of(db, env)
    fields = stored.situation_fields(db, env) if situation is None else list(situation)
    if situation:
        _need_fields(db, env, fields)
    seen, left_out = _count_transitions(db, env, fields, on_progress)
    visits = [sum(each.visits.values()) for each in seen.values()]
    recurs = visits and sum(count for count in visits if count > 1) >= RECURRING_SHARE * sum(visits)
    estimates = estimate(seen) if recurs else {}
    stored.store_moves(
        db, env, [(*move, e.value, e.error, e.visits, e.verdict, e.best) for move, e in estimates.items()]
    )
    stored.store_episodes(db, env, _episode_rows(db, env, fields, estimates))
    stored.finish(db, env, stamp, fields)
    return Finding(env, len(estimates), stored.count_ranked(db, env), left_out)


def _ended(db: Database, env: str) -> Iterator[Episode]:
    """Yields those of one instance together."""
    sql = f"""
        SELECT {UNPACKED} FROM episode e {WITH_BODY}
        WHERE e.env = ? AND e.status != 'running' AND coalesce(e.branch, '') NOT IN {REPAIRING} AND {VISIBLE}
        ORDER BY e.task_key, e.id"""
    with db.read() as connection:
        for row in connection.run(sql, env):
            yield unpack(row, connection, db.specs)[0]


def _count_transitions(
    db: Database, env: str, fields: list[str], on_progress: Callable[[int], object]
) -> tuple[dict[tuple[str, str], Seen], int]:
    """What followed each move, and how many episodes were left out."""
    seen: dict[tuple[str, str], Seen] = defaultdict(Seen)
    left_out = 0
    for _, group in groupby(enumerate(_ended(db, env)), key=lambda each: each[1].instance):
        paths: set[int] = set()
        for number, episode in group:
            on_progress(number)
            moves = moves_of(episode, fields)
            if moves and not _has_usable_rewards(episode):
                left_out += 1
                continue
            # One seed and the same actions meet the same luck again, which is no new evidence.
            path = hash((episode.id if episode.seed is None else -episode.seed, episode.seat))
            for move, step, after in zip(
                moves, episode.steps, _next_situations(episode, moves, fields), strict=False
            ):
                if (path := hash((path, move))) not in paths:
                    paths.add(path)
                    reward, counted = step.reward or 0.0, seen[move]
                    counted.visits[after] += 1
                    counted.rewards[after] += reward
                    counted.squares += reward**2
            if len(seen) > MAX_MOVES:
                return {}, left_out
    return seen, left_out


def _has_usable_rewards(episode: Episode) -> bool:
    if BAD_REWARD in episode.meta:
        return False
    return all(abs(step.reward or 0) <= LARGEST_REWARD for step in episode.steps)


def _next_situations(episode: Episode, moves: list[tuple[str, str]], fields: list[str]) -> list[str | None]:
    """An episode that was cut off, or that broke, would have gone on: its last step leads somewhere."""
    following: list[str | None] = [situation for situation, _ in moves[1:]]
    if episode.status == "finished":
        return [*following, None]
    if episode.final_observation is None or episode.seat:
        return following
    return [*following, situation_of(episode.final_observation, fields or episode.env_spec.situation)]


def _episode_rows(
    db: Database, env: str, fields: list[str], estimates: dict[tuple[str, str], Estimate]
) -> Iterator[tuple[int | None, int, int]]:
    for episode in _ended(db, env) if estimates else ():
        if moves := moves_of(episode, fields):
            verdicts = [estimates[move].verdict if move in estimates else "unknown" for move in moves]
            yield episode.id, verdicts.count("mistake"), verdicts.count("unknown") + verdicts.count("leading")


def _need_fields(db: Database, env: str, fields: list[str]) -> None:
    observation = next((e.steps[0].observation for e in _ended(db, env) if e.steps), None) or {}
    for name in fields:
        if name not in observation:
            raise RollbookError(
                f"An observation of {env} has no field '{name}'. {suggest(name, observation)}"
            )
