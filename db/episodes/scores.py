"""Scores that are added to stored episodes."""

from collections.abc import Sequence

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.episodes.bodies import with_last_reward
from rollbook.db.episodes.selecting import select_tries
from rollbook.db.jsontext import encode, scrub
from rollbook.db.records import Score

# A failure does not take the place of a score, and an episode may have been deleted meanwhile.
_STORE = """
    INSERT INTO score (episode, name, value, body) SELECT id, ?2, ?3, ?4 FROM episode WHERE id = ?1
    ON CONFLICT DO UPDATE SET value = excluded.value, body = excluded.body
    WHERE excluded.value IS NOT NULL OR score.value IS NULL"""
_OVERRULE = """
    UPDATE episode SET total_reward = ?2, env_success = ?2 >= 1 WHERE id = ?1 AND status = 'finished'"""


def matching_ids(db: Database, where: str) -> list[int]:
    """Returns the roots of the matching tries."""
    selection = select_tries(db, where)
    sql = selection.sql("e.id", "ORDER BY e.id")
    return db.values(sql, *selection.parameters)


def store_scores(
    db: Database, scores: Sequence[tuple[int, str, Score]], verdicts: Sequence[tuple[int, float]] = ()
) -> None:
    """Each score has an episode's id and a name. Each verdict becomes its episode's return, and decides its success."""
    if rows := [(n, scrub(name), score.value, encode(score).decode()) for n, name, score in scores]:
        with db.write(bulk=True) as connection:
            connection.run_many(_STORE, rows)
            for episode_id, value in verdicts:
                _overrule(connection, episode_id, value)


def _overrule(connection: Connection, episode_id: int, value: float) -> None:
    body = connection.value("SELECT body FROM episode_body WHERE id = ?", episode_id)
    if body is not None:
        connection.run(_OVERRULE, episode_id, value)
        connection.run(
            "UPDATE episode_body SET body = ? WHERE id = ?", with_last_reward(body, value), episode_id
        )


def has_doubts(db: Database) -> bool:
    return db.row("SELECT 1 FROM score WHERE json_extract(body, '$.doubt') IS NOT NULL LIMIT 1") is not None
