"""Splits a filter into terms. `keys.py` gives them their meaning."""

import re
from dataclasses import dataclass
from typing import Any

from rollbook.db.errors import FilterError
from rollbook.db.jsontext import scrub

MAX_LENGTH = 20_000
MAX_VALUES = 400

_QUOTED = r'"(?:[^"]|"")*"'
_VALUE = rf'(?:{_QUOTED}|[^\s",]+)'
_TERM = re.compile(
    rf"""(?P<minus>-(?=\S))?
    (?:(?P<key>(?:answer|answered-by|completed-by)\.[\w.@-]*|[A-Za-z_][\w.-]*)(?P<operator>(?::|\s*)(?:>=|<=|!=|>|<|==?)\s*|:))?
    (?P<values>{_VALUE}(?:,\s*{_VALUE})*)?""",
    re.VERBOSE,
)
_OR = re.compile(r"OR(?:\s+|$)")
_NO_PARENTHESES = (
    "A filter has no parentheses. OR binds tighter than a space, so x a OR b means x and (a or b). "
    "To match text with a parenthesis, put it in quotes."
)
_DANGLING_OR = (
    'OR needs a term on each side, as in label:bad OR status:error. To search for the word, write "OR".'
)
_NO_SEARCH_WORDS = {
    "OR": _DANGLING_OR,
    "AND": 'A space between terms already means and, so leave AND out. To search for the word, write "AND".',
    "NOT": 'A minus negates a term, as in -label:good, so leave NOT out. To search for the word, write "NOT".',
}
# Chat programs and word processors curl the quotes of a filter that is pasted through them.
_TYPOGRAPHY = str.maketrans({"\u201c": '"', "\u201d": '"', "\u2212": "-", "\u2265": ">=", "\u2264": "<="})
_PIECE = re.compile(
    r'(?P<straight>"[^"]*")|[\u201c\u201d](?P<curled>[^"\u201c\u201d]*)["\u201c\u201d]|.', re.S
)


@dataclass(frozen=True)
class Term:
    key: str | None
    """None for words to search."""
    operator: str
    values: tuple[str, ...]
    negated: bool


Condition = tuple[str, list[Any]]
"""SQL on `episode e`, with its parameters."""


def need_equality(term: Term) -> None:
    if term.operator != "=":
        raise FilterError(f"'{term.key}' is not a number, so it takes ':' and not '{term.operator}'.")


def parse(text: str) -> list[list[Term]]:
    """The filter's clauses, which must all hold. A clause is one term, or several with OR between them."""
    return [[term for term, _ in clause] for clause in _clauses(text)]


def clause_texts(text: str) -> list[str]:
    """Returns each clause as it is written. With spaces between them, they are the same filter again."""
    return [" OR ".join(written for _, written in clause) for clause in _clauses(text)]


def _without_typography(piece: re.Match[str]) -> str:
    """What stands between quotes is a value, and stays as it is."""
    if piece["curled"] is not None:
        return f'"{piece["curled"]}"'
    return piece["straight"] or piece[0].translate(_TYPOGRAPHY)


def _clauses(text: str) -> list[list[tuple[Term, str]]]:
    if len(text) > MAX_LENGTH:
        raise FilterError(f"The filter is longer than {MAX_LENGTH:,} characters. Shorten it.")
    rest = _PIECE.sub(_without_typography, scrub(text)).strip()
    clauses: list[list[tuple[Term, str]]] = []
    while rest:
        if joined := _OR.match(rest):
            rest = rest[joined.end() :]
            if not clauses or not rest:
                raise FilterError(_DANGLING_OR)
        else:
            clauses.append([])
        found = _TERM.match(rest)
        assert found is not None
        _refuse_other_syntax(found)
        after = rest[found.end() :]
        if not found["values"] or (after and not after[0].isspace()):
            raise FilterError(_explain(rest, found))
        clauses[-1].append((_term(found), found[0]))
        rest = after.lstrip()
    if sum(len(term.values) for clause in clauses for term, _ in clause) > MAX_VALUES:
        raise FilterError(f"The filter has more than {MAX_VALUES} values. Use a range, such as id:1..500.")
    return clauses


def quote(value: str) -> str:
    """A value as it must be written in a filter."""
    plain = re.fullmatch(r"\w[\w.:/@#+-]*", value)
    return value if plain and value not in _NO_SEARCH_WORDS else '"' + value.replace('"', '""') + '"'


def _refuse_other_syntax(found: re.Match[str]) -> None:
    """Other languages' operators would pass for text, and match nothing without a word."""
    for written in re.finditer(_VALUE, found["values"] or ""):
        value = written[0]
        # After "env:a, " an OR is meant as the operator, and after "env:" as a name.
        after_space = written.string[: written.start()][-1:].isspace()
        if found["key"] and not (after_space and value in _NO_SEARCH_WORDS):
            if value.startswith("(") and ")" not in value:
                raise FilterError(_NO_PARENTHESES)
        elif value in _NO_SEARCH_WORDS:
            raise FilterError(_NO_SEARCH_WORDS[value])
        elif value.startswith(("(", ")", "OR(", "AND(", "NOT(")):
            raise FilterError(_NO_PARENTHESES)


def _term(found: re.Match[str]) -> Term:
    values = tuple(
        value[1:-1].replace('""', '"') if value.startswith('"') else value
        for value in re.findall(_VALUE, found["values"])
    )
    operator = (found["operator"] or "").strip().lstrip(":")
    negated = bool(found["minus"]) != (operator == "!=")
    return Term(found["key"], operator if operator[:1] in ("<", ">") else "=", values, negated)


def _explain(rest: str, found: re.Match[str]) -> str:
    piece = rest.split()[0]
    if rest.count('"') % 2:
        return f"A quote is never closed in: {rest[:60]}"
    if found["key"] and not found["values"]:
        return f"'{piece}' needs a value right after it, as in label:good or steps<5."
    return f"Cannot read '{piece}'. Put spaces between terms, and quotes around text with commas."
