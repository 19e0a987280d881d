"""The returns of a run's episodes, and what has judged them."""

from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.episodes.selecting import select_tries
from rollbook.db.episodes.success import TAKES_A_RULE
from rollbook.db.sql import UNANSWERED


class Judged(NamedTuple):
    """The episodes that have one success rule, or none."""

    rule: str | None
    episodes: int
    solved: int
    with_return: int
    with_own_verdict: int
    with_seat: int
    unanswered: int
    cut_off: int


class Returned(NamedTuple):
    """The episodes of one task that have one return."""

    task: str | None
    value: float
    answered: bool
    """No rule passes an episode in which the model gave no answer."""
    episodes: int


def by_rule(db: Database, where: str) -> list[Judged]:
    """Counts the matching episodes that a success rule would judge."""
    selection = select_tries(db, where)
    columns = f"""
        e.success_rule, count(*), sum(e.success IS 1), count(e.total_reward), count(e.env_success),
        sum(e.seat != ''), sum({UNANSWERED}), sum(e.status = 'truncated')"""
    sql = selection.sql(columns, f"AND {TAKES_A_RULE} GROUP BY 1")
    return [Judged(*row) for row in db.rows(sql, *selection.parameters)]


def by_return(db: Database, where: str, most_tasks: int) -> list[Returned]:
    """Counts the same episodes by their return, and by task unless there are more than `most_tasks`."""
    selection = select_tries(db, where)
    having = f"AND {TAKES_A_RULE} AND e.total_reward IS NOT NULL"
    with db.read() as connection:
        sql = selection.sql("DISTINCT e.task", f"{having} LIMIT {most_tasks + 1:d}")
        task = "e.task" if len(connection.rows(sql, *selection.parameters)) <= most_tasks else "NULL"
        columns = f"{task}, e.total_reward, NOT {UNANSWERED}, count(*)"
        sql = selection.sql(columns, f"{having} GROUP BY 1, 2, 3")
        return [Returned(*row) for row in connection.run(sql, *selection.parameters)]
