"""Which of a teacher's steps train the best student, when each selection has cost the teacher the same?

Everything is kept in the folder that is named, and a stage whose result is already there is passed over.
"""

import argparse
import json
import os
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.measure import ROLLBOOK
from rollbook.backend.envs.shop.tasks import generate
from rollbook.backend.envs.shop.world import world
from rollbook.backend.exporting.masks import masked_steps
from rollbook.backend.review.episodes import find_episodes
from rollbook.backend.review.labels import record
from rollbook.backend.tasks.built_in import SHOP_TOOLS
from rollbook.db.database import Database
from rollbook.db.library.tasks import Task
from rollbook.db.records import Judgement

BASE, TEACHER = "HuggingFaceTB/SmolLM2-135M-Instruct", "scripted-hasty"
TASKS, HELD_OUT, TEACHERS_TASKS, STUDENTS_TASKS, SEEDS = 900, 200, 70, 160, 3
PILOTS_TASKS, MORE_SEEDS = 200, 2
RULES = ("--tools", SHOP_TOOLS, "--grader", "number", "--max-steps", 8)
TRAINING = ("--epochs", 4, "--batch-size", 1, "--learning-rate", 1e-3)
# A greedy student wins or loses a whole kind of task by one close choice, which makes its seeds disagree.
SAMPLING = ("--sampling", "temperature=1", "--sampling", "max_tokens=64")
PLAYING = ("--retries", 0, "--concurrency", 12)
MASKS = ("failed-calls", "loops")
TAUGHT = f"policy:{TEACHER} parent:none"
HALF = f"index<{TEACHERS_TASKS // 2}"
BOTH_ROUNDS = f"policy:{TEACHER} success:true {HALF} OR branch:takeover"
MODELS = {
    "everything": "everything@1",
    "wins": "wins@1",
    "wins with masks": "masks@1",
    "the first round alone": "student@1",
    "a second round of takeovers": "student@2",
    "the same, with the student's steps trained": "unmasked@1",
}
COMPARED = (
    ("everything@1", "wins@1"),
    ("wins@1", "masks@1"),
    ("wins@1", "student@2"),
    ("masks@1", "student@2"),
    ("unmasked@1", "student@2"),
)


def rollbook(*arguments: object, check: bool = True) -> str:
    return subprocess.run(
        [*ROLLBOOK, *map(str, arguments)], check=check, stdout=subprocess.PIPE, text=True
    ).stdout


def listed(where: str) -> list[dict]:
    return [json.loads(line) for line in rollbook("ls", "--json", where).splitlines()]


def write_tasks(file: str, tasks: list[Task], count: int) -> None:
    """Takes the shop's three shortest kinds, and of its orders those with up to three lines."""
    lines = []
    for task in tasks:
        order, kind = re.search(r"ORD-\d+", str(task.prompt)), task.columns["kind"]
        if kind == "restock_cost" or (order and len(world().orders[order[0]].lines) <= 3):
            lines.append(
                json.dumps({"id": task.id, "prompt": task.prompt, "answer": task.reference, "kind": kind})
            )
    Path(file).write_text("\n".join(lines[:count]))


def has(command: str, title: str) -> bool:
    return title in rollbook(command).split()


def freeze(title: str, where: str, *, masked: bool) -> None:
    if not has("datasets", title):
        masks = ("--mask", ",".join(MASKS)) if masked else ()
        rollbook("export", "--where", where, *masks, "--format", "prompt-completion", "--freeze", title[:-2])


def train(title: str, serve: str, seeds: int = SEEDS, *, first_seed: int = 0, dataset: str = "") -> None:
    if not has("models", title):
        model = ("--base", BASE, "--name", title[:-2], "--seeds", seeds, "--seed", first_seed)
        template = ("--chat-template", Path(__file__).with_suffix(".jinja"))
        rollbook("train", dataset or title, *model, *template, *TRAINING, *SAMPLING, "--serve", serve)


def play(title: str, split: str, tasks: int, seeds: int, file: str = "shop.jsonl") -> None:
    where = f"policy:{title} split:{split}"
    stored = listed(where)
    if sum(line["status"] != "running" for line in stored) == tasks * seeds:
        return
    if stored:
        rollbook("delete", "--where", where, "--yes")
    rollbook("run", file, *RULES, "--split", split, "--episodes", tasks, "--policy", f"llm:{title}", *PLAYING)


def test(title: str, seeds: int = SEEDS) -> None:
    play(title, "held-out", HELD_OUT, seeds)


def train_and_test(title: str, serve: str) -> None:
    train(title, serve)
    test(title)


def stats_of(title: str, split: str) -> dict:
    [stats] = json.loads(rollbook("stats", f"policy:{title} split:{split}", "--json"))
    return stats


def rates_of_seeds(stats: dict) -> str:
    return ", ".join(f"{seed['rate']:.1%}" for seed in stats["seeds"])


