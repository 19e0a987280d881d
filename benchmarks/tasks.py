"""A task file from start to end: read, checked, stored, played on an instant endpoint and graded."""

import json
import tempfile
from pathlib import Path

from benchmarks import peers
from benchmarks.collecting import CONNECTIONS, PEERS, empty_database
from benchmarks.measure import compare, cost_of, serving
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from support.tools import rollbook


def _task_file(folder: Path, count: int) -> Path:
    rows = ({"input": f"Is {n} even?", "target": "no" if n % 2 else "yes"} for n in range(count))
    (path := folder / f"tasks-{count}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def _command(path: Path, url: str, db: Path) -> list[object]:
    model = ["--policy", "llm:instant", "--base-url", url, "--concurrency", CONNECTIONS]
    return ["run", path, "--grader", "contains", *model, "--db", db]


def speed(count: int = 1000) -> float:
    """Both are called in this process, so neither's imports are timed."""
    empty = empty_database()
    with serving(*PEERS, "model") as url, tempfile.TemporaryDirectory() as scratch:
        path = _task_file(Path(scratch), count)

        def ours() -> None:
            with tempfile.TemporaryDirectory() as folder:
                (stored := Path(folder) / "a.db").write_bytes(empty)
                rollbook(folder, *_command(path, url, stored))
                with Database(stored) as db:
                    if count_episodes(db, "success:true") != count // 2:
                        raise SystemExit("The run went wrong.")

        ours()
        peers.inspect_tasks(url, _task_file(Path(scratch), 2), CONNECTIONS)
        cases = {"Rollbook": ours, "Inspect AI": lambda: peers.inspect_tasks(url, path, CONNECTIONS)}
        return compare(cases, rounds=3, warm_up=False)["Inspect AI"]


def memory(folder: Path) -> float:
    peaks = []
    with serving(*PEERS, "model") as url:
        for count in (10_000, 100_000):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                (stored := Path(scratch) / "a.db").write_bytes(empty_database())
                cost = cost_of(*_command(_task_file(Path(scratch), count), url, stored))
            print(f"{count:,} tasks: {cost.megabytes:.0f} MB, {cost.seconds:.0f} s")
            peaks.append(cost.megabytes)
    return peaks[1] / peaks[0]
