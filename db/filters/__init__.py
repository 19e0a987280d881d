"""The filter language, compiled to parameterised SQL over `episode e`."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from rollbook.db.derived.search import phrase
from rollbook.db.errors import FilterError, suggest
from rollbook.db.filters import datasets, keys
from rollbook.db.filters.syntax import Condition, Term, need_equality, parse
from rollbook.db.sql import A_TRY, COUNTED, IN_A_TREE, NO_SIDE, ROOT, VISIBLE, with_parts

KEYS = [*keys.KEYS, "sort", "sample", "sample-seed", "answers-of", "solved", "task-of"]
_SORTED_BY = {"id": "e.id", "return": "e.total_reward", "steps": "e.steps", "tokens": "e.tokens"}
SORTS = [f"{name}-{way}" for name in _SORTED_BY for way in ("desc", "asc")] + ["random", "suggested"]
_SETTINGS = ("sort", "sample-seed", "answers-of")
_WHOLE_FILTER_KEYS = (*_SETTINGS, "sample", "solved")
_FAMILIES = ("meta.KEY", "final.FIELD", "score.NAME", "answer.QUESTION")
SOLVED = ("always", "sometimes", "never")
_NOT_JUDGED = ("none", "unknown", "unjudged", "void")
_PRIME = 2_147_483_579


@dataclass(frozen=True)
class Selection:
    """A compiled filter."""

    where: str
    parameters: tuple[Any, ...]
    searches: bool = False
    sort: str | None = None
    """An expression that lists are sorted by, highest first. Without one, the newest is first."""
    sorted_column: tuple[str, str] | None = None
    """The indexed column that gives the same order but for ties, and "asc" or "desc"."""

    @property
    def source(self) -> str:
        # With the index outermost, a page of results ends the search early.
        return "episode_text t CROSS JOIN episode e ON e.id = t.rowid" if self.searches else "episode e"

    @property
    def id(self) -> str:
        return "t.rowid" if self.searches else "e.id"

    def narrowed(self, condition: str, *parameters: Any) -> "Selection":
        return replace(
            self, where=f"{self.where} AND {condition}", parameters=(*self.parameters, *parameters)
        )

    def sql(self, columns: str, tail: str = "") -> str:
        return f"SELECT {columns} FROM {self.source} WHERE {self.where} {tail}"

    def working(self) -> "Selection":
        """Leaves out the side requests, unless nothing else matches."""
        others = self.sql("1", f"AND {NO_SIDE}")
        return self.narrowed(f"({NO_SIDE} OR NOT EXISTS ({others}))", *self.parameters)

    def folded(self) -> "Selection":
        """Leaves out the parts and side requests of each try whose root matches."""
        root_matches = self.sql("1", f"AND {self.id} = coalesce(above.root, above.id)")
        is_covered = f"SELECT 1 FROM episode above WHERE above.id = e.parent AND EXISTS ({root_matches})"
        is_listed = f"(coalesce(e.branch, '') NOT IN {IN_A_TREE} OR NOT EXISTS ({is_covered}))"
        return self.narrowed(is_listed, *self.parameters)

    def tries(self) -> "Selection":
        """Has each try once, as its root, if any of its working parts matches."""
        working = self.working()
        return Selection(f"e.id IN ({working.sql(ROOT)})", working.parameters)


class _Context(NamedTuple):
    """What other terms of a filter say about the meaning of one."""

    answerer: str
    dataset: str


def compile_filter(text: str, *, whole_tries: bool = False) -> Selection:
    """With `whole_tries`, a key such as `tool` means `try.tool`."""
    clauses = parse(text)
    if whole_tries:
        clauses = [list(map(_of_the_whole_try, clause)) for clause in clauses]
    terms = [term for clause in clauses for term in clause]
    settings = {name: term for term in terms if (name := (term.key or "").lower()) in _SETTINGS}
    answerer = _one_name(settings["answers-of"]) if "answers-of" in settings else ""
    context = _Context(answerer, _only_dataset(clauses))
    shuffled = _shuffle(_whole(settings["sample-seed"]) if "sample-seed" in settings else 0)
    conditions: list[Condition] = []
    wanted: list[str] = []
    for clause in clauses:
        term = clause[0]
        name = (term.key or "").lower()
        if all(each.key is None and not each.negated for each in clause):
            wanted.append(f"({' OR '.join(map(_search, clause))})")
        elif len(clause) > 1:
            conditions.append(_join(" OR ", [_alternative(each, context) for each in clause]))
        elif name == "sample":
            # Drawn from the terms before it, so that later ones, such as label:none, do not refill it.
            conditions, wanted = [_sample(_selection(conditions, wanted), shuffled, _whole(term))], []
        elif name == "solved":
            conditions, wanted = [_solved(term, _selection(conditions, wanted))], []
        elif name not in settings:
            conditions.append(_condition(term, context))
    if sum((term.key or "").lower() == "sample" for term in terms) > 1:
        raise FilterError("A filter takes one sample.")
    selection = _selection(conditions, wanted)
    return _sorted(selection, settings["sort"], shuffled) if "sort" in settings else selection


def _all_terms(text: str) -> list[Term]:
    """Returns a filter's terms, with those of the filters within it."""
    terms = [term for clause in parse(text) for term in clause]
    inner = [value for term in terms if (term.key or "").lower() == "task-of" for value in term.values]
    return terms + [term for each in inner for term in _all_terms(each)]


