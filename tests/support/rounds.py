"""Tasks of three kinds, a teacher that solves most, and a student that learns each kind from its training file."""

import csv
import operator
import random
import re

from support.tools import read_jsonl

KINDS = {"plus": operator.add, "minus": operator.sub, "times": operator.mul}
_ASKED = re.compile(r"(\d+) (plus|minus|times) (\d+)")


def task_rows(count):
    kinds = list(KINDS)
    for n in range(count):
        kind, first, second = kinds[n % 3], 100 + 7 * n, 2 + n % 11
        yield {
            "id": f"t{n}",
            "question": f"What is {first} {kind} {second}?",
            "answer": KINDS[kind](first, second),
            "kind": kind,
        }


def write_tasks(path, rows):
    rows = list(task_rows(rows) if isinstance(rows, int) else rows)
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def _answer(request, knows):
    first, kind, second = _ASKED.search(request["messages"][-1]["content"]).groups()
    result = KINDS[kind](int(first), int(second))
    return f"The answer is {result if knows(kind, int(first)) else result + 1}."


def teacher(request):
    """It seldom gets a product right, so those take more attempts."""
    luck = random.Random(request.get("seed")).random()
    return _answer(request, lambda kind, _: luck < (0.15 if kind == "times" else 0.9))


def student(folder, rows_to_learn=60):
    """A model's id is the folder of the file that it was trained on. The more rows of a kind, the more it solves."""

    def reply(request):
        rows = read_jsonl(folder / request["model"] / "train.jsonl")
        seen = [_ASKED.search(row["messages"][0]["content"])[2] for row in rows]
        return _answer(request, lambda kind, n: random.Random(n).random() < seen.count(kind) / rows_to_learn)

    return reply


def questions_in(path):
    return [row["messages"][0]["content"] for row in read_jsonl(path)]
