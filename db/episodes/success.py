"""Success rules: a filter that says which episodes succeeded, and outranks what their environment said."""

from collections.abc import Sequence

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.errors import FilterError, RollbookError, suggest
from rollbook.db.filters import Selection, compile_filter
from rollbook.db.filters.syntax import parse
from rollbook.db.jsontext import decode
from rollbook.db.sql import LISTED, VISIBLE, listed

RULE = "success_rule"
"""In the metadata of an episode that a rule has judged. What its environment said is kept in `env_success`."""
BATCH = 5000
# Only what is settled when an episode ends. A label, say, would leave the verdict out of date.
_KEYS = (
    "return",
    "steps",
    "status",
    "success",
    "task",
    "seat",
    "tool",
    "failed-tool",
    "finding",
    "final.",
    "meta.",
    "score.",
)
_JUDGED = f"SELECT id FROM episode_body WHERE id IN {LISTED} AND json_type(meta, '$.{RULE}') IS NOT NULL"


def compile_rule(rule: str) -> Selection:
    selection = compile_filter(rule)
    terms = [term for clause in parse(rule) for term in clause]
    if not terms:
        raise FilterError("The success rule is empty. Write a filter, such as return>=1.")
    for term in terms:
        name, dot, _ = (term.key or "").lower().partition(".")
        if term.key and name + dot not in _KEYS:
            raise FilterError(f"A success rule cannot use '{term.key}'. {suggest(name, _KEYS)}")
    return selection


def judge(connection: Connection, ids: Sequence[int], rule: str) -> tuple[int, int]:
    """Returns how many succeeded, and how many were judged. An error is never a loss, so it is passed over."""
    selection = compile_rule(rule)
    sql = (
        f"SELECT id FROM episode e WHERE id IN {LISTED} AND status IN ('finished', 'truncated') AND {VISIBLE}"
    )
    ended = connection.exec_driver_sql(sql, (listed(ids),)).scalars().all()
    _restore(connection, ended)
    matching = selection.sql("e.id", f"AND e.id IN {LISTED}")
    succeeded = connection.exec_driver_sql(matching, (*selection.parameters, listed(ended))).scalars().all()
    connection.exec_driver_sql(
        f"""UPDATE episode_body SET meta = json_set(coalesce(meta, '{{}}'), '$.{RULE}', ?, '$.env_success', json(
                (SELECT CASE success WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE 'null' END
                 FROM episode e WHERE e.id = episode_body.id)))
            WHERE id IN {LISTED}""",
        (rule, listed(ended)),
    )
    connection.exec_driver_sql(
        f"UPDATE episode SET success = id IN {LISTED} WHERE id IN {LISTED}",
        (listed(succeeded), listed(ended)),
    )
    return len(succeeded), len(ended)


def apply_rule(db: Database, rule: str | None, where: str) -> tuple[int, int]:
    """Judge all of the matching episodes or none. With None, they get back the verdict that they were stored with.

    Returns how many succeeded, and how many were changed.
    """
    selection = compile_filter(where)
    if rule is not None:
        compile_rule(rule)
    succeeded = changed = 0
    with db.write() as connection:
        ids = connection.exec_driver_sql(selection.sql("e.id"), selection.parameters).scalars().all()
        if not ids:
            raise RollbookError(f"No episode matches '{where}'. Change the filter.")
        if rule is not None and (fault := missing_field(connection, rule, where)):
            raise FilterError(f"{fault} Nothing was changed.")
        for start in range(0, len(ids), BATCH):
            some = ids[start : start + BATCH]
            counts = (
                (0, _back_to_own_rules(connection, some)) if rule is None else judge(connection, some, rule)
            )
            succeeded, changed = succeeded + counts[0], changed + counts[1]
        note_change(connection)
    return succeeded, changed


def missing_field(connection: Connection, rule: str, where: str) -> str:
    """Names a field of the rule that none of these episodes has. A mistyped one would fail them all."""
    for term in (term for clause in parse(rule) for term in clause):
        if "." not in (key := term.key or "") or "none" in term.values:
            continue
        among, having = compile_filter(where), compile_filter(f"-{key}:none")
        sql = among.sql("1", f"AND {having.where} LIMIT 1")
        if not connection.exec_driver_sql(sql, (*among.parameters, *having.parameters)).first():
            return f"The success rule uses '{key}', which none of these episodes has. Check its spelling."
    return ""


def _back_to_own_rules(connection: Connection, ids: Sequence[int]) -> int:
    changed = _restore(connection, ids)
    sql = f"""
        SELECT json_extract(body, '$.profile.success') AS rule, json_group_array(e.id)
        FROM episode e JOIN spec ON spec.id = e.env_spec WHERE e.id IN {LISTED} AND rule IS NOT NULL GROUP BY rule"""
    for rule, its_ids in connection.exec_driver_sql(sql, (listed(ids),)).all():
        judge(connection, decode(its_ids), rule)
    return changed


def note_change(connection: Connection) -> None:
    """After stored episodes have changed in place: pages read them again, and move quality is estimated again."""
    connection.exec_driver_sql(
        "INSERT INTO setting (key, value) VALUES ('changes', 1) ON CONFLICT DO UPDATE SET value = value + 1"
    )
    connection.exec_driver_sql(
        "UPDATE setting SET value = json_set(value, '$.stamp', '') WHERE key GLOB 'quality:*'"
    )


def _restore(connection: Connection, ids: Sequence[int]) -> int:
    judged = connection.exec_driver_sql(_JUDGED, (listed(ids),)).scalars().all()
    if judged:
        connection.exec_driver_sql(
            f"""UPDATE episode SET success = (
                    SELECT CASE json_type(meta, '$.env_success') WHEN 'true' THEN 1 WHEN 'false' THEN 0 END
                    FROM episode_body b WHERE b.id = episode.id)
                WHERE id IN {LISTED}""",
            (listed(judged),),
        )
        connection.exec_driver_sql(
            f"UPDATE episode_body SET meta = nullif(json_remove(meta, '$.{RULE}', '$.env_success'), '{{}}') "
            f"WHERE id IN {LISTED}",
            (listed(judged),),
        )
    return len(judged)
