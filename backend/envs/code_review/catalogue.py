"""Reads the snippets and the kinds of fault from `data/`. docs/environments.md describes the format."""

import hashlib
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rollbook.backend.envs.code_review.spec import TASKS
from rollbook.db.records import Json

_DATA = Path(__file__).with_name("data")
MOST_KINDS = 3
"""A text that fits more kinds of fault than this is a guess at all of them, and explains none."""
_FEWEST_WORDS = 4
_LINKING_WORD = re.compile(
    r"\b(?:an?|the|is|are|be|it|its|this|that|of|to|in|on|for|with|by|from|if|when|so|but|not|can|may|will|"
    r"instead|because|via|through|without|every|each|never|should|allows?|causes?)\b"
)


@dataclass(frozen=True)
class Kind:
    title: str
    categories: tuple[str, ...]
    """The first is the usual one. The others are fair too."""
    cues: tuple[re.Pattern[str], ...]
    """An explanation of this kind of fault matches every one."""


@dataclass(frozen=True)
class Snippet:
    name: str
    """For whoever edits the data. It may give the fault away, so players see only `id`."""
    task: str
    names: list[list[str]]
    code: str
    tests: str
    faults: list[tuple[Kind, str]]
    decoy: str
    """For clean code: the category that its hints point to."""

    @property
    def id(self) -> str:
        return "s" + hashlib.sha256(self.name.encode()).hexdigest()[:7]


@cache
def kinds() -> dict[str, Kind]:
    return {
        name: Kind(title, tuple(categories.split()), tuple(re.compile(rf"(?<!\w)(?:{cue})") for cue in cues))
        for name, (title, categories, *cues) in _read("kinds").items()
    }


@cache
def snippets() -> dict[str, Snippet]:
    """By id."""
    every = [_snippet(name, task, fields) for task in TASKS for name, fields in _read(task).items()]
    return {snippet.id: snippet for snippet in every}


@cache
def fillers() -> list[Snippet]:
    """Sound functions that go around a snippet's own, to move its lines."""
    return [_snippet(name, "", fields) for name, fields in _read("fillers").items()]


def _snippet(name: str, task: str, fields: Json) -> Snippet:
    names = [group.split() for group in fields.get("names", "").split(",") if group]
    faults = [(kinds()[kind], why) for kind, why in fields.get("faults", {}).items()]
    return Snippet(name, task, names, fields["code"], fields["tests"], faults, fields.get("decoy", ""))


def _read(name: str) -> Json:
    return tomllib.loads((_DATA / f"{name}.toml").read_text(encoding="utf-8"))


def explains(text: str, kind: Kind, code: str) -> bool:
    """Whether a finding's words are about a fault of this kind."""
    text = " ".join(text.lower().split())
    for docstring in re.findall(r'"""(.+)"""', code):
        text = text.replace(docstring.lower(), " ")  # Quoting the code's own words shows nothing.
    if len(set(text.split())) < _FEWEST_WORDS or not _LINKING_WORD.search(text):
        return False
    fitting = [other for other in kinds().values() if all(cue.search(text) for cue in other.cues)]
    return kind in fitting and len(fitting) <= MOST_KINDS
