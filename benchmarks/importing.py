"""Imports a 100 MB and a 1 GB chat file, while another process labels."""

import json
import random
import tempfile
import time
from pathlib import Path

import rollbook
from benchmarks.measure import cost_of


def write_chats(path: Path, size: int) -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 9))) for _ in range(20_000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    turns = [" ".join(chance.choices(words, weights, k=150)) for _ in range(2000)]
    with path.open("w") as file:
        while file.tell() < size:
            messages = [{"role": role, "content": chance.choice(turns)} for role in ("user", "assistant") * 2]
            file.write(json.dumps({"messages": messages}) + "\n")


def measure(folder: Path, megabytes: int) -> float:
    write_chats(folder / "chats.jsonl", megabytes * 10**6)
    waits = []
    with rollbook.Book(folder / "a.db") as book:
        book.add(rollbook.collect_episode("blackjack", None, lambda _: {"action": "Stick"}))

        def label() -> None:
            time.sleep(0.2)
            start = time.perf_counter()
            book.label("good", 1)
            waits.append(time.perf_counter() - start)

        cost = cost_of("import", folder / "chats.jsonl", "--db", folder / "a.db", meanwhile=label)
    rate = megabytes / cost.seconds
    print(
        f"{megabytes:5} MB: {rate:.1f} MB/s, peak {cost.megabytes:.0f} MB; {len(waits)} labels, slowest {max(waits):.2f} s"
    )
    return rate


if __name__ == "__main__":
    rates = []
    for size in (100, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            rates.append(measure(Path(scratch), size))
    print(f"The large file's rate is {rates[1] / rates[0]:.2f}x the small one's.")
