"""What may follow in a filter that is being typed: keys with their meanings, and the values that are stored."""

import re
from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.datasets import all_datasets
from rollbook.db.filters import SOLVED, SORTS, keys
from rollbook.db.filters.datasets import NAME_A_DATASET
from rollbook.db.filters.syntax import MAX_LENGTH, quote
from rollbook.db.jsontext import as_written, decode, scrub

MOST_SHOWN = 12
EPISODES_READ = 2000
"""A value that only episodes hold is looked for in so many of the latest, so that each key stays quick."""
_NUMBER = "A number: >=1, <5 or 1..9"
MEANINGS = {
    "label": "How it was labelled",
    "success": "Whether it was solved",
    "policy": "Who played",
    "env": "The environment, or the task file",
    "run": "The run that played or imported it",
    "source": "The file that it was imported from",
    "task": "The task's id",
    "return": f"Its return. {_NUMBER}",
    "tag": "A tag that a reviewer gave it",
    "finding": "What went wrong in it",
    "tool": "A tool that it called",
    "dataset": "A frozen dataset that holds it",
    "outcome": "Solved, not solved, with no verdict, or void",
    "status": "How it ended",
    "split": "The side that its task is on",
    "doubtful": "Whether a grader was in doubt",
    "has": "What it has, such as a note or a fork",
    "failed-tool": "A tool whose call failed",
    "tool-error": "The error of a failed call",
    "steps": f"Its steps. {_NUMBER}",
    "tokens": f"Its length in tokens. {_NUMBER}",
    "prompt-tokens": f"The tokens sent to its model. {_NUMBER}",
    "completion-tokens": f"The tokens that its model wrote. {_NUMBER}",
    "cost": f"Its cost in dollars. {_NUMBER}",
    "id": "The episode's number, or a range such as 1..9",
    "sort": "The order of the list",
    "sample": "So many at random, of the terms before it",
    "sample-seed": "Another number draws another sample",
    "solved": "How often the terms before it solve its task",
    "note": "Words in a reviewer's note",
    "reviewer": "Somebody who has judged it in any way",
    "labelled-by": "Somebody whose label it has",
    "answered-by": "Somebody who has answered a question about it",
    "answers-of": "Whose answers the answer keys mean",
    "drawn": "The rubric in whose random sample it is",
    "disagree": "Who differs about it",
    "branch": "How it comes from another episode",
    "parent": "The episode that it comes from",
    "fork-step": "How many steps a fork or a repair shares with its parent",
    "root": "The first episode of its try",
    "try": "Any episode of its try",
    "extra-try": "Whether it was played only because others failed",
    "fault": "Whose fault made it void",
    "seen": "Whether its model was trained on its task",
    "task-in": "A dataset that has its task",
    "task-of": "A filter in quotes, whose episodes have its task",
    "task-key": "What its task asks, as a hash",
    "instance": "Its exact start, as a hash",
    "family": "Its start apart from hidden luck, as a hash",
    "profile": "The profile that it was played with",
    "version": "The version of its policy or prompt",
    "seed": "The seed of its start",
    "attempt": "Which attempt at its task it is",
    "index": "Its place in its run",
    "step": f"The training step. {_NUMBER}",
    "train_step": "The same as step",
    "trial": "The prompt's trial that it is of",
    "rank": "Its place among the attempts at its task",
    "advantage": "Its return less the mean of its task",
    "mistakes": f"Its estimated mistakes. {_NUMBER}",
    "luck": "Whether its outcome and its play disagree",
    "seat": "Its side of a two-player game",
    "match": "The match that it is a side of",
    "arena": "The arena of a match that it is in",
    "player": "Its name in a match",
    "vs": "Its opponent in a match",
    **{key: f"As {key.removeprefix('try.')}, over a whole try" for key in keys.TRY_KEYS},
    "meta.": "A field of its metadata, or a task's column",
    "score.": "A grader's score, by its name",
    "answer.": "The answer to a rubric's question",
    "final.": "A field of its last observation",
}
"""The commonest come first."""
_LATEST = f"(SELECT coalesce(max(id), 0) - {EPISODES_READ} FROM episode)"
_REVIEWERS = "SELECT reviewer FROM (SELECT reviewer FROM judgement ORDER BY id DESC LIMIT 20000)"
_STORED = {
    "env": "SELECT env FROM tally",
    "policy": "SELECT policy FROM tally",
    "seat": "SELECT seat FROM tally",
    "run": "SELECT id, env || ', ' || policy FROM run WHERE NOT hidden ORDER BY id DESC",
    "source": "SELECT env FROM run WHERE kind = 'import' AND NOT hidden ORDER BY id DESC",
    "task": f"SELECT task FROM episode WHERE id > {_LATEST}",
    "tag": f"SELECT tag FROM ({keys.TAGS})",
    "tool": f"SELECT tool FROM call WHERE episode > {_LATEST}",
    "failed-tool": f"SELECT tool FROM call WHERE episode > {_LATEST} AND failed",
    "tool-error": f"SELECT error FROM call WHERE episode > {_LATEST}",
    "profile": "SELECT name FROM definition WHERE kind = 'profile'",
    "drawn": "SELECT name FROM definition WHERE kind = 'sample'",
    "arena": "SELECT arena FROM rating",
    **dict.fromkeys(("player", "vs"), "SELECT player FROM rating"),
    **dict.fromkeys(("reviewer", "labelled-by", "answered-by", "answers-of"), _REVIEWERS),
}
_FIXED = {"sort": SORTS, "solved": SOLVED, "split": ("train", "validation", "held-out")}
_ANSWERS = "SELECT question, value FROM judgement WHERE kind = 'answer' ORDER BY id DESC LIMIT 20000"
_TERM = re.compile(r'(?:"[^"]*"?|[^\s"])+')
_VALUE = re.compile(r'(?:"[^"]*"?|[^,"])+')
_KEY = re.compile(r"[A-Za-z_][\w.@-]*")


