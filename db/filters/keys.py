"""What each key of the filter language means, as a condition on `episode e`."""

import math
from collections.abc import Callable
from typing import Any, get_args

from rollbook.db.derived.search import fold_case
from rollbook.db.errors import FilterError, suggest
from rollbook.db.filters import datasets
from rollbook.db.filters.answers import effective_answers, standing_answers
from rollbook.db.filters.ranks import ranks
from rollbook.db.filters.syntax import Condition, Term, need_equality
from rollbook.db.filters.verdicts import VOTES, verdict_pairs
from rollbook.db.records import MAX_INTEGER, Branch, Fault
from rollbook.db.records.findings import KINDS
from rollbook.db.sql import (
    IN_A_TREE,
    IN_LINE,
    IS_TAKEOVER,
    OUTCOME,
    OWN_FAILURE,
    ROOT,
    of_the_root,
    with_parts,
)

Key = Callable[[Term, str], Condition]
"""Turns one value of a term into a condition."""

STANDING = "SELECT episode FROM judgement WHERE undone_at IS NULL"
# A stored tag may start with the # that pages draw before it. It is the same tag without.
TAGS = """
    SELECT DISTINCT episode, coalesce(nullif(ltrim(value, '#'), ''), value) AS tag FROM (
        SELECT episode, value, max(id) FROM judgement WHERE kind = 'tag' AND undone_at IS NULL
        GROUP BY episode, ltrim(value, '-'))
    WHERE substr(value, 1, 1) != '-'"""
_LABELLED_BY = """
    SELECT episode FROM (
        SELECT episode, value, max(id) FROM judgement WHERE kind = 'label' AND undone_at IS NULL AND reviewer = ?
        GROUP BY episode, source)
    WHERE value != 'none'"""
_DRAWN = """
    SELECT value FROM json_each((
        SELECT body FROM definition WHERE kind = 'sample' AND ? IN (name, name || '@' || version)
        ORDER BY version DESC LIMIT 1), '$.drawn')"""
_RUBRIC = """
    SELECT name || '@' || version AS title, json_array_length(body, '$.questions') AS questions
    FROM definition WHERE kind = 'rubric' AND ? IN (name, name || '@' || version) ORDER BY version DESC LIMIT 1"""
_DISAGREE = {
    "people": f"SELECT episode FROM ({VOTES}) WHERE source = 'person' GROUP BY 1 HAVING min(value) != max(value)",
    "model": (
        f"SELECT episode FROM ({VOTES}) GROUP BY 1 "
        "HAVING min(value) != max(value) AND min(source) != max(source)"
    ),
    "grader": f"SELECT episode FROM ({verdict_pairs()}) WHERE passed != other_passed",
}
_DOUBTFUL = """(
    EXISTS (SELECT 1 FROM score WHERE episode = e.id AND json_extract(body, '$.doubt') IS NOT NULL)
    OR EXISTS (SELECT 1 FROM score WHERE episode = e.root AND json_extract(body, '$.doubt') IS NOT NULL))"""
_TREE = f"""
    WITH RECURSIVE above (id) AS (
        SELECT ? UNION SELECT parent FROM above JOIN episode USING (id) WHERE branch IN {IN_A_TREE}),
    below (id) AS (
        SELECT id FROM above
        UNION SELECT episode.id FROM below JOIN episode ON parent = below.id WHERE branch IN {IN_A_TREE})
    SELECT id FROM below WHERE id NOT NULL"""
_OWN = "episode = e.id"
_WHOLE_TRY = f"FROM episode part WHERE part.id = {ROOT} OR part.root = {ROOT}"
_OF_THE_TRY = f"episode IN (SELECT id {_WHOLE_TRY})"
OF_A_TRY = f"""(kind != 'no-answer' OR NOT EXISTS (
    SELECT 1 FROM episode later WHERE later.parent = finding.episode AND later.branch IN {IN_LINE}))"""
"""Says that a row of `finding` holds for its try. A conversation that goes on elsewhere lacks no answer."""
_HAS = {
    "note": f"e.id IN ({STANDING} AND note != '')",
    "mark": "e.marks IS NOT NULL",
    "fork": "e.id IN (SELECT parent FROM episode WHERE parent IS NOT NULL AND coalesce(branch, 'repair') = 'repair')",
    "repair": "e.id IN (SELECT parent FROM episode WHERE parent IS NOT NULL AND branch = 'repair')",
    "parent": "e.parent IS NOT NULL",
    "branch": "e.id IN (SELECT parent FROM episode WHERE parent IS NOT NULL AND branch IS NOT NULL)",
}
_OUTCOMES = {
    **{name: f"({OUTCOME}) = '{name}'" for name in ("solved", "unsolved", "unjudged", "void")},
    "own-failure": of_the_root(OWN_FAILURE),
}


