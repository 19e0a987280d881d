"""What a process for each attempt costs: real runs on an instant endpoint, with and without Python tools.

Each kind of run is timed with few tasks and with many, so that their difference leaves out what is paid once.
"""

import gc
import os
import socket
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.collecting import PEERS, empty_database
from benchmarks.measure import serving
from benchmarks.tasks import _task_file
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from support.tools import rollbook

FEW, MANY, ROUNDS = 50, 550, 3
TARGET_MS = 10
TOOLS = """
import time
{imports}
with open("imports", "a") as file:
    file.write("x")
time.sleep({sleep})
seen = []

def setup(task):
    seen.append(task["id"])

def state():
    return {{"seen": seen}}

def note(text: str) -> int:
    seen.append(text)
    return len(seen)
"""
MODULES = {
    "no tools": "",
    "2 s to import": TOOLS.format(imports="", sleep=2),
    "the same, with pandas": TOOLS.format(imports="import pandas", sleep=2),
}


class _Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    """With those of its child processes. Other work on the machine changes this far less."""
    imports: int


def _processor_seconds() -> float:
    gc.collect()  # A child's time counts once it has ended, with the last reference to its tools.
    return sum(os.times()[:4])


def _run(source: str, count: int, url: str, concurrency: int, empty: bytes) -> _Cost:
    """Measures a whole `rollbook run`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (stored := folder / "a.db").write_bytes(empty)
        (folder / "imports").touch()
        (folder / "tools.py").write_text(source)
        options = ["--policy", "llm:instant", "--base-url", url, "--concurrency", concurrency, "--db", stored]
        options += ["--tools", "tools.py"] if source else []
        tasks = _task_file(folder, count)
        used = _processor_seconds()
        start = time.perf_counter()
        rollbook(folder, "run", tasks, "--grader", "contains", *options)
        seconds = time.perf_counter() - start
        used = _processor_seconds() - used
        with Database(stored) as db:
            if count_episodes(db, "success:true") != count // 2:
                raise SystemExit("The run went wrong.")
        return _Cost(seconds, used, len((folder / "imports").read_text()))


def _compare(url: str, concurrency: int, empty: bytes) -> None:
    each: dict[str, list[float]] = {name: [] for name in MODULES}
    used: dict[str, list[float]] = {name: [] for name in MODULES}
    imports = {}
    for _ in range(ROUNDS):
        for name, source in MODULES.items():
            few, many = (_run(source, count, url, concurrency, empty) for count in (FEW, MANY))
            each[name].append(1000 * (many.seconds - few.seconds) / (MANY - FEW))
            used[name].append(1000 * (many.processor_seconds - few.processor_seconds) / (MANY - FEW))
            imports[name] = many.imports
    baseline = statistics.median(each["no tools"])
    print(f"{concurrency} at once: ms an attempt, the median and range of {ROUNDS} rounds")
    for name, times in each.items():
        median = statistics.median(times)
        line = f"  {name:22} {median:5.1f} ({min(times):.1f} to {max(times):.1f})"
        line += f", processor {statistics.median(used[name]):4.1f}"
        if MODULES[name]:
            verdict = "holds" if median - baseline <= TARGET_MS else "MISSED"
            line += f"  {median - baseline:+.1f} <= {TARGET_MS} {verdict}; imports a run: {imports[name]}"
        print(line, flush=True)


def main() -> None:
    empty = empty_database()
    with serving(*PEERS, "model") as url:
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))).close()  # It has started.
        _run("", 2, url, 1, empty)  # Rollbook's own imports are not timed.
        for concurrency in (1, 8):
            _compare(url, concurrency, empty)


if __name__ == "__main__":
    main()
