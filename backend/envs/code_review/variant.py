"""One exact problem: a snippet with its names chosen and its lines moved."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_review.catalogue import Kind, Snippet, fillers
from rollbook.db.records import Json

VARIANTS = 100_000
_MARKED = re.compile(r"(.*?)(?: *#([1-9]=?|[-+?]))?")
_HEADERS = (
    "",
    '"""Helpers for the service."""\n\n',
    '# Part of the back office.\n"""Shared routines."""\n\n',
    '"""Small tools.\n\nSeveral jobs use them.\n"""\n\n',
)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    lines: tuple[int, ...]
    why: str

    def as_finding(self) -> Json:
        kind = self.kind
        return {
            "title": kind.title,
            "line": self.lines[0],
            "category": kind.categories[0],
            "rationale": self.why,
        }


@dataclass(frozen=True)
class HiddenTest:
    text: str
    fault: int | None
    """The index of the fault that makes it fail. None for behaviour that a patch must keep."""


@dataclass(frozen=True)
class Variant:
    snippet: Snippet
    number: int
    code: str
    fixed_code: str
    faults: list[Fault]
    tests: list[HiddenTest]
    hints: tuple[str, ...]


def make_variant(snippet: Snippet, number: int) -> Variant:
    chance = Chance(f"{snippet.name}#{number}")
    rename = _renamer(snippet, chance)
    extras = chance.shuffled(fillers())[: chance.between(0, 2)]
    marked = _split_marks(_lay_out(rename(snippet.code), extras, chance))
    shown = [(line, mark) for line, mark in marked if mark != "+"]
    faults = [
        Fault(kind, _lines_marked(shown, str(at)), rename(why))
        for at, (kind, why) in enumerate(snippet.faults, 1)
    ]
    tests = _split_marks("\n".join([rename(snippet.tests), *(extra.tests for extra in extras)]))
    return Variant(
        snippet,
        number,
        code="".join(f"{line}\n" for line, _ in shown),
        fixed_code="".join(f"{line}\n" for line, mark in marked if mark != "-" and not mark.isdigit()),
        faults=faults,
        tests=[HiddenTest(text, int(mark) - 1 if mark else None) for text, mark in tests if text],
        hints=_hints(snippet, faults, shown, chance),
    )


def _renamer(snippet: Snippet, chance: Chance) -> Callable[[str], str]:
    chosen = {group[0]: chance.shuffled(group)[0] for group in snippet.names}
    return lambda text: re.sub(r"(?<![.\w])\w+", lambda word: chosen.get(word[0], word[0]), text)


def _lay_out(code: str, extras: list[Snippet], chance: Chance) -> str:
    blocks = code.strip().split("\n\n\n")
    first = 0 if blocks[0].startswith(("def ", "class ")) else 1  # Imports and constants stay on top.
    for extra in extras:
        blocks.insert(chance.between(first, len(blocks)), extra.code.strip())
    return chance.shuffled(_HEADERS)[0] + "\n\n\n".join(blocks)


def _split_marks(text: str) -> list[tuple[str, str]]:
    matches = map(_MARKED.fullmatch, text.split("\n"))
    return [(match[1], match[2] or "") for match in matches if match]


def _lines_marked(shown: list[tuple[str, str]], wanted: str) -> tuple[int, ...]:
    return tuple(at for at, (_, mark) in enumerate(shown, 1) if mark.startswith(wanted))


def _hints(
    snippet: Snippet, faults: list[Fault], shown: list[tuple[str, str]], chance: Chance
) -> tuple[str, ...]:
    """Clean code gets hints of the same form, or one hint would buy its whole score."""
    if faults:
        fault = chance.shuffled(faults)[0]
        category, line = fault.kind.categories[0], fault.lines[0]
    else:
        category, line = snippet.decoy, _lines_marked(shown, "?")[0]
    first = max(1, min(line - chance.between(0, 3), len(shown) - 3))
    return (
        f"If the code has faults, one is in the category {category}.",
        f"If the code has faults, one is in lines {first} to {min(first + 3, len(shown))}.",
    )