def as_number(text: str) -> int | float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    whole = text.lstrip("+-").isdecimal() and abs(int(text)) <= MAX_INTEGER
    return int(text) if whole else number


def _number(column: str) -> Key:
    def condition(term: Term, value: str) -> Condition:
        if value.lower() == "none" and term.operator == "=":
            return f"{column} IS NULL", []
        bounds = [as_number(part) for part in (value.split("..", 1) if term.operator == "=" else [value])]
        if None in bounds:
            raise FilterError(f"'{term.key}' takes a number, as in {term.key}>=1, and '{value}' is not one.")
        return (f"{column} BETWEEN ? AND ?" if len(bounds) == 2 else f"{column} {term.operator} ?"), bounds

    return condition


def _text(column: str, missing: str = "IS NULL") -> Key:
    def condition(term: Term, value: str) -> Condition:
        need_equality(term)
        if value == "none":
            return f"({column} {missing} OR {column} = ?)", [value]
        if value.endswith("*"):
            return f"substr({column}, 1, ?) = ?", [len(value) - 1, value[:-1]]
        return f"{column} = ?", [value]

    return condition


def _policy(term: Term, value: str) -> Condition:
    if term.operator != "=" or value == "none" or value.endswith("*"):
        return _text("e.policy")(term, value)
    return f"e.policy = {datasets.POLICY_MEANT}", [value] * 3


class OneOf:
    """A key with a fixed list of values, each with its condition."""

    def __init__(self, choices: dict[str, str]) -> None:
        self.choices = choices

    def __call__(self, term: Term, value: str) -> Condition:
        need_equality(term)
        if value.lower() not in self.choices:
            raise FilterError(f"'{value}' is not a value of '{term.key}'. {suggest(value, self.choices)}")
        return self.choices[value.lower()], []


def _equal_to(column: str, *values: str) -> dict[str, str]:
    return {value: f"{column} = '{value}'" for value in values}


def _inside(document: str) -> Key:
    """The field of a JSON document of `episode_body` that the rest of the key names."""

    def condition(term: Term, value: str) -> Condition:
        path = "$" + "".join(f'."{part}"' for part in (term.key or "").split(".")[1:])
        field = f"(SELECT json_extract({document}, ?) FROM episode_body b WHERE b.id = e.id)"
        if term.operator != "=":
            compared, bounds = _number(field)(term, value)
            # SQLite sorts all text above all numbers.
            return f"({compared} AND {field} < '')", [path, *bounds, path]
        if value == "none":
            return f"coalesce({field}, 'none') = 'none'", [path]
        typed = {"true": 1, "false": 0}.get(value.lower(), as_number(value))
        return f"{field} IN (?, ?)", [path, value, typed]

    return condition


def score(term: Term, value: str) -> Condition:
    name = (term.key or "").partition(".")[2]
    of = "(SELECT value FROM score WHERE episode = e.{} AND name = ?)"
    compared, bounds = _number(f"coalesce({of.format('id')}, {of.format('root')})")(term, value)
    return compared, [name, name, *bounds]


def answer(term: Term, value: str, reviewer: str = "") -> Condition:
    """The key is `answer.QUESTION`, or `answer.RUBRIC.QUESTION` for one rubric's."""
    rubric, _, question = (term.key or "").partition(".")[2].rpartition(".")
    if not question:
        raise FilterError("Name the question, as in answer.polite:yes.")
    answers, parameters = effective_answers(rubric, question.lower(), reviewer)
    answered = f"SELECT episode FROM ({answers})"
    if term.operator == "=" and value.lower() == "none":
        return f"e.id NOT IN ({with_parts(answered)})", parameters
    matches, values = "0", list[Any]()
    if term.operator != "=" or None not in map(as_number, value.split("..", 1)):
        compared, values = _number("CAST(value AS REAL)")(term, value)
        # A word is cast to 0, and is no number.
        matches = f"{compared} AND value NOT GLOB '*[^0-9.e+-]*'"
    if term.operator == "=":
        matches, values = f"({matches}) OR value = ? COLLATE NOCASE", [*values, value]
    return _in_tries(f"{answered} WHERE {matches}"), [*parameters, *values]


def _answered_by(term: Term, value: str) -> Condition:
    """The key is `answered-by`, `answered-by.RUBRIC` or `answered-by.RUBRIC.QUESTION`."""
    need_equality(term)
    rubric, _, question = (term.key or "").partition(".")[2].partition(".")
    answers, parameters = standing_answers(rubric, question.lower(), value)
    return _in_tries(f"SELECT episode FROM ({answers})"), parameters


