"""Keeps an episode's effective label and marks, which come from its judgements.

A person's label comes before a model's, and of either kind a part's own comes before its root's.
"""

from rollbook.db.connection import Connection
from rollbook.db.derived.trees import REPORTED_PARTS

# Each reviewer's latest label counts, and needs more than half of the votes to stand.
_MAJORITY = """(
    SELECT CASE WHEN count(*) = 0 THEN NULL WHEN 2 * sum(value = 'good') > count(*) THEN 'good'
        WHEN 2 * sum(value = 'bad') > count(*) THEN 'bad' ELSE 'unsure' END
    FROM (SELECT value, max(id) FROM judgement j
          WHERE j.episode = episode.{} AND kind = 'label' AND source = '{}' AND undone_at IS NULL
          GROUP BY reviewer)
    WHERE value != 'none')"""
# The latest mark on a step stands, whoever made it.
_MARKS = """(
    SELECT nullif(json_group_object(CAST(step AS TEXT), mark), '{}') FROM (
        SELECT step, value AS mark, max(id) FROM judgement j
        WHERE j.episode = episode.id AND kind = 'mark' AND undone_at IS NULL GROUP BY step)
    WHERE mark != 'none')"""
_VOICES = [_MAJORITY.format(whose, source) for source in ("person", "model") for whose in ("id", "root")]
_DERIVED = f"(coalesce({', '.join(_VOICES)}), {_MARKS})"
_WRONG = f"""
    (label IS NOT NULL OR marks IS NOT NULL OR root IS NOT NULL OR id IN (SELECT episode FROM judgement))
    AND (label, marks) IS NOT {_DERIVED}"""


def follow(connection: Connection) -> None:
    judged = """
        SELECT id FROM episode_change c
        WHERE root IS NOT NULL OR EXISTS (SELECT 1 FROM judgement WHERE episode = c.id)"""
    connection.run(
        f"UPDATE episode SET (label, marks) = {_DERIVED} WHERE id IN ({judged} UNION {REPORTED_PARTS})"
    )


def rebuild(connection: Connection) -> None:
    connection.run(f"UPDATE episode SET (label, marks) = {_DERIVED} WHERE {_WRONG}")


def count_wrong(connection: Connection) -> int:
    return int(connection.value(f"SELECT count(*) FROM episode WHERE {_WRONG}"))
