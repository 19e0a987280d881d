"""The Analyse pages on 10,000 and on 100,000 agent episodes, with nothing cached."""

import random
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.measure import report
from rollbook.backend.review.answers import record_answer
from rollbook.backend.review.labels import label_episodes
from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.backend.scoring.samples import draw_sample
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement, PolicySpec
from rollbook.db.records.identity import prompt_key
from support.agents import agent, calls
from support.dashboard import running_dashboard
from support.tools import find_chromium

SIZES = (10_000, 100_000)
POLICIES = {"first": 0.4, "second": 0.5}
TRIES = 4
# The last thing that each page draws.
PAINTED = {
    "tasks": ".js-plotly-plot",
    "compare": "table[aria-label=Tasks]",
    "tools": "table[aria-label=Tools]",
    "rubrics": ".js-plotly-plot",
    "ratings": "th:has-text('Elo now')",
    "labels": "th:has-text('Reviewer')",
}


def database(folder: Path, episodes: int) -> Path:
    """Two policies try each task four times, with five calls a try. A model has answered a rubric for all."""
    if (path := folder / f"agents-{episodes}.db").exists():
        return path
    chance = random.Random(0)
    shapes = [
        agent(
            *(
                calls(f"tool_{chance.randrange(12)}", "No order 7", chance.random() < 0.1, n=n)
                for n in range(5)
            )
        )
        for _ in range(100)
    ]
    with Database(path) as db:
        for name, rate in POLICIES.items():
            fields = {"policy_spec": PolicySpec(name=name)}
            tries = (
                (f"task-{number // TRIES}", number % TRIES, chance.random() < rate)
                for number in range(episodes // len(POLICIES))
            )
            add_episodes(
                db,
                (
                    chance.choice(shapes).model_copy(
                        update=fields
                        | {
                            "task": task,
                            "instance": task,
                            "task_key": prompt_key(task),
                            "attempt": attempt,
                            "success": won,
                            "total_reward": float(won),
                        }
                    )
                    for task, attempt, won in tries
                ),
            )
        rubric = save_rubric(db, Rubric(name="desk", questions=[Question(name="done", text="Is it done?")]))
        for value, where in (("yes", "success:true"), ("no", "success:false")):
            said = {"kind": "answer", "rubric": rubric.title, "question": "done", "source": "model"}
            judgements.append(db, Judgement(value=value, reviewer="llm:judge", **said), where=where)
        for number in draw_sample(db, rubric, "", 100).drawn:
            record_answer(db, number, "desk", "done", chance.choice(["yes", "no"]), reviewer="person")
        catch_up(db)
    return path


def _seconds(page: Page, path: Path, name: str) -> float:
    with Database(path) as db:
        label_episodes(db, "good", ids=[1])  # Any change empties the pages' caches.
    start = time.perf_counter()
    page.goto(f"/{name}")
    while not page.locator(PAINTED[name]).count():
        page.evaluate("new Promise(requestAnimationFrame)")
    seconds = time.perf_counter() - start
    page.locator("[data-test-script-state=notRunning]").wait_for(timeout=300_000)
    return seconds


def pages(folder: Path, rounds: int = 5) -> dict[str, float]:
    return compare_pages([database(folder, size) for size in SIZES], PAINTED, _seconds, rounds)


def compare_pages(
    paths: list[Path], names: Iterable[str], seconds: Callable[[Page, Path, str], float], rounds: int
) -> dict[str, float]:
    """Returns each page's time on the larger database, as a ratio to that on the smaller."""
    ratios = {}
    with (
        running_dashboard(paths[0]) as small,
        running_dashboard(paths[1]) as large,
        sync_playwright() as playwright,
    ):
        chromium = playwright.chromium.launch(executable_path=find_chromium())
        tabs = [chromium.new_page(base_url=dashboard.url) for dashboard in (small, large)]
        for name in names:
            # The first turn loads the page's modules, at either size.
            _, *turns = (
                [seconds(*each, name) for each in zip(tabs, paths, strict=True)] for _ in range(rounds + 1)
            )
            *_, ratios[name] = report(
                {f"{name} at {size:,}": [turn[at] for turn in turns] for at, size in enumerate(SIZES)}
            ).values()
    return ratios
