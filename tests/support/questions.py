"""Files of questions and of answers to them, and what the database makes of their tasks."""

import json
from collections import defaultdict

from rollbook.db.episodes.queries import find_episodes
from support.chats import turns
from support.tools import read_jsonl, rollbook


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def sums(count, first=0):
    return [
        {"question": f"What is {n} + {n}?", "answer": 2 * n, "level": n % 3}
        for n in range(first, first + count)
    ]


def reply(question, said="Yes.", **columns):
    return {"messages": turns(question, said), **columns}


def run_file(folder, name, *options):
    return rollbook(folder, "run", name, "--grader", "number", "--policy", "random", *options)


def keys(db, where=""):
    return [episode.task_key for episode in find_episodes(db, where)]


def tasks(db, where=""):
    """The episodes' places among those that match, grouped by task."""
    found = defaultdict(list)
    for at, key in enumerate(keys(db, where)):
        found[key].append(at)
    return list(found.values())


def asked_in(folder, name, split):
    """Saves a dataset, and returns the questions of one of its splits."""
    if not (folder / name).exists():
        rollbook(folder, "datasets", name, "-o", name)
    rows = read_jsonl(folder / name / f"{split}.jsonl")
    return {next(said["content"] for said in row["messages"] if said["role"] == "user") for row in rows}