def pilot(pool: ThreadPoolExecutor, serve: str) -> None:
    """Shows whether the seeds of wins agree, on tasks that the comparison does not use."""

    def try_out(title: str, seeds: int, first_seed: int) -> str:
        train(title, serve, seeds, first_seed=first_seed, dataset="wins@1")
        play(title, "train", PILOTS_TASKS, seeds, file="pilot.jsonl")
        return rates_of_seeds(stats_of(title, "train"))

    stages = [
        pool.submit(try_out, "wins@1", SEEDS, 0),
        pool.submit(try_out, "more-wins@1", MORE_SEEDS, SEEDS),
    ]
    print("Success of each seed:", ", ".join(stage.result() for stage in stages))


def teachers_steps(where: str) -> int:
    """Every branch counts, also one that lost."""
    with Database("rollbook.db") as db:
        episodes = find_episodes(db, f"policy:{TEACHER} {where}")
        return sum(len(episode.steps) - (episode.fork_step or 0) for episode in episodes)


def take_over() -> None:
    """Spends on takeovers what the other selections spend on their second half, and on tasks as new."""
    while (left := teachers_steps("parent:none") - teachers_steps(f"{HALF} OR has:parent")) > 2:
        losses = (
            f"policy:student@1 success:false split:train index>={TEACHERS_TASKS // 2}",
            "--policy",
            TEACHER,
            "--takeover",
        )
        said = rollbook("repair", *losses, "--max-branches", max(1, left // 8), check=False)
        if "Played 0 " in said or not said:
            raise SystemExit("The student has lost too few tasks to spend the teacher's steps on.")


def keep_students_steps() -> None:
    """Marks them as the Review page would, except for those that the masks leave out of any episode."""
    with Database("rollbook.db") as db:
        for episode in list(find_episodes(db, "branch:takeover")):
            masked = set().union(*masked_steps(episode, MASKS).values())
            for step in set(range(episode.fork_step or 0)) - masked:
                record(
                    db, Judgement(kind="mark", value="keep", step=step, reviewer="script"), ids=[episode.id]
                )


def two_rounds(serve: str) -> None:
    freeze("student@1", f"{TAUGHT} success:true {HALF}", masked=True)
    train("student@1", serve, seeds=1)
    play("student@1", "train", STUDENTS_TASKS, seeds=1)
    if not has("datasets", "student@2"):
        take_over()
    freeze("student@2", BOTH_ROUNDS, masked=True)
    keep_students_steps()
    freeze("unmasked@1", BOTH_ROUNDS, masked=True)


def untrained() -> str:
    """The base is saved under the name of whichever model was trained first."""
    return json.loads(rollbook("models", "student@1", "--json"))["training"]["base_model"]


def report() -> None:
    print(
        f"The teacher's steps: {teachers_steps('parent:none')}, and in two rounds {teachers_steps(f'{HALF} OR has:parent')}."
    )
    for name, title in {"base": untrained(), **MODELS}.items():
        stats = stats_of(title, "held-out")
        training = json.loads(rollbook("models", title, "--json")).get("training", {})
        seeds = rates_of_seeds(stats)
        rate = f"{stats['success_rate']:.1%} ({stats['low']:.1%} to {stats['high']:.1%})"
        print(f"| {name} | {training.get('rows')} | {training.get('trained_tokens')} | {seeds} | {rate} |")
    for pair in COMPARED:
        found = json.loads(
            rollbook("compare", *(f"policy:{title} split:held-out" for title in pair), "--json")
        )
        points = [f"{100 * found[name]:+.1f}" for name in ("difference", "low", "high")]
        print(f"| {pair[1]} against {pair[0]} | {points[0]} ({points[1]} to {points[2]}) |")


def compare_selections(pool: ThreadPoolExecutor, serve: str) -> None:
    rounds = pool.submit(two_rounds, serve)

    def after_the_rounds(work: Callable[[], None]) -> None:
        rounds.result()
        work()

    first = [pool.submit(train_and_test, title, serve) for title in ("masks@1", "everything@1")]
    later = [partial(train_and_test, title, serve) for title in ("student@2", "unmasked@1", "wins@1")]
    later += [partial(test, "student@1", seeds=1), lambda: test(untrained(), seeds=1)]
    for stage in [*first, *(pool.submit(after_the_rounds, each) for each in later)]:
        stage.result()
    report()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="models that train or play at once")
    parser.add_argument("--serve", default="transformers", help="the command that serves a model")
    parser.add_argument("--pilot", action="store_true", help="only show whether the seeds of wins agree")
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(asked.folder)
    os.environ["ROLLBOOK_DB"] = "rollbook.db"
    # Settings were tried on the first tasks, so the comparison takes later ones.
    tasks = generate(4800)
    write_tasks("pilot.jsonl", tasks[:2000], PILOTS_TASKS)
    write_tasks("shop.jsonl", tasks[2000:], TASKS)
    rollbook("holdout", "shop.jsonl", "--share", 0.25)
    if not listed(TAUGHT):
        teaching = ("--split", "train", "--policy", TEACHER, "--episodes", TEACHERS_TASKS)
        rollbook("run", "shop.jsonl", *RULES, *teaching)
    freeze("everything@1", TAUGHT, masked=False)
    freeze("wins@1", f"{TAUGHT} success:true", masked=False)
    freeze("masks@1", f"{TAUGHT} success:true", masked=True)
    with ThreadPoolExecutor(asked.jobs) as pool:
        run = pilot if asked.pilot else compare_selections
        run(pool, asked.serve)


if __name__ == "__main__":
    main()
