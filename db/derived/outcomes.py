"""Keeps `episode.success`, which comes from the environment's verdict, a success rule and how the episode ended.

A model's own failure is a loss wherever there is such a thing as solved. That is so where there is a grader, where
the environment says that it judges, and where it has once given a verdict. `judging` remembers the last by the
environment's name, and for an import or a recording by its run too, since two files may share no more than a name.

A working part has its root's success. A verdict of its own wins, unless a rule judges the whole try.
"""

from collections.abc import Iterator
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.derived.trees import REPORTED_PARTS
from rollbook.db.errors import FilterError, suggest
from rollbook.db.filters import compile_filter
from rollbook.db.filters.syntax import Condition, Term, parse
from rollbook.db.sql import LISTED, NO_SIDE, UNANSWERED, UNFINISHED, VISIBLE, VOID

_RULE_KEYS = (
    *("return", "steps", "status", "success", "task", "seat", "tool", "failed-tool", "finding"),
    *("final.", "meta.", "score."),
)
_REPORTED = "e.id IN (SELECT id FROM episode_change WHERE is_major)"
# A rule looks at the calls of a try's parts too, so a change to a part may change its root's success.
_REPORTED_TRIES = """e.id IN (
    SELECT id FROM episode_change WHERE is_major
    UNION ALL SELECT id FROM episode WHERE root IN (SELECT id FROM episode_change WHERE is_major)
    UNION ALL SELECT root FROM episode_change WHERE is_major AND root IS NOT NULL
    UNION ALL SELECT root FROM episode WHERE id IN (SELECT id FROM episode_change) AND root IS NOT NULL)"""
_IS_RULED = f"(e.success_rule IS NOT NULL AND {NO_SIDE})"
_SHARES = f"""(e.root IS NOT NULL AND e.status != 'running' AND (
    {VOID} OR coalesce(e.success_rule, e.env_success) IS NULL
    OR (SELECT success_rule FROM episode WHERE id = e.root) IS NOT NULL))"""
_SOURCE = "{0}.env, coalesce((SELECT id FROM run WHERE id = {0}.run AND kind != 'play'), 0)"
_GRADED = "SELECT id FROM spec WHERE json_array_length(body, '$.task_set.graders')"
_NOTE_VERDICTS = f"""
    INSERT OR IGNORE INTO judging SELECT {_SOURCE.format("judged")} FROM (
        SELECT DISTINCT env, run, env_spec FROM episode e WHERE env_success IS NOT NULL AND {{}}) judged
    WHERE NOT EXISTS ({_GRADED} AND id = judged.env_spec)"""
_UNJUDGED_FAILURES = """e.id IN (
    SELECT id FROM episode WHERE (status = 'truncated' OR status = 'error') AND success IS NULL)"""
_CAN_BE_SOLVED = f"""(
    ({_SOURCE.format("e")}) IN (SELECT env, run FROM judging) OR EXISTS (
        SELECT 1 FROM spec WHERE id = e.env_spec
            AND (json_extract(body, '$.judges') OR json_array_length(body, '$.task_set.graders'))))"""
_UNRULED = f"""CASE WHEN {VOID} THEN NULL WHEN e.env_success IS NOT NULL THEN e.env_success
    WHEN {UNFINISHED} AND e.parent IS NULL AND {_CAN_BE_SOLVED} THEN 0 END"""


def rule_terms(rule: str) -> list[Term]:
    """Refuses a rule that is empty, or that uses what is not the episode's own, such as a label."""
    terms = [term for clause in parse(rule) for term in clause]
    if not terms:
        raise FilterError("The success rule is empty. Write a filter, such as return>=1.")
    for term in terms:
        name, dot, _ = (term.key or "").lower().partition(".")
        if term.key and name + dot not in _RULE_KEYS:
            raise FilterError(f"A success rule cannot use '{term.key}'. {suggest(name, _RULE_KEYS)}")
    return terms


def compile_rule(rule: str, ids: str = "[]") -> Condition:
    """Returns SQL for the success of `episode e` under the rule, for the episodes with these listed ids."""
    selection = compile_filter(rule, whole_tries=True)
    keys = [term.key or "" for term in rule_terms(rule) if "none" not in term.values]
    scores = [key.partition(".")[2] for key in keys if key.lower().startswith("score.")]
    # A rule's `success` is the environment's verdict, and a rule also judges an import that is still hidden.
    matching = selection.sql("e.id", f"AND e.id IN {LISTED}")
    matching = matching.replace("e.success", "e.env_success").replace(VISIBLE, "1")
    # A grader that failed, or has not run yet, has not said no.
    has_score = " AND (SELECT value FROM score WHERE episode = e.id AND name = ?) IS NOT NULL"
    sql = f"""CASE WHEN {VOID} THEN NULL WHEN {UNANSWERED} THEN 0 WHEN e.id IN ({matching}) THEN 1
        WHEN {UNFINISHED} OR (1{has_score * len(scores)}) THEN 0 END"""
    return sql, [*selection.parameters, ids, *scores]


def follow(connection: Connection) -> None:
    if connection.run(_NOTE_VERDICTS.format(_REPORTED)).rowcount:
        _settle(connection, _UNJUDGED_FAILURES)
    _settle(connection, _REPORTED_TRIES)


def rebuild(connection: Connection) -> None:
    connection.run(_NOTE_VERDICTS.format("1"))
    _settle(connection, "1")


def count_wrong(connection: Connection) -> int:
    counts = (
        connection.value(f"SELECT count(*) FROM ({sql})", *parameters)
        for sql, parameters in _corrections(connection, "1")
    )
    return sum(counts)


def _settle(connection: Connection, among: str) -> None:
    for corrections, parameters in _corrections(connection, among):
        sql = f"UPDATE episode SET success = new.outcome FROM ({corrections}) new WHERE episode.id = new.id"
        connection.run(sql, *parameters)


def _corrections(connection: Connection, among: str) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yields queries for the ids of the episodes whose success is wrong, with the right one."""
    wrong = "SELECT e.id, {} AS outcome FROM episode e WHERE {} AND outcome IS NOT e.success"
    yield wrong.format(_UNRULED, f"{among} AND NOT {_IS_RULED} AND NOT {_SHARES}"), ()
    sql = f"""
        SELECT success_rule, json_group_array(id) FROM episode e
        WHERE {among} AND {_IS_RULED} AND NOT {_SHARES} GROUP BY 1"""
    for rule, ids in connection.rows(sql):
        success, parameters = compile_rule(rule, ids)
        yield wrong.format(success, f"e.id IN {LISTED}"), (*parameters, ids)
    # Last, since it copies what the others have settled.
    parts = "e.root IS NOT NULL" if among == "1" else f"e.id IN ({REPORTED_PARTS})"
    yield wrong.format("(SELECT success FROM episode WHERE id = e.root)", f"{parts} AND {_SHARES}"), ()
