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
        for episode in find_episodes(db, where, shared=False)
        if not _follows_its_try(episode) and remake(episode)
    ]
    if rows:
        sql = (
            "UPDATE episode SET (total_reward, return_rule, first_return, rules) = (?, ?, ?, ?) WHERE id = ?"
        )
        with db.write() as connection:
            connection.run_many(sql, rows)
    return len(rows)


def _follows_its_try(episode: Episode) -> bool:
    """A part with no return of its own has its root's, and a side request has none to make."""
    is_beside = episode.root is not None or episode.branch == "side"
    return is_beside and episode.total_reward is None and episode.return_rule is None
