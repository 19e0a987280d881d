"""The child process that stores a recorded run.

It reads JSON lines: the specs, then lists of episodes, then the ending. Without one, the run was interrupted.
"""

import math
import secrets
import sys
from collections.abc import Iterator
from typing import Any

from rollbook.backend.core.rewards import (
    LONGEST_SHOWN,
    OVERFLOW,
    fail_if_void,
    not_finite,
    shown_if_bad,
    void_return,
)
from rollbook.backend.envs.blackjack.env import ACTIONS
from rollbook.backend.gym import cards
from rollbook.db.database import Database
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.episodes.packing import Packed, pack
from rollbook.db.errors import RollbookError, describe
from rollbook.db.jobs import Progress
from rollbook.db.jobs.leases import Lease
from rollbook.db.jsontext import decode
from rollbook.db.records import MAX_INTEGER, EnvSpec, Episode, Json, PolicySpec, Step

BATCH_EPISODES = 2000


class _Packer:
    def __init__(self, run_id: int, header: Json) -> None:
        self._run_id, self._index = run_id, 0
        self._env, self._policy = EnvSpec(**header["env"]), PolicySpec(**header["policy"])
        self._table = cards.Table() if cards.is_blackjack(self._env) else None
        self._key = secrets.token_hex(6)
        self.refused, self.refusal = 0, ""
        self.bad_reward = ""
        """The first error of that kind, for the run to show while training goes on."""

    def packed(self, batch: list[Any]) -> Iterator[Packed]:
        for sent in batch:
            try:
                yield pack(self._episode(*sent))
                self._index += 1
            except (RollbookError, ValueError) as error:
                self.refused, self.refusal = self.refused + 1, describe(error)

    def _episode(
        self,
        reset: Json | None,
        observations: list[Any],
        actions: list[Any],
        rewards: list[float | str],
        train_step: int,
        done: bool,
        truncated: bool,
        success: bool | None,
    ) -> Episode:
        if self._table:
            observations = [self._table.show(*hands) for hands in observations]
            actions = [ACTIONS[action] for action in actions]
        bad = [reward if isinstance(reward, str) else shown_if_bad(reward) for reward in rewards]
        steps = [
            Step(observation=seen, action={"action": action}, reward=None if given else float(reward))
            for seen, action, reward, given in zip(observations, actions, rewards, bad, strict=False)
        ]
        steps[-1].done = done
        seed = (reset or {}).get("seed")
        # An instance of its own: equal openings have different luck, and must not be rated as a match.
        instance = f"{self._key}/{self._index}"
        episode = Episode(
            env_spec=self._env,
            policy_spec=self._policy,
            reset=reset or {},
            seed=seed if seed is not None and seed <= MAX_INTEGER else None,
            instance=instance,
            family=instance,
            train_step=train_step,
            run=self._run_id,
            run_index=self._index,
            steps=steps,
            final_observation=observations[-1],
            status="truncated" if truncated else "finished",
            success=success,
        )
        total = sum(step.reward or 0.0 for step in steps)
        if given := next(filter(None, bad), None):
            void_return(episode, not_finite(given[:LONGEST_SHOWN]))
        elif not math.isfinite(total):
            void_return(episode, OVERFLOW)
        else:
            episode.total_reward = total
        fail_if_void(episode)
        self.bad_reward = self.bad_reward or episode.error or ""
        return episode


def _store(db: Database, lease: Lease, messages: Iterator[Any]) -> None:
    ending: Json = {"status": "interrupted", "unfinished": 0, "lost": 0}
    if (header := next(messages, None)) is None:
        lease.release("interrupted")
        return
    packer = _Packer(lease.run.id, header)
    for message in messages:
        if isinstance(message, dict):
            ending = message
            break
        for start in range(0, len(message) or 1, BATCH_EPISODES):
            batch = list(packer.packed(message[start : start + BATCH_EPISODES]))
            lease.store(batch, Progress(message=packer.bad_reward))
        catch_up(db)
    left_out = {
        "Episodes left out for being under way when recording began or ended: {:,}.": ending["unfinished"],
        "Episodes lost with a value that is not JSON: {:,}.": ending["lost"],
        "Episodes that could not be stored: {:,}.": packer.refused,
    }
    notes = [note.format(count) for note, count in left_out.items() if count]
    lease.release(ending["status"], " ".join([*notes, packer.refusal]).strip())


def main(path: str, run_id: int) -> None:
    # A killed trainer may leave half a line.
    messages = (decode(line) for line in sys.stdin.buffer if line.endswith(b"\n"))
    with Database(path) as db:
        lease = Lease(db, run_id)
        try:
            _store(db, lease, messages)
        except Exception as error:
            lease.release("failed", describe(error))
            raise


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]))
    except RollbookError as failure:
        sys.exit(f"Recording stopped: {failure}")
