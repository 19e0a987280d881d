"""Databases of 10,000 to 1,000,000 episodes: export, memory, size, start-up, and the dashboard in a browser."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
from playwright.sync_api import Page, sync_playwright

from benchmarks.measure import ROLLBOOK, compare, cost_of, peak_megabytes, report
from rollbook import Book
from rollbook.backend.review.episodes import breakdown, summaries
from rollbook.backend.runs.game import Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import BATCH_EPISODES
from rollbook.db.database import Database
from rollbook.db.episodes.packing import pack
from rollbook.db.episodes.storing import insert
from rollbook.db.upkeep.backup import back_up
from support.dashboard import running_dashboard
from support.tools import find_chromium

SMALL, MEDIUM, LARGE = 10_000, 100_000, 1_000_000
SORTED = ("sort:return", "policy:noisy sort:steps-asc", "run:1 sort:tokens")
# What is on each page once it can be used.
PAINTED = {
    "": "text=Press g for good",
    "run?run=2": "text=The band is the 95% interval",
    "play?env=blackjack": "button:has-text('Stick')",
    "import": "text=Drop a file",
    "review": ".rb-position:not(:empty)",
    "labels": "text=Download CSV",
    "ratings": "th:has-text('Elo now')",
    "prompts": "text=Create a specialist",
    "export": "text=The first rows",
}


def database(folder: Path, episodes: int) -> Path:
    """Two policies on the same seeds, so half as many matches as episodes. One episode in 100 is labelled."""
    path = folder / f"{episodes}.db"
    if not path.exists():
        half = ("--episodes", episodes // 2, "--db", path)
        costs = [cost_of("run", "blackjack", "--policy", policy, *half) for policy in ("random", "noisy")]
        path.with_suffix(".json").write_text(json.dumps(costs))
        cost_of("label", "good", "--where", f"sample:{episodes // 100}", "--db", path)
    return path


def export_ratio(db: Path) -> float:
    rows = db.with_suffix(".jsonl")

    def round_trip() -> None:
        with rows.open() as file:
            for line in file:
                json.dumps(json.loads(line))

    with Book(db) as book:
        cases = {"Rollbook": lambda: book.export(rows, ""), "json.loads and json.dumps": round_trip}
        return 1 / compare(cases, rounds=3, warm_up=False)["json.loads and json.dumps"]


def export(folder: Path) -> float:
    return export_ratio(database(folder, MEDIUM))


def lists(folder: Path) -> dict[str, float]:
    """What Review asks for, on each page of a sorted list and for its facets."""

    def pages(db: Database, where: str) -> None:
        first = list(summaries(db, where, limit=50))
        assert len(list(summaries(db, where, after=first[-1]["id"], limit=50))) == 50

    work = {
        **{where: partial(pages, where=where) for where in SORTED},
        "facets": partial(breakdown, where=""),
        "facets of a run": partial(breakdown, where="run:1 label:none"),
    }
    ratios = {}
    with Database(database(folder, SMALL)) as small, Database(database(folder, LARGE)) as large:
        for name, call in work.items():
            cases = {
                f"{name} at {SMALL:,}": partial(call, small),
                f"{name} at {LARGE:,}": partial(call, large),
            }
            *_, ratios[name] = compare(cases, rounds=15).values()
    return ratios


def memory(folder: Path) -> dict[str, float]:
    """One measurement each: a peak hardly varies."""
    peaks = defaultdict(list)
    for episodes in (MEDIUM, LARGE):
        db, rows, copy = database(folder, episodes), folder / "rows.jsonl", folder / "imported.db"
        costs = json.loads(db.with_suffix(".json").read_text())
        peaks["run"].append(max(megabytes for _, megabytes in costs))
        peaks["export"].append(cost_of("export", "--where", "", "-o", rows, "--db", db).megabytes)
        peaks["import"].append(cost_of("import", rows, "--db", copy).megabytes)
        copy.unlink()
        with running_dashboard(db) as dashboard:
            with httpx.stream(
                "GET", f"{dashboard.url}/api/export?where=", timeout=None, trust_env=False
            ) as file:
                assert sum(chunk.count(b"\n") for chunk in file.iter_bytes()) == episodes
            peaks["download"].append(peak_megabytes(dashboard.process.pid))
    for name, (medium, large) in peaks.items():
        print(f"{name:9} {medium:.0f} MB, and {large:.0f} MB")
    return {name: large / medium for name, (medium, large) in peaks.items()}


def long_chat(folder: Path, steps: int = 999) -> float:
    """Each row of `prompt-completion` repeats the chat so far, so together they are 500 times its size."""
    chat, db, rows = folder / "long.jsonl", folder / "long.db", folder / "long-rows.jsonl"
    if not db.exists():
        said = [
            {"role": "assistant" if at % 2 else "user", "content": f"{at} " + "word " * 333}
            for at in range(2 * steps)
        ]
        chat.write_text(json.dumps({"messages": said}))
        cost_of("import", chat, "--db", db)
    peaks = {}
    for name in ("messages", "prompt-completion"):
        peaks[name] = cost_of("export", "--where", "", "--format", name, "-o", rows, "--db", db).megabytes
        print(f"{name:18} {peaks[name]:.0f} MB for a file of {rows.stat().st_size / 1e6:,.1f} MB")
        rows.unlink()
    return peaks["prompt-completion"] / peaks["messages"]


def size(folder: Path) -> float:
    db, rows = database(folder, SMALL), folder / "lossless.jsonl"
    cost_of("export", "--where", "", "--format", "rollbook", "-o", rows, "--db", db)
    print(f"{db.stat().st_size / SMALL:.0f} bytes an episode, and {rows.stat().st_size / SMALL:.0f} as JSONL")
    return db.stat().st_size / rows.stat().st_size


def writer(folder: Path, episodes: int = 50_000) -> dict[str, float]:
    """Where one writer stops: it stores episodes that are already played and packed. This line has no target."""
    game = Game(Plan(env="blackjack", seed=LARGE, episodes=episodes))
    env = game.open_env()
    packed = [pack(game.start(env, 99, index)[0].run()[0]) for index in range(episodes)]
    for stored in (SMALL, LARGE):
        source, rates = database(folder, stored), []
        for _ in range(3):
            with Database(copy := back_up(source)) as db:
                start = time.perf_counter()
                for at in range(0, episodes, BATCH_EPISODES):
                    with db.write() as connection:
                        insert(connection, packed[at : at + BATCH_EPISODES])
                rates.append(round(episodes / (time.perf_counter() - start)))
            copy.unlink()
        print(
            f"After {stored:,}: {sorted(rates)} a second; {source.stat().st_size / stored:.0f} bytes an episode"
        )
    return {}


def start_up(folder: Path) -> float:
    commands = {
        "import sqlmodel": [sys.executable, "-c", "import sqlmodel"],
        "rollbook ls --count": [*ROLLBOOK, "ls", "--count", "--db", database(folder, SMALL)],
    }
    cases = {
        name: lambda c=c: subprocess.run(c, check=True, capture_output=True) for name, c in commands.items()
    }
    return compare(cases, rounds=15)["rollbook ls --count"]


def _actions(page: Page, turn: int) -> dict[str, float]:
    seconds = {}

    def timed(name: str, act: Callable[[], object], until: str) -> None:
        start = time.perf_counter()
        act()
        # Checked in the page on every frame. Playwright's own waiting backs off to steps of 500 ms.
        while not page.locator(until).count():
            page.evaluate("new Promise(requestAnimationFrame)")
        seconds[name] = time.perf_counter() - start

    for name, painted in PAINTED.items():
        timed(name or "overview", lambda name=name: page.goto(f"/{name}"), painted)
        page.locator("[data-test-script-state=notRunning]").wait_for(timeout=300_000)
    page.goto("/review")
    for name, where in (("filter", f"run:1 return<0 steps>{turn % 3}"), ("search", '"usable ace"')):
        page.locator(".rb-progress progress").wait_for()
        before = page.locator(".rb-heading").get_attribute("data-id")
        page.get_by_label("Filter").fill(where)
        timed(name, lambda: page.keyboard.press("Enter"), f".rb-heading:not([data-id='{before}'])")
    page.get_by_text("left to label").wait_for()
    timed("label", lambda: page.keyboard.press("g"), "text=All saved")
    return seconds


def browser(folder: Path, rounds: int = 5) -> dict[str, float]:
    with (
        running_dashboard(database(folder, SMALL)) as small,
        running_dashboard(database(folder, LARGE)) as large,
        sync_playwright() as playwright,
    ):
        chromium = playwright.chromium.launch(executable_path=find_chromium())
        pages = [chromium.new_page(base_url=dashboard.url) for dashboard in (small, large)]
        turns = [[_actions(page, turn) for page in pages] for turn in range(rounds)]
    ratios = {}
    for name in turns[0][0]:
        times = {
            f"{name} at {n:,}": [turn[at][name] for turn in turns] for at, n in enumerate((SMALL, LARGE))
        }
        *_, ratios[name] = report(times).values()
        print("The first time: {:.2f} s, and {:.2f} s".format(*(each[0] for each in times.values())))
    return ratios
