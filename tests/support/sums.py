"""A task file of sums, and a teacher that gets some of them right."""

import csv
import random
import re

from rollbook.db.episodes.queries import find_episodes


def write_sums(path, count, **dialect):
    with open(path, "w", newline="") as file:
        rows = ([f"sum-{n}", f"What is {n} + {n + 1}?", 2 * n + 1, n % 3] for n in range(count))
        csv.writer(file, **dialect).writerows([["id", "question", "answer", "level"], *rows])
    return path


def teacher(request):
    """Always right at level 0, by chance at level 1 and never at level 2. A request always gets the same reply."""
    first, second = map(int, re.findall(r"\d+", request["messages"][-1]["content"])[:2])
    is_right = random.Random(request.get("seed")).random() < (1, 0.5, 0)[first % 3]
    return f"Adding {first} and {second} gives {first + second + (0 if is_right else 10)}."


def tries(db, where=""):
    return sorted(
        (e.run_index, e.task, e.attempt, e.success, e.status, [m.content for m in e.messages], e.scores)
        for e in find_episodes(db, where)
    )