def _completed_by(term: Term, value: str) -> Condition:
    """Every question of the rubric has an answer. A name without a version means the latest."""
    need_equality(term)
    rubric = (term.key or "").partition(".")[2]
    answers, parameters = standing_answers(rubric, "", value)
    complete = f"""
        SELECT episode FROM ({answers}) JOIN ({_RUBRIC}) ON rubric = title
        GROUP BY episode HAVING count(DISTINCT question) >= max(questions)"""
    return _in_tries(complete), [*parameters, rubric]


def _source(term: Term, value: str) -> Condition:
    """An imported file or folder, by the path that it was given with or by the end of that path."""
    whole, parameters = _text("env")(term, value)
    ends = "substr(replace(env, '\\', '/'), -length(?) - 1) = '/' || ?"
    sql = f"e.run IN (SELECT id FROM run WHERE kind = 'import' AND ({whole} OR {ends}))"
    return sql, [*parameters, value, value]


def _in_tries(ids: str) -> str:
    return f"e.id IN ({with_parts(ids)})"


def _in_tree(term: Term, value: str) -> Condition:
    need_equality(term)
    if not isinstance(as_number(value), int):
        raise FilterError(
            f"'try' takes the id of any episode of a try, as in try:12, and '{value}' is not one."
        )
    return f"e.id IN ({_TREE})", [as_number(value)]


def _finding(whose: str) -> Key:
    found = f"SELECT 1 FROM finding WHERE {whose}"
    kinds = {kind: f"EXISTS ({found} AND kind = '{kind}')" for kind in KINDS}
    return OneOf(kinds | {"any": f"EXISTS ({found})", "none": f"NOT EXISTS ({found})"})


def _called(condition_on_call: str) -> Key:
    def condition(term: Term, value: str) -> Condition:
        named, parameters = _text("tool")(term, value)
        return f"EXISTS (SELECT 1 FROM call WHERE {condition_on_call} AND {named})", parameters

    return condition


def _tool_error(whose: str) -> Key:
    """The message alone, or after its tool's name and a colon."""

    def condition(term: Term, value: str) -> Condition:
        alone, first = _text("error")(term, value)
        with_tool, second = _text("tool || ': ' || error")(term, value)
        sql = f"EXISTS (SELECT 1 FROM call WHERE {whose} AND error IS NOT NULL AND ({alone} OR {with_tool}))"
        return sql, [*first, *second]

    return condition


def _summed(column: str) -> Key:
    # Unlike `sum`, `total` cannot overflow.
    return _number(f"(SELECT iif(count({column}), total({column}), NULL) {_WHOLE_TRY})")


def _in_match(left: str, right: str) -> Key:
    """A match's column, which may differ by the side that the episode was on."""

    def condition(term: Term, value: str) -> Condition:
        need_equality(term)
        side = "EXISTS (SELECT 1 FROM match WHERE {}_episode = e.id AND +{} = ?)"
        return f"({side.format('left', left)} OR {side.format('right', right)})", [value, value]

    return condition


def _among(episodes: str, normalise: Callable[[str], str] = str) -> Key:
    def condition(term: Term, value: str) -> Condition:
        need_equality(term)
        return f"e.id IN ({episodes})", [normalise(value)]

    return condition


def estimated(column: str) -> str:
    return f"(SELECT {column} FROM quality q WHERE q.id = e.id)"


def _ranked(column: str) -> Key:
    def condition(term: Term, value: str) -> Condition:
        ranked = f"SELECT id FROM ({ranks()})"
        if value.lower() == "none" and term.operator == "=":
            return f"NOT {_in_tries(f'{ranked} WHERE {column} IS NOT NULL')}", []
        compared, bounds = _number(column)(term, value)
        return _in_tries(f"{ranked} WHERE {compared}"), bounds

    return condition


