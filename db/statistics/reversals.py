"""Finds tasks on which a loss earned more than a win."""

from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.derived import counts
from rollbook.db.episodes.selecting import select
from rollbook.db.sql import COUNTED

ROUNDING = 1e-9


class Earned(NamedTuple):
    episode: int
    total_reward: float


class Reversal(NamedTuple):
    env: str
    tasks: int
    """How many of its tasks have such a loss."""
    loss: Earned
    win: Earned
    """With `loss`, the pair that is furthest apart."""


def reversals(db: Database, where: str, run: int | None = None) -> list[Reversal]:
    """Compares only episodes that share their rules. With `run`, only the tasks that it played count."""
    selection = select(db, where)
    extremes = (
        "min(e.total_reward) FILTER (WHERE e.success)",
        "max(e.total_reward) FILTER (WHERE NOT e.success)",
    )
    played = "" if run is None else f"AND e.task_key IN (SELECT task_key FROM episode WHERE run = {run:d})"
    found = []
    with db.read() as connection:

        def by_task(extreme: str, condition: str, *values: object) -> dict[tuple[object, ...], Earned]:
            # Beside a min() or a max(), SQLite gives the id of the row that has it.
            columns = f"e.task_key, e.seat, e.rules, e.id, {extreme}(e.total_reward)"
            sql = selection.sql(
                columns, f"AND e.env = ? AND {condition} AND {COUNTED} {played} GROUP BY 1, 2, 3"
            )
            rows = connection.run(sql, *selection.parameters, *values)
            return {tuple(row[:3]): Earned(*row[3:]) for row in rows}

        # Most environments are cleared by their stored counts, with no episode read.
        sql = counts.counting(selection, "e.env", *extremes, tail="GROUP BY 1")
        for env, worst_win, best_loss, _ in connection.rows(sql, *selection.parameters):
            if worst_win is None or best_loss is None or best_loss <= worst_win:
                continue
            losses = by_task("max", "NOT e.success AND +e.total_reward > ?", env, worst_win)
            wins = by_task("min", "e.success AND +e.total_reward < ?", env, best_loss)
            pairs = [(loss, wins[task]) for task, loss in losses.items() if task in wins]
            pairs = [pair for pair in pairs if _gap(pair) > ROUNDING]
            if pairs:
                found.append(Reversal(env, len(pairs), *max(pairs, key=_gap)))
    return found


def _gap(pair: tuple[Earned, Earned]) -> float:
    loss, win = pair
    return loss.total_reward - win.total_reward
