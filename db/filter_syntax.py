"""Splits a filter into terms. `filters.py` gives them their meaning."""

import re
from dataclasses import dataclass

from rollbook.db.errors import FilterError
from rollbook.db.jsontext import scrub

MAX_LENGTH = 20_000
MAX_VALUES = 400

_QUOTED = r'"(?:[^"]|"")*"'
_VALUE = rf'(?:{_QUOTED}|[^\s",]+)'
_TERM = re.compile(
    rf"""(?P<minus>-(?=\S))?
    (?:(?P<key>[A-Za-z_][\w.-]*)(?P<operator>(?::|\s*)(?:>=|<=|!=|>|<|==?)\s*|:))?
    (?P<values>{_VALUE}(?:,\s*{_VALUE})*)?""",
    re.VERBOSE,
)
# Chat programs and word processors curl the quotes of a filter that is pasted through them.
_TYPOGRAPHY = str.maketrans({"\u201c": '"', "\u201d": '"', "\u2212": "-", "\u2265": ">=", "\u2264": "<="})


@dataclass(frozen=True)
class Term:
    key: str | None
    """None for words to search."""
    operator: str
    values: tuple[str, ...]
    negated: bool


def parse(text: str) -> list[Term]:
    if len(text) > MAX_LENGTH:
        raise FilterError(f"The filter is longer than {MAX_LENGTH:,} characters. Shorten it.")
    rest = scrub(text).translate(_TYPOGRAPHY).strip()
    terms = []
    while rest:
        found = _TERM.match(rest)
        assert found is not None
        after = rest[found.end() :]
        if not found["values"] or (after and not after[0].isspace()):
            raise FilterError(_explain(rest, found))
        terms.append(_term(found))
        rest = after.lstrip()
    if sum(len(term.values) for term in terms) > MAX_VALUES:
        raise FilterError(f"The filter has more than {MAX_VALUES} values. Use a range, such as id:1..500.")
    return terms


def quote(value: str) -> str:
    """A value as it must be written in a filter."""
    plain = re.fullmatch(r"\w[\w.:/@#+-]*", value)
    return value if plain else '"' + value.replace('"', '""') + '"'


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
