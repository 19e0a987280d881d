"""Sets each grader's verdicts beside those that people and models gave on the same episodes."""

from rollbook.db.database import Database
from rollbook.db.episodes.selecting import select_tries
from rollbook.db.filters.verdicts import verdict_pairs


def count_agreement(db: Database, where: str = "") -> list[tuple[str, str, int, int, int]]:
    """Returns each grader and other judge, with how often they agreed, only the grader passed, and only it failed."""
    selection = select_tries(db, where)
    sql = f"""
        SELECT grader, other, sum(passed = other_passed), sum(passed > other_passed), sum(passed < other_passed)
        FROM ({verdict_pairs(selection.sql("e.id"))}) GROUP BY 1, 2 ORDER BY 1, 2"""
    return [tuple(row) for row in db.rows(sql, *selection.parameters)]
