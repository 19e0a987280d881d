"""Success rules: a filter that says which episodes succeeded, and outranks what their environment said."""

from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived.outcomes import compile_rule, rule_terms
from rollbook.db.episodes.selecting import select_tries
from rollbook.db.errors import FilterError, RollbookError
from rollbook.db.filters import compile_filter
from rollbook.db.jsontext import scrub
from rollbook.db.sql import LISTED, NO_SIDE, VOID, listed

TAKES_A_RULE = f"(e.status != 'running' AND NOT {VOID} AND {NO_SIDE})"
_OWN_RULE = "(SELECT json_extract(body, '$.profile.success') FROM spec WHERE id = env_spec)"


class Applied(NamedTuple):
    succeeded: int
    changed: int
    unjudged: int
    """Those that lack a score of the rule."""


def apply_success_rule(db: Database, rule: str | None, where: str) -> Applied:
    """Judges all of the matching tries or none. With None, they go back to their profile's rule, or to none."""
    selection = select_tries(db, where)
    if rule is not None:
        compile_rule(rule)
    with db.write() as connection:
        if not connection.row(selection.sql("1", "LIMIT 1"), *selection.parameters):
            raise RollbookError(f"No episode matches '{where}'. Change the filter.")
        if rule is None:
            sql = selection.sql("e.id", "AND e.success_rule IS NOT NULL")
        elif fault := missing_field(connection, rule, where):
            raise FilterError(f"{fault} Nothing was changed.")
        else:
            sql = selection.sql("e.id", f"AND {TAKES_A_RULE}")
        ids = connection.values(sql, *selection.parameters)
        connection.run(
            f"UPDATE episode SET success_rule = coalesce(?, {_OWN_RULE}) WHERE id IN {LISTED}",
            rule and scrub(rule),
            listed(ids),
        )
        # Earlier releases gave a rule to each part.
        tries = selection.sql("e.id")
        sql = f"UPDATE episode SET success_rule = NULL WHERE success_rule NOT NULL AND root IN ({tries})"
        connection.run(sql, *selection.parameters)
    # They are counted by their ids, since the rule may have changed what the filter matches.
    sql = (
        f"SELECT count(*) FILTER (WHERE success), count(*) - count(success) FROM episode WHERE id IN {LISTED}"
    )
    [(succeeded, unjudged)] = db.rows(sql, listed(ids))
    return Applied(succeeded, len(ids), unjudged)


def missing_field(connection: Connection, rule: str, where: str) -> str:
    """Names a field of the rule that none of these episodes has. A mistyped one would fail them all."""
    for term in rule_terms(rule):
        key = term.key or ""
        if "." not in key or "none" in term.values:
            continue
        among, having = compile_filter(where), compile_filter(f"-{key}:none")
        sql = among.sql("1", f"AND {having.where} LIMIT 1")
        if not connection.row(sql, *among.parameters, *having.parameters):
            return f"The success rule uses '{key}', which none of these episodes has. Check its spelling."
    return ""
