"""The filter language, compiled to parameterised SQL over `episode e`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rollbook.db.errors import FilterError, suggest
from rollbook.db.filter_syntax import Term, parse
from rollbook.db.records import MAX_INTEGER
from rollbook.db.search import phrase

Condition = tuple[str, list[Any]]
Key = Callable[[Term, str], Condition]
"""Turns one value of a term into a condition."""


@dataclass(frozen=True)
class Selection:
    """A compiled filter."""

    where: str
    parameters: tuple[Any, ...]
    searches: bool = False

    @property
    def source(self) -> str:
        # With the index outermost, a page of results ends the search early.
        return "episode_text t CROSS JOIN episode e ON e.id = t.rowid" if self.searches else "episode e"

    @property
    def id(self) -> str:
        return "t.rowid" if self.searches else "e.id"

    def sql(self, columns: str, tail: str = "") -> str:
        return f"SELECT {columns} FROM {self.source} WHERE {self.where} {tail}"


def compile_filter(text: str) -> Selection:
    conditions: list[Condition] = []
    wanted: list[str] = []
    for term in parse(text):
        if term.key is not None:
            conditions.append(_condition(term))
        elif term.negated:
            conditions.append(("e.id NOT IN (SELECT rowid FROM episode_text(?))", [_search(term)]))
        else:
            wanted.append(_search(term))
    if wanted:
        conditions.append(("t.episode_text MATCH ?", [" AND ".join(wanted)]))
    where, parameters = _join(" AND ", conditions) if conditions else ("1", [])
    return Selection(where, tuple(parameters), searches=bool(wanted))


def _join(word: str, conditions: list[Condition]) -> Condition:
    sql = word.join(condition for condition, _ in conditions)
    return f"({sql})", [value for _, values in conditions for value in values]


def _search(term: Term) -> str:
    for words in term.values:
        if not any(character.isalnum() for character in words):
            raise FilterError(f"Cannot search for '{words}': the search sees only letters and digits.")
    return f"({' OR '.join(map(phrase, term.values))})"


def _condition(term: Term) -> Condition:
    name = (term.key or "").lower()
    key = _meta if name.startswith("meta.") else KEYS.get(name)
    if key is None:
        raise FilterError(
            f"There is no filter key '{term.key}'. {suggest(name, [*KEYS, 'meta.KEY'])} "
            "To search for such text, put it in quotes."
        )
    sql, parameters = _join(" OR ", [key(term, value) for value in term.values])
    # A missing value matches nothing, so it does match the negation.
    return (f"{sql} IS NOT 1" if term.negated else sql), parameters


def _as_number(text: str) -> int | float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    whole = text.lstrip("+-").isdecimal() and abs(int(text)) <= MAX_INTEGER
    return int(text) if whole else number


def _need_equality(term: Term) -> None:
    if term.operator != "=":
        raise FilterError(f"'{term.key}' is not a number, so it takes ':' and not '{term.operator}'.")


def _number(column: str) -> Key:
    def condition(term: Term, value: str) -> Condition:
        if value.lower() == "none" and term.operator == "=":
            return f"{column} IS NULL", []
        bounds = [_as_number(part) for part in (value.split("..", 1) if term.operator == "=" else [value])]
        if None in bounds:
            raise FilterError(f"'{term.key}' takes a number, as in {term.key}>=1, and '{value}' is not one.")
        return (f"{column} BETWEEN ? AND ?" if len(bounds) == 2 else f"{column} {term.operator} ?"), bounds

    return condition


def _text(column: str, missing: str = "IS NULL") -> Key:
    def condition(term: Term, value: str) -> Condition:
        _need_equality(term)
        if value == "none":
            return f"({column} {missing} OR {column} = ?)", [value]
        if value.endswith("*"):
            return f"substr({column}, 1, ?) = ?", [len(value) - 1, value[:-1]]
        return f"{column} = ?", [value]

    return condition


def _one_of(choices: dict[str, str]) -> Key:
    def condition(term: Term, value: str) -> Condition:
        _need_equality(term)
        if value.lower() not in choices:
            raise FilterError(f"'{value}' is not a value of '{term.key}'. {suggest(value, choices)}")
        return choices[value.lower()], []

    return condition


def _equal_to(column: str, *values: str) -> dict[str, str]:
    return {value: f"{column} = '{value}'" for value in values}


def _meta(term: Term, value: str) -> Condition:
    path = "$" + "".join(f'."{part}"' for part in (term.key or "").split(".")[1:])
    field = "(SELECT json_extract(meta, ?) FROM episode_body b WHERE b.id = e.id)"
    if term.operator != "=":
        compared, bounds = _number(field)(term, value)
        # SQLite sorts all text above all numbers.
        return f"({compared} AND {field} < '')", [path, *bounds, path]
    if value == "none":
        return f"coalesce({field}, 'none') = 'none'", [path]
    typed = {"true": 1, "false": 0}.get(value.lower(), _as_number(value))
    return f"{field} IN (?, ?)", [path, value, typed]


def _in_match(left: str, right: str) -> Key:
    """A match's column, which may differ by the side that the episode was on."""

    def condition(term: Term, value: str) -> Condition:
        _need_equality(term)
        side = "EXISTS (SELECT 1 FROM match WHERE {}_episode = e.id AND +{} = ?)"
        return f"({side.format('left', left)} OR {side.format('right', right)})", [value, value]

    return condition


KEYS: dict[str, Key] = {
    "id": _number("e.id"),
    "run": _number("e.run"),
    "env": _text("e.env"),
    "policy": _text("e.policy"),
    "task": _text("e.task"),
    "seed": _number("e.seed"),
    "attempt": _number("e.attempt"),
    "index": _number("e.run_index"),
    "seat": _text("e.seat", missing="= ''"),
    "match": _text("e.match_key"),
    "arena": _in_match("arena", "arena"),
    "player": _in_match("left_player", "right_player"),
    "vs": _in_match("right_player", "left_player"),
    "instance": _text("e.instance"),
    "family": _text("e.family"),
    "return": _number("e.total_reward"),
    "steps": _number("e.steps"),
    "tokens": _number("e.tokens"),
    "status": _one_of(_equal_to("e.status", "finished", "truncated", "error", "running")),
    "success": _one_of({"true": "e.success = 1", "false": "e.success = 0", "unknown": "e.success IS NULL"}),
    "label": _one_of(_equal_to("e.label", "good", "bad", "unsure") | {"none": "e.label IS NULL"}),
}
