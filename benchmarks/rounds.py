"""The Datasets and Models pages, and a diff, on 10,000 and on 100,000 episodes."""

import random
import subprocess
import time
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.analyse import SIZES, compare_pages
from benchmarks.measure import compare
from rollbook import Book
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.runs import create_run
from rollbook.db.library.definitions import note_change
from rollbook.db.records import SAVED_MODEL, PolicySpec
from support.agents import agent
from support.tools import ROLLBOOK

TRIES = 4
# What shows that each page has drawn its answer, or the progress of its job.
PAINTED = {
    "datasets": "table[aria-label=Lengths]",
    "models": "table[aria-label=Evaluations], [data-testid=stProgress]",
}


def database(folder: Path, episodes: int) -> Path:
    """Two versions of a student have each played every task four times. Each version's wins are frozen."""
    path = folder / f"rounds-{episodes}.db"
    if path.exists():
        return path
    with Book(path) as book, Database(path) as db:
        for number, rate in ((1, 0.6), (2, 0.8)):
            trained_on = "best" if number > 1 else None
            title = book.save_model("student", base_url="http://localhost:8000", trained_on=trained_on)
            _play(db, title, episodes // 2, rate)
            if number == 1:
                book.hold_out(where="", share=0.2)
            book.freeze("best", "success:true")
    return path


def _play(db: Database, model: str, episodes: int, rate: float) -> None:
    chance, policy = random.Random(model), PolicySpec(name=f"llm:{model}", settings={SAVED_MODEL: model})
    run = create_run(db, kind="import", env="sums", policy=policy.name, plan={}, total=episodes)
    tries = []
    for index in range(episodes):
        task = index // TRIES
        tried = agent(
            prompt=f"What is {task} plus {task % 97}?", task=f"t{task}", success=chance.random() < rate
        )
        fields = {"policy_spec": policy, "run": run, "run_index": index, "meta": {"task": {"kind": task % 5}}}
        tries.append(tried.model_copy(update=fields))
    add_episodes(db, tries)


def _seconds(page: Page, path: Path, name: str) -> float:
    with Database(path) as db, db.write() as connection:
        note_change(connection)  # This empties the pages' caches.
    start = time.perf_counter()
    page.goto(f"/{name}")
    while not page.locator(PAINTED[name]).count():
        page.evaluate("new Promise(requestAnimationFrame)")
    seconds = time.perf_counter() - start
    page.locator(PAINTED[name].partition(",")[0]).wait_for(timeout=300_000)
    print(f"{name} at {path.stem} was whole after {time.perf_counter() - start:.1f} s")
    return seconds


def _diff(path: Path) -> None:
    """Forgets what freezing has counted, so that this is the first diff of any two datasets."""
    with Database(path) as db:
        db.change("DELETE FROM dataset_difference")
    command = [*ROLLBOOK, "datasets", "best@2", "--diff", "best@1", "--db", path]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def pages(folder: Path, rounds: int = 5) -> dict[str, float]:
    paths = [database(folder, size) for size in SIZES]
    *_, diff = compare(
        {f"diff at {path.stem}": partial(_diff, path) for path in paths}, rounds=rounds
    ).values()
    return {"diff": diff} | compare_pages(paths, PAINTED, _seconds, rounds)