def needs_quality(text: str) -> bool:
    terms = _all_terms(text)
    keyed = [((term.key or "").lower(), ",".join(term.values).lower()) for term in terms]
    return any(key in keys.QUALITY_KEYS or (key, value) == ("sort", "suggested") for key, value in keyed)


def needs_matches(text: str) -> bool:
    return any((term.key or "").lower() in keys.MATCH_KEYS for term in _all_terms(text))


def named_datasets(text: str) -> list[str]:
    terms = _all_terms(text)
    return [
        name for term in terms if (term.key or "").lower() in datasets.NAME_A_DATASET for name in term.values
    ]


def _only_dataset(clauses: list[list[Term]]) -> str:
    """Returns the dataset that every match must be in, if the filter names just one such."""
    required = [clause[0] for clause in clauses if len(clause) == 1 and not clause[0].negated]
    names = [name for term in required if (term.key or "").lower() == "dataset" for name in term.values]
    return names[0] if len(names) == 1 else ""


def pointers(text: str) -> dict[str, list[str]]:
    """What a filter looks for inside episodes: its search words, the findings and failed tools that it names, and marks."""
    found: dict[str, list[str]] = {"words": [], "findings": [], "tools": [], "has": []}
    for term in (term for clause in parse(text) for term in clause if not term.negated):
        key = (term.key or "").lower().removeprefix("try.")
        if term.key is None:
            found["words"] += term.values
        elif key == "finding":
            found["findings"] += map(str.lower, term.values)
        elif key == "has":
            found["has"] += map(str.lower, term.values)
        elif key in ("failed-tool", "tool-error"):
            found["findings"].append("failed-call")
            found["tools"] += [value.partition(": ")[0] for value in term.values]
    return found


def _selection(conditions: list[Condition], wanted: list[str]) -> Selection:
    if wanted:
        conditions = [*conditions, ("t.episode_text MATCH ?", [" AND ".join(wanted)])]
    where, parameters = _join(" AND ", [*conditions, (VISIBLE, [])])
    return Selection(where, tuple(parameters), bool(wanted))


def _of_the_whole_try(term: Term) -> Term:
    key = f"try.{term.key}".lower()
    return replace(term, key=key) if key in keys.TRY_KEYS else term


def _sample(among: Selection, shuffled: str, size: int) -> Condition:
    """Draws tries, and keeps those of their working parts that match."""
    first = f"ORDER BY {shuffled}, e.id LIMIT ?"
    working = among.working()
    # Parts are few, so they are drawn apart. Making every id distinct would slow a database that has none.
    roots = working.sql("e.id AS id", f"AND e.root IS NULL {first}")
    parts = among.sql("e.root", "AND e.root > 0")
    drawn = f"SELECT e.id FROM (SELECT id FROM ({roots}) UNION {parts}) e {first}"
    sql = among.sql("e.id", f"AND e.id IN ({with_parts(drawn)})")
    return f"e.id IN ({sql})", [*among.parameters, *working.parameters, size, *among.parameters, size]


def _solved(term: Term, among: Selection) -> Condition:
    """Those among the earlier terms' episodes whose task they solve always, sometimes or never."""
    for value in term.values:
        if value.lower() not in SOLVED or term.operator != "=":
            raise FilterError(f"'{value}' is not a value of 'solved'. {suggest(value, SOLVED)}")
    sampled = f"FILTER (WHERE {COUNTED}) OVER task"
    how = f"""CASE WHEN min(e.success) {sampled} THEN 'always'
        WHEN max(e.success) FILTER (WHERE {A_TRY}) OVER task THEN 'sometimes'
        WHEN count(e.success) {sampled} THEN 'never' ELSE '' END"""
    window = f"AND ({A_TRY} OR e.root IS NOT NULL) WINDOW task AS (PARTITION BY e.task_key, e.seat)"
    kinds = [value.lower() for value in term.values]
    chosen = f"solved {'NOT IN' if term.negated else 'IN'} ({', '.join('?' * len(kinds))})"
    sql = f"e.id IN (SELECT id FROM ({among.sql(f'e.id AS id, {how} AS solved', window)}) WHERE {chosen})"
    return sql, [*among.parameters, *kinds]


