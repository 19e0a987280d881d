"""Reads the answers to a rubric, and carries them into its next version."""

from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.episodes.selecting import select_tries
from rollbook.db.filters.answers import standing_answers


class Answer(NamedTuple):
    episode: int
    question: str
    source: str
    reviewer: str
    value: str


def answers_to(db: Database, rubric: str, where: str = "", reviewer: str = "") -> list[Answer]:
    """Those that stand, oldest first."""
    selection = select_tries(db, where)
    standing, parameters = standing_answers(rubric, reviewer=reviewer)
    sql = (
        f"SELECT {', '.join(Answer._fields)} FROM ({standing}) "
        f"WHERE episode IN ({selection.sql('e.id')}) ORDER BY id"
    )
    rows = db.rows(sql, *parameters, *selection.parameters)
    return list(map(Answer._make, rows))


def ended_ids(db: Database, where: str = "") -> list[int]:
    """Returns the roots of the matching tries that have ended."""
    selection = select_tries(db, where)
    sql = selection.sql("e.id", f"AND e.status != 'running' ORDER BY {selection.id}")
    return db.values(sql, *selection.parameters)


def carry_over(db: Database, question: str, old_rubric: str, new_rubric: str) -> None:
    """Each copy keeps its batch, so undoing an answer undoes its copies too."""
    standing, parameters = standing_answers(old_rubric, question)
    kept = "episode, kind, value, step, note, reviewer, source, created_at, batch, question, quote"
    sql = (
        f"INSERT INTO judgement (rubric, {kept}) SELECT ?, {kept} FROM judgement "
        f"WHERE id IN (SELECT id FROM ({standing})) ORDER BY id"
    )
    db.change(sql, new_rubric, *parameters)
