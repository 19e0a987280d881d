"""The exact return of imitating won episodes, and of imitating sound steps, over five seeds."""

import json
import random
import re
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

from rollbook import EnvSpec, Refused, StepResult
from rollbook.backend.analysis.strategy import imitation_return
from rollbook.backend.exporting.export import Export
from rollbook.db.database import Database
from support.servers import serve_ours
from support.tools import play

Counts = dict[object, Counter[str]]


class Pig:
    """Roll a die to add to the pot, or bank it. A one loses the pot."""

    instant = True
    spec = EnvSpec(
        name="pig",
        action_schema={"properties": {"move": {"enum": ["roll", "bank"]}}, "required": ["move"]},
        hidden_chance=True,
    )

    def reset(self, seed: int | None = None, task_id: str | None = None) -> StepResult:
        self._dice = random.Random(seed)
        self._pot = self._dice.randint(2, 30)
        return StepResult({"pot": self._pot})

    def step(self, action: dict) -> StepResult:
        if action.get("move") not in ("roll", "bank"):
            raise Refused("Roll or bank.")
        if action["move"] == "roll":
            roll = self._dice.randint(1, 6)
            self._pot = 0 if roll == 1 else self._pot + roll
        done = action["move"] == "bank" or not 0 < self._pot < 40
        return StepResult({"pot": self._pot}, self._pot * done, done, success=self._pot > 0)


def taught(db: Database, situation: Callable[[str], object], where: str, steps: str) -> Counts:
    """How often the exported file gives each answer, read from its text as a trainer would see it."""
    counts: Counts = defaultdict(Counter)
    for line in b"".join(Export(db, where, "prompt-completion", steps=steps).download()).splitlines():
        row = json.loads(line)
        counts[situation(row["prompt"][-1]["content"])][row["completion"][0]["content"][8:-9]] += 1
    return dict(counts)


def share(counts: Counts, situation: object, action: str, choices: int) -> float:
    return counts[situation][action] / counts[situation].total() if situation in counts else 1 / choices


def hand(text: str) -> object:
    total, card = re.search(r"Total: (\d+).*Card: (\d+)", text, re.S).groups()
    return int(total), "usable" in text, int(card)


def square(text: str) -> int:
    return int(re.search(r"observation: (\d+)", text)[1])


def pot(text: str) -> int:
    return int(text.split()[-1])


def lake_return(counts: Counts) -> float:
    import gymnasium

    table, value = gymnasium.make("FrozenLake-v1").unwrapped.P, [0.0] * 16
    for _ in range(100):  # The environment's step limit.
        value = [
            sum(
                share(counts, at, str(action), 4) * chance * (reward + value[after] * (not done))
                for action in range(4)
                for chance, after, reward, done in table[at][action]
            )
            for at in range(16)
        ]
    return value[0]


def pig_return(counts: Counts) -> float:
    @cache
    def value(held: int) -> float:
        rolls = 0 if held >= 40 else share(counts, held, "roll", 2)
        return (
            held if not rolls else (1 - rolls) * held + rolls * sum(value(held + n) for n in range(2, 7)) / 6
        )

    return statistics.fmean(map(value, range(2, 31)))


def compare(
    env: str, policy: str, episodes: int, situation: Callable, exact: Callable, seed: int
) -> list[float]:
    """The returns of imitating everything, won episodes and sound steps."""
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder) / "a.db") as db:
        play(db, env, policy=policy, episodes=episodes, seed=seed * 1_000_000)
        return [
            exact(taught(db, situation, *asked))
            for asked in (("", "all"), ("return>0", "all"), ("", "sound"))
        ]


def main() -> None:
    with serve_ours(Pig) as url:
        for name, *case in (
            ("Blackjack", "blackjack", "noisy", 10_000, hand, imitation_return),
            ("Blackjack", "blackjack", "random", 50_000, hand, imitation_return),
            ("FrozenLake", "gym:FrozenLake-v1", "random", 5000, square, lake_return),
            ("Pig, over the wire", url, "random", 3000, pot, pig_return),
        ):
            columns = zip(*(compare(*case, seed) for seed in range(5)), strict=True)
            cells = [f"{statistics.fmean(c):+.4f} ({min(c):+.3f} to {max(c):+.3f})" for c in columns]
            print(
                f"{name}, {case[2]:,} {case[1]}: everything {cells[0]}, won {cells[1]}, sound {cells[2]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
