"""Writes Blackjack episodes as the run folder that `rollbook convert` reads."""

import os
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from rollbook.backend.envs.blackjack.env import ACTIONS
from rollbook.backend.gym.cards import is_blackjack
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.review.episodes import find_episodes
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import json_line
from rollbook.db.records import Episode, Json

_HELD_LINES = 5000


@dataclass
class RunFolder:
    episodes: Counter[int] = field(default_factory=Counter)
    """By the N of each step_N."""
    skipped: Counter[str] = field(default_factory=Counter)


def write_run_folder(db: Database, where: str, folder: Path, every: int = 10_000) -> RunFolder:
    """step_N gets the episodes that ended in the `every` training steps up to N. All is written, or nothing."""
    target = folder / "trajectories"
    if target.exists():
        raise RollbookError(f"{target} exists already. Remove it, or choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".part") as scratch:
            written = _write(db, where, Path(scratch, target.name), every)
            if not written.episodes:
                raise RollbookError(
                    f"No finished Blackjack episode matches '{where}'. Check with `rollbook ls`."
                )
            os.rename(Path(scratch, target.name), target)
    except OSError as error:
        raise RollbookError(f"Cannot write {target}: {error.strerror}. Choose another place.") from error
    return written


def _write(db: Database, where: str, parent: Path, every: int) -> RunFolder:
    written, held = RunFolder(), dict[int, list[bytes]]()
    guard = Guard.of_held_out(db)  # The folder is made into training rows.
    for count, episode in enumerate(find_episodes(db, where), 1):
        if reason := _why_not(episode) or guard.why_left_out(episode):
            written.skipped[reason] += 1
        else:
            step = -(-(episode.train_step or 0) // every) * every
            written.episodes[step] += 1
            held.setdefault(step, []).append(json_line(_record(episode)))
        if count % _HELD_LINES == 0:
            _append(parent, held)
    _append(parent, held)
    return written


def _append(parent: Path, held: dict[int, list[bytes]]) -> None:
    while held:
        step, lines = held.popitem()
        (folder := parent / f"step_{step}").mkdir(parents=True, exist_ok=True)
        (folder / "metrics.json").write_bytes(json_line({"global_step": step}))
        with (folder / "trajectories.jsonl").open("ab") as file:
            file.writelines(lines)


def _why_not(episode: Episode) -> str | None:
    if not is_blackjack(episode.env_spec):
        return "not Blackjack"
    if episode.status != "finished" or not episode.steps:
        return "not played to the end"
    return "a step is marked to be skipped" if "skip" in episode.marks.values() else None


def _record(episode: Episode) -> Json:
    observations = [*(step.observation for step in episode.steps), episode.final_observation]
    return {
        "text_states": [seen["text"] for seen in observations if seen],
        "actions": [ACTIONS.index(step.action["action"]) for step in episode.steps],
        "rewards": [step.reward or 0.0 for step in episode.steps],
        "dones": [step.done for step in episode.steps],
        "episode_return": episode.total_reward,
        # Gymnasium does not say, but by the rules of this game only a win pays.
        "episode_success": (episode.total_reward or 0) > 0,
    }