MATCH_KEYS: dict[str, Key] = {
    "arena": _in_match("arena", "arena"),
    "player": _in_match("left_player", "right_player"),
    "vs": _in_match("right_player", "left_player"),
}
QUALITY_KEYS: dict[str, Key] = {
    "mistakes": _number(estimated("mistakes")),
    "luck": OneOf(_equal_to(estimated("luck"), "lucky", "unlucky")),
}
TRY_KEYS: dict[str, Key] = {
    "try.tool": _called(_OF_THE_TRY),
    "try.failed-tool": _called(f"{_OF_THE_TRY} AND failed"),
    "try.tool-error": _tool_error(_OF_THE_TRY),
    "try.finding": _finding(f"{_OF_THE_TRY} AND {OF_A_TRY}"),
    "try.steps": _summed("part.steps"),
    "try.tokens": _summed("part.tokens"),
    "try.prompt-tokens": _summed("part.prompt_tokens"),
    "try.completion-tokens": _summed("part.completion_tokens"),
}
"""Each is the key after its dot, asked of a try's root and working parts together."""
KEYS: dict[str, Key] = {
    **QUALITY_KEYS,
    **MATCH_KEYS,
    "advantage": _ranked("advantage"),
    "rank": _ranked("rank"),
    "id": _number("e.id"),
    "run": _number("e.run"),
    "env": _text("e.env"),
    "source": _source,
    "policy": _policy,
    "profile": _text("(SELECT json_extract(body, '$.profile.name') FROM spec WHERE id = e.env_spec)"),
    "version": _text("(SELECT json_extract(body, '$.version') FROM spec WHERE id = e.policy_spec)", "= ''"),
    "task": _text("e.task"),
    "task-key": _text("e.task_key"),
    "seed": _number("e.seed"),
    "attempt": _number("e.attempt"),
    "extra-try": OneOf({"true": "e.extra_try", "false": "e.extra_try IS NULL"}),
    "index": _number("e.run_index"),
    "seat": _text("e.seat", missing="= ''"),
    "match": _text("e.match_key"),
    "instance": _text("e.instance"),
    "family": _text("e.family"),
    "step": _number("e.train_step"),
    "train_step": _number("e.train_step"),
    # The plus keeps SQLite off their indexes, which are for sorting. With one, an export would sort whole episodes.
    "return": _number("+e.total_reward"),
    "steps": _number("+e.steps"),
    "tokens": _number("+e.tokens"),
    "prompt-tokens": _number("e.prompt_tokens"),
    "completion-tokens": _number("e.completion_tokens"),
    "cost": _number("e.cost"),
    "dataset": datasets.in_dataset,
    "task-in": datasets.task_in_dataset,
    "split": datasets.in_split,
    "seen": OneOf({"true": datasets.SEEN, "false": f"NOT {datasets.SEEN}"}),
    "trial": _number("e.trial"),
    "status": OneOf(_equal_to("e.status", "finished", "truncated", "error", "running")),
    "fault": OneOf(_equal_to("e.fault", *get_args(Fault)) | {"none": "e.fault IS NULL"}),
    "branch": OneOf(
        _equal_to("e.branch", *get_args(Branch)) | {"takeover": IS_TAKEOVER, "none": "e.branch IS NULL"}
    ),
    "tool": _called(_OWN),
    "failed-tool": _called(f"{_OWN} AND failed"),
    "tool-error": _tool_error(_OWN),
    "finding": _finding(_OWN),
    "success": OneOf({"true": "e.success = 1", "false": "e.success = 0", "unknown": "e.success IS NULL"}),
    "outcome": OneOf(_OUTCOMES),
    "label": OneOf(_equal_to("e.label", "good", "bad", "unsure") | {"none": "e.label IS NULL"}),
    "tag": _among(
        f"SELECT episode FROM ({TAGS}) WHERE fold_case(tag) = ?",
        lambda tag: fold_case(tag.lstrip("#") or tag),
    ),
    "note": _among(f"{STANDING} AND note != '' AND instr(fold_case(note), ?)", fold_case),
    "reviewer": _among(f"{STANDING} AND reviewer = ?"),
    "labelled-by": _among(with_parts(_LABELLED_BY)),
    "answered-by": _answered_by,
    "drawn": _among(with_parts(_DRAWN)),
    "doubtful": OneOf({"true": _DOUBTFUL, "false": f"NOT {_DOUBTFUL}"}),
    "disagree": OneOf({who: _in_tries(ids) for who, ids in _DISAGREE.items()}),
    "has": OneOf(_HAS),
    "parent": _number("e.parent"),
    "fork-step": _number("e.fork_step"),
    "root": _number("e.root"),
    "try": _in_tree,
    **TRY_KEYS,
}
FAMILIES: dict[str, Key] = {
    "meta": _inside("meta"),
    "final": _inside("final_observation(body)"),
    "score": score,
    "answer": answer,
    "answered-by": _answered_by,
    "completed-by": _completed_by,
}
"""Keys such as `meta.KEY`, by what comes before the dot."""
OF_OUTCOMES = frozenset(
    (
        *("success", "outcome", "return", "score", "rank", "advantage", "doubtful"),
        *("label", "labelled-by", "answer", "answered-by", "completed-by", "disagree", "drawn"),
    )
)
"""The keys and families that ask how a try ended or was judged. A side request does not match for lack of that."""