def _whole(term: Term) -> int:
    value = ",".join(term.values)
    if term.negated or term.operator != "=" or not value.isdecimal() or len(value) > 12:
        raise FilterError(f"'{term.key}' takes one whole number, as in {term.key}:100.")
    return int(value)


def _one_name(term: Term) -> str:
    if term.negated or term.operator != "=" or len(term.values) > 1:
        raise FilterError(f"'{term.key}' takes one reviewer, as in {term.key}:llm:MODEL.")
    return term.values[0]


def _shuffle(seed: int) -> str:
    """A seeded order of the ids. Cubing is one-to-one modulo this prime, and far from linear."""
    mixed = int.from_bytes(hashlib.blake2b(b"%d" % seed, digest_size=8).digest())
    scaled = f"((e.id * {mixed % (_PRIME - 1) + 1} + {mixed >> 34}) % {_PRIME})"
    return f"({scaled} * {scaled} % {_PRIME} * {scaled} % {_PRIME})"


def _sorted(selection: Selection, term: Term, shuffled: str) -> Selection:
    value = ",".join(term.values).lower()
    value += "-desc" if value in _SORTED_BY else ""
    if value not in SORTS or term.negated:
        raise FilterError(f"Cannot sort by '{value}'. {suggest(value, SORTS)}")
    if value in ("random", "id-desc"):
        return replace(selection, sort=shuffled if value == "random" else None)
    if value == "suggested":
        return replace(selection, sort=f"coalesce({keys.estimated('surprise')}, -1)")
    name, _, way = value.rpartition("-")
    sort = f"coalesce({'-' if way == 'asc' else ''}{_SORTED_BY[name]}, -1e308)"
    return replace(selection, sort=sort, sorted_column=(_SORTED_BY[name].removeprefix("e."), way))


def _join(word: str, conditions: list[Condition]) -> Condition:
    sql = word.join(condition for condition, _ in conditions)
    return f"({sql})", [value for _, values in conditions for value in values]


def _search(term: Term) -> str:
    for words in term.values:
        if not any(character.isalnum() for character in words):
            raise FilterError(f"Cannot search for '{words}': the search sees only letters and digits.")
    return f"({' OR '.join(map(phrase, term.values))})"


def _alternative(term: Term, context: _Context) -> Condition:
    if (term.key or "").lower() in _WHOLE_FILTER_KEYS:
        raise FilterError(
            f"'{term.key}' orders or draws the episodes, so it cannot stand beside OR. Make it a term of its own."
        )
    return _condition(term, context)


def _task_of(term: Term, value: str) -> Condition:
    """The value is another filter, which matches an episode of the same task and seat."""
    need_equality(term)
    other = compile_filter(value)
    return f"(e.task_key, e.seat) IN ({other.sql('e.task_key, e.seat')})", list(other.parameters)


def _condition(term: Term, context: _Context) -> Condition:
    if term.key is None:
        among = "NOT IN" if term.negated else "IN"
        return f"e.id {among} (SELECT rowid FROM episode_text(?))", [_search(term)]
    name = term.key.lower()
    family, dot, _ = name.partition(".")
    key = keys.FAMILIES.get(family) if dot and family != "try" else keys.KEYS.get(name)
    if key is keys.answer:
        key = partial(keys.answer, reviewer=context.answerer)
    elif key is datasets.in_split:
        key = partial(datasets.in_split, dataset=context.dataset)
    elif name == "task-of":
        key = _task_of
    if key is None:
        raise FilterError(
            f"There is no filter key '{term.key}'. {suggest(name, [*KEYS, *_FAMILIES])} "
            "To search for such text, put it in quotes."
        )
    is_of_outcome = family in keys.OF_OUTCOMES or name in keys.TRY_KEYS
    alternatives = []
    for value in term.values:
        sql, parameters = key(term, value)
        if is_of_outcome and value.lower() in _NOT_JUDGED:
            sql = f"({sql} AND {NO_SIDE})"
        alternatives.append((sql, parameters))
    sql, parameters = _join(" OR ", alternatives)
    if not term.negated:
        return sql, parameters
    # A missing value matches nothing, so it does match the negation.
    return (f"({sql} IS NOT 1 AND {NO_SIDE})" if is_of_outcome else f"{sql} IS NOT 1"), parameters
