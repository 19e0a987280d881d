"""Finds the answer in a reply or a reference. Every pattern takes linear time, as a reply may be anything."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from rollbook.backend.llm.answers import last_boxed
from rollbook.backend.scoring.graders.base import Attempt, GraderError

NO_REFERENCE = "The task has no reference. Fill it in, name another column, or grade with llm:MODEL."
_LABEL = re.compile(
    r"\banswer[*_ ]{0,4}[:：]"  # noqa: RUF001
    r"|\b(?:the|my|final|correct) answer (?:is|would be)\b(?![*_ ]{1,4}not\b)[*_]{0,2}:?"
    r"|^[#*_ ]{0,9}(?:final )?answer[*_ ]{0,4}$",
    re.I | re.M,
)
_CLOSING_LINE = re.compile(r"(?:^A:|(?<!#)####(?!#))(.*)")
_LINE_WITH_CONTENT = re.compile(r"^(?![\s*_$]*$|\s*(?:```\w*|\\\[)\s*$).+", re.M)
_WRAPPING = " \"'`*_“”‘’"  # noqa: RUF001
_LOOKAHEAD = 2000


def marked_answers(text: str) -> Iterator[str]:
    """What the text marks as its answer, the most explicit mark first."""
    if boxed := last_boxed(text):
        yield boxed
    before, closed, _ = text.rpartition("</answer>")
    if closed and "<answer>" in before:
        yield before.rpartition("<answer>")[2].strip()
    # Only on the last line: elsewhere #### is a heading, and A: is an option or a speaker.
    closing = _CLOSING_LINE.search(text.rstrip().rpartition("\n")[2])
    if closing and closing[1].strip() and not _LABEL.search(closing[1]):
        yield closing[1].strip()
    if labels := list(_LABEL.finditer(text)):
        start = labels[-1].end()
        if line := _LINE_WITH_CONTENT.search(text[start : start + _LOOKAHEAD]):
            yield _without_stray_bold(line[0].strip())


def _without_stray_bold(line: str) -> str:
    """`**Answer:** 18` and `**Answer: 18**` each leave half a pair of stars."""
    if line.count("**") % 2 == 0:
        return line
    return (line[2:] if line.startswith("**") else "".join(line.rsplit("**", 1))).strip()


def marked_or_whole(text: str) -> str:
    return next(marked_answers(text), "") or text.strip()


def is_missing(reference: Any) -> bool:
    if isinstance(reference, str):
        return not reference.strip()
    if isinstance(reference, list | tuple):
        return all(is_missing(each) for each in reference)
    return reference is None or reference != reference  # NaN is an empty cell.


def references(attempt: Attempt) -> list[str]:
    """Each right answer, as text."""
    given = attempt.reference
    if is_missing(given):
        raise GraderError(NO_REFERENCE)
    listed = given if isinstance(given, list | tuple) else [given]
    return [_reference_text(each) for each in listed if not is_missing(each)]


def _reference_text(reference: Any) -> str:
    if isinstance(reference, dict | list | tuple):
        raise GraderError("The reference is nested data, not text. Grade with json, or name another column.")
    if isinstance(reference, float) and reference.is_integer():
        return str(int(reference))  # Spreadsheets store 18 as 18.0.
    return str(reference).strip()


def folded(text: str) -> str:
    """In one letter case, with single spaces and one kind of apostrophe."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().replace("\u2019", "'").split())


def bare(text: str) -> str:
    """Folded, and without wrapping quotes, Markdown or a final full stop, unless those are all there is."""
    whole = folded(text)
    return whole.strip(_WRAPPING).removesuffix(".").strip(_WRAPPING) or whole


def code_blocks(text: str) -> list[tuple[str, str]]:
    """The language and content of each fenced block. The last may be left open."""
    blocks: list[tuple[str, list[str]]] = []
    fence, indent = "", ""
    for line in text.replace("\r\n", "\n").split("\n"):
        stripped = line.strip()
        if fence and stripped.startswith(fence) and not stripped.strip("`"):
            fence = ""
        elif fence:
            blocks[-1][1].append(line.removeprefix(indent))
        elif stripped.startswith("```") and "`" not in (language := stripped.lstrip("`")):
            fence, indent = stripped.removesuffix(language), line[: line.index("`")]
            blocks.append((language.strip().lower(), []))
    return [(language, "\n".join(lines)) for language, lines in blocks]


def quoted(text: str, most: int = 80) -> str:
    return f"'{text}'" if len(text) <= most else f"'{text[:most]}…'"


def expected(answers: list[str]) -> str:
    return f"Expected {' or '.join(quoted(answer) for answer in answers)}."
