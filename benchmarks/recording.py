"""Recording should slow the example's PPO training by less than 10%."""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import compare
from examples.train_blackjack import new_model
from rollbook import RecordCallback


def train(steps: int, db: Path | None, cpu_seconds: list[float]) -> None:
    start = time.process_time()
    new_model().learn(steps, callback=RecordCallback(db) if db else None)
    cpu_seconds.append(time.process_time() - start)


def main(db: Path, steps: int) -> None:
    plain: list[float] = []
    recorded: list[float] = []
    cases = {
        f"PPO, {steps:,} steps": partial(train, steps, None, plain),
        "recorded, until all is stored": partial(train, steps, db, recorded),
    }
    compare(cases, rounds=3)
    ratio = statistics.median(recorded[1:]) / statistics.median(plain[1:])
    print(f"CPU time of the training process, without the writer's: {ratio:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "rollbook.db"), int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
