"""Agents' episodes: importing, exporting and deleting tool chats of 100 KB, and playing a thousand steps."""

import json
import random
import sqlite3
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import accumulate
from pathlib import Path
from unittest.mock import patch

from benchmarks.collecting import PEERS, empty_database, stored_run
from benchmarks.measure import ROLLBOOK, compare, cost_of, report, serving
from benchmarks.peers import Quiz
from benchmarks.scale import export_ratio
from rollbook import Book, StepResult, collect_episode
from rollbook.backend.llm import chat_api, connection, endpoint
from rollbook.db.episodes.bodies import zstd
from rollbook.db.upkeep.backup import back_up

CHATS, CHAT_BYTES = 2000, 100_000
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Lets the agent {name} a file.",
            "parameters": {
                "type": "object",
                "properties": {"path": {"type": "string"}, "text": {"type": "string"}},
            },
        },
    }
    for name in ("read", "search", "edit", "run")
]


def chats_file(folder: Path) -> Path:
    """About 35 calls a chat. Words follow Zipf's law, and no two results are alike."""
    if (path := folder / "tool-chats.jsonl").exists():
        return path
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(2, 9))) for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = [" ".join(chance.choices(words, cum_weights=weights, k=12)) for _ in range(200_000)]

    def text(count: int) -> str:
        return "\n".join(chance.choices(lines, k=count))

    with path.open("w") as file:
        for _ in range(CHATS):
            messages, size = (
                [{"role": "system", "content": "\n".join(lines[:20])}, {"role": "user", "content": text(8)}],
                0,
            )
            while size < CHAT_BYTES - 4500:
                call_id, arguments = (
                    f"call_{chance.getrandbits(64):x}",
                    {"path": chance.choice(words), "text": text(2)},
                )
                function = {
                    "name": chance.choice(TOOLS)["function"]["name"],
                    "arguments": json.dumps(arguments),
                }
                call = {"id": call_id, "type": "function", "function": function}
                turn = [
                    {"role": "assistant", "content": text(3), "tool_calls": [call]},
                    {"role": "tool", "tool_call_id": call_id, "content": text(chance.randint(2, 50))},
                ]
                messages += turn
                size += len(json.dumps(turn))
            messages.append({"role": "assistant", "content": text(4)})
            file.write(json.dumps({"messages": messages, "tools": TOOLS}) + "\n")
    return path


def chats_database(folder: Path) -> Path:
    if not (db := folder / "imported-chats.db").exists():
        cost_of("import", chats_file(folder), "--db", db)
    return db


def bare_import(file: Path, db: Path) -> None:
    with closing(sqlite3.connect(db)) as store, store, file.open("rb") as lines:
        store.execute("CREATE TABLE body (data)")
        store.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0)")
        for number, line in enumerate(lines):
            texts = []
            for message in json.loads(line)["messages"]:
                texts.append(message["content"])
                texts += (call["function"]["arguments"] for call in message.get("tool_calls", ()))
            store.execute("INSERT INTO body VALUES (?)", (zstd().compress(line),))
            store.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, "\n".join(texts)))


def importing(folder: Path) -> float:
    file, empty = chats_file(folder), empty_database()

    def bare() -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            bare_import(file, Path(scratch) / "a.db")

    def ours() -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            (db := Path(scratch) / "a.db").write_bytes(empty)
            with Book(db) as book:
                assert book.import_file(file).episodes == CHATS

    print(f"{CHATS:,} chats, {file.stat().st_size / 1e6:.0f} MB")
    return compare({"A bare loop": bare, "Rollbook": ours}, rounds=3, warm_up=False)["Rollbook"]


def label_wait(folder: Path) -> dict[str, float]:
    """A label every 50 ms from this process, while `rollbook delete` works and then as often again."""
    db = back_up(chats_database(folder))
    with Book(db) as book:
        [own] = book.add(collect_episode("blackjack", None, lambda _: {"action": "Stick"}))

        def label() -> float:
            time.sleep(0.05)
            start = time.perf_counter()
            book.label("good", own)
            return time.perf_counter() - start

        label()
        busy, start = [], time.perf_counter()
        with subprocess.Popen([*ROLLBOOK, "delete", "--run", "1", "--yes", "--db", db]) as deletion:
            while deletion.poll() is None:
                busy.append(label())
        print(f"The deletion took {time.perf_counter() - start:.1f} s.")
        assert book.count() == 1
        idle = [label() for _ in busy]
    db.unlink()
    print(
        f"The slowest label took {max(idle) * 1000:.1f} ms when idle, and {max(busy) * 1000:.1f} ms meanwhile."
    )
    median = report({"Idle": idle, "While deleting": busy})["While deleting"]
    return {"median": median, "slowest": max(busy) / max(idle)}


def exporting(folder: Path) -> float:
    return export_ratio(chats_database(folder))


class Corridor:
    """Each step shows 100 bytes, so that a thousand of them make a chat of over 100 KB."""

    spec = Quiz.spec.model_copy(update={"name": "corridor"})

    def reset(self, seed: int | None = None, task_id: str | None = None) -> StepResult:
        self._room = 0
        return self.step({})

    def step(self, action: dict[str, object]) -> StepResult:
        self._room += 1
        return StepResult({"text": f"You are in room {self._room}. Go on?".ljust(100, ".")}, 0.0, False)


def _timed(owner: object, name: str, seconds: list[float]) -> AbstractContextManager[object]:
    function, latest = getattr(owner, name), [None]

    def call(*arguments: object, **options: object) -> object:
        start = time.thread_time()
        try:
            latest[0] = function(*arguments, **options)  # Freeing the one before is part of its cost.
            return latest[0]
        finally:
            seconds.append(time.thread_time() - start)

    return patch.object(owner, name, call)


def _own_seconds(url: str, steps: int) -> float:
    """The CPU time of 1,000 steps. Encoding is everything from the history to the request's bytes."""
    plan = {"model": {"base_url": url}, "episodes": 1000 // steps, "max_steps": steps, "concurrency": 1}
    run, encoding = stored_run(f"{__name__}:Corridor", policy="llm:brisk", **plan), []
    with (
        _timed(endpoint, "sendable", encoding),
        _timed(chat_api, "write_request", encoding),
        _timed(connection, "encode", encoding),
    ):
        start = time.process_time()
        run()
        assert len(encoding) == 3000
        return time.process_time() - start - sum(encoding)


def long_episode() -> float:
    """The endpoint is slow enough that every step is saved. The rounds mostly wait, so they run side by side."""
    with serving(*PEERS, "model") as url, ProcessPoolExecutor(6) as pool:
        seconds = list(pool.map(partial(_own_seconds, url), [100, 1000] * 3))
    return report({"In episodes of 100 steps": seconds[::2], "In one of 1,000": seconds[1::2]})[
        "In one of 1,000"
    ]