class Suggestion(NamedTuple):
    text: str
    """What takes the place of the word at the caret."""
    about: str = ""


class Completion(NamedTuple):
    start: int
    """Where that word starts."""
    suggestions: list[Suggestion]


def complete(db: Database, typed: str) -> Completion:
    """`typed` is the filter up to the caret."""
    if len(typed) > MAX_LENGTH:
        return Completion(len(typed), [])
    start = _start_of_last(_TERM, typed)
    start += typed.startswith("-", start)
    key, colon, values = scrub(typed[start:]).partition(":")
    if key and not _KEY.fullmatch(key):
        return Completion(start, [])
    if not colon:
        return Completion(start, _matching(key, _keys(db, key)))
    within = _start_of_last(_VALUE, values)
    found = _matching(values[within:].strip('"'), _values(db, key))
    return Completion(
        start + len(key) + 1 + within, [Suggestion(quote(text), about) for text, about in found]
    )


def _start_of_last(piece: re.Pattern[str], text: str) -> int:
    """Returns the start of the piece that ends the text, or else the text's end."""
    return next((found.start() for found in piece.finditer(text) if found.end() == len(text)), len(text))


def _matching(typed: str, known: dict[str, str]) -> list[Suggestion]:
    """Those that start with it come before those that only hold it."""
    wanted = typed.casefold()
    found = [Suggestion(text, about) for text, about in known.items() if wanted in text.casefold()]
    return sorted(found, key=lambda each: not each.text.casefold().startswith(wanted))[:MOST_SHOWN]


def _keys(db: Database, typed: str) -> dict[str, str]:
    family, dot, _ = typed.lower().partition(".")
    if dot and family in ("meta", "score", "answer"):
        return {f"{name}:": "" for name in _fields(db, family) if _KEY.fullmatch(name)}
    return {key if key.endswith(".") else f"{key}:": about for key, about in MEANINGS.items()}


def _values(db: Database, key: str) -> dict[str, str]:
    name = key.lower()
    meaning = keys.KEYS.get(name)
    if isinstance(meaning, keys.OneOf):
        return dict.fromkeys(meaning.choices, "")
    if name in _FIXED:
        return dict.fromkeys(_FIXED[name], "")
    if name in NAME_A_DATASET:
        return {text: "" for dataset in all_datasets(db) for text in (dataset.name, dataset.title)}
    sql = _STORED.get(name.removeprefix("try."))
    if sql:
        return {str(value): "".join(about) for value, *about in db.rows(sql) if value}
    return _fields(db, name.partition(".")[0]).get(key, {})


def _fields(db: Database, family: str) -> dict[str, dict[str, str]]:
    """Returns the keys of a family, such as meta.level, each with its values."""
    pairs: list[tuple[str, object]] = []
    if family == "score":
        pairs = [
            (name, None) for name in db.values(f"SELECT DISTINCT name FROM score WHERE episode > {_LATEST}")
        ]
    elif family == "answer":
        pairs = [(question, value) for question, value in db.rows(_ANSWERS)]
    elif family == "meta":
        for text in db.values(f"SELECT meta FROM episode_body WHERE id > {_LATEST} AND length(meta) < 5000"):
            for name, value in decode(text).items():
                inner = value.items() if isinstance(value, dict) else [("", value)]
                pairs += [(f"{name}.{part}".rstrip("."), each) for part, each in inner]
    found: dict[str, dict[str, str]] = {}
    for name, value in pairs:
        values = found.setdefault(f"{family}.{name}", {})
        if isinstance(value, str | int) and 0 < len(as_written(value)) <= 80:
            values[as_written(value)] = ""
    return found
