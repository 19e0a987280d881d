"""Changes the returns of stored episodes."""

from collections.abc import Callable

from rollbook.db.database import Database
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import Episode
from rollbook.db.records.rules import rules_of


def rewrite_returns(db: Database, where: str, remake: Callable[[Episode], bool]) -> int:
    """Stores what `remake` does to each matching episode, unless it returns false, and returns how many it took.

    All are read before any is written, so an exception changes nothing and no run waits for the reading.
    """
    rows = [
        (episode.total_reward, episode.return_rule, episode.first_return, rules_of(episode), episode.id)
        for episode in find_episodes(db, where)
        if remake(episode)
    ]
    if rows:
        sql = (
            "UPDATE episode SET (total_reward, return_rule, first_return, rules) = (?, ?, ?, ?) WHERE id = ?"
        )
        with db.write() as connection:
            connection.run_many(sql, rows)
    return len(rows)
