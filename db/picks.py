"""A reviewer's choice between two episodes: a judgement, and a match that goes with it."""

import time

from rollbook.db import matches
from rollbook.db.database import Database
from rollbook.db.matches import PLAYER, Match, Rate

VERDICTS = {1.0: "better than", 0.5: "equal to", 0.0: "worse than"}


def store_pick(
    db: Database, left: int, right: int, score: float, reviewer: str, batch: str, rate: Rate
) -> None:
    """It replaces the reviewer's earlier choice between the two. A `batch` that is stored adds nothing."""
    with db.write() as connection:
        if connection.exec_driver_sql("SELECT 1 FROM judgement WHERE batch = ?", (batch,)).first():
            return
        earlier = connection.exec_driver_sql(
            "SELECT batch FROM match JOIN judgement USING (batch) WHERE reviewer = ?3 AND "
            "((left_episode = ?1 AND right_episode = ?2) OR (left_episode = ?2 AND right_episode = ?1))",
            (left, right, reviewer),
        ).scalar()
        if earlier:
            connection.exec_driver_sql(
                "UPDATE judgement SET undone_at = ? WHERE batch = ?", (time.time(), earlier)
            )
            matches.remove_batch(connection, earlier, rate)
        connection.exec_driver_sql(
            "INSERT INTO judgement (episode, kind, value, note, reviewer, source, created_at, batch) "
            "VALUES (?, 'pick', ?, '', ?, 'person', ?, ?)",
            (left, f"{VERDICTS[score]} {right}", reviewer, time.time(), batch),
        )
        sql = f"SELECT {PLAYER} AS player, env, instance FROM episode e WHERE id = ?"
        one, other = (connection.exec_driver_sql(sql, (n,)).one() for n in (left, right))
        # Two attempts of one player make a preference pair, but say nothing about the player.
        arena = matches.UNRATED if one.player == other.player else f"{one.env}/picks"
        match = Match(arena, one.player, other.player, score, one.instance, "person", left, right, batch)
        matches.store(connection, [match], rate)
