"""A reviewer's choice between two episodes: a judgement, and a match that goes with it."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from rollbook.db import judgements
from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived import matches
from rollbook.db.derived.matches import PLAYER, Match
from rollbook.db.jsontext import scrub
from rollbook.db.sql import LISTED, REPAIRING, listed

VERDICTS = {1.0: "better than", 0.5: "equal to", 0.0: "worse than"}


class Pick(NamedTuple):
    other: int
    reviewer: str
    score: float
    """Of the episode that was asked about."""


def store_pick(db: Database, left: int, right: int, score: float, reviewer: str, batch: str) -> None:
    """It replaces the reviewer's earlier choice between the two. A `batch` that is stored adds nothing."""
    reviewer = scrub(reviewer)
    with db.write() as connection:
        if connection.row("SELECT 1 FROM judgement WHERE batch = ?", batch):
            return
        earlier = connection.value(
            "SELECT batch FROM match JOIN act USING (batch) WHERE reviewer = ?3 AND "
            "((left_episode = ?1 AND right_episode = ?2) OR (left_episode = ?2 AND right_episode = ?1))",
            left,
            right,
            reviewer,
        )
        if earlier:
            connection.run("UPDATE judgement SET undone_at = ? WHERE batch = ?", time.time(), earlier)
            matches.remove_batch(connection, earlier)
        pick = {
            "kind": "pick",
            "value": f"{VERDICTS[score]} {right}",
            "episode": left,
            "other": right,
            "note": "",
        }
        connection.insert(
            "judgement", **pick, reviewer=reviewer, source="person", created_at=time.time(), batch=batch
        )
        judgements.add_act(connection, batch, reviewer, replaced=earlier)
        _store_match(connection, left, right, score, batch)


def bring_back(connection: Connection, batch: str) -> None:
    """Let a replaced pick stand again, if both of its episodes are still there."""
    sql = "SELECT episode, other, value FROM judgement WHERE batch = ? AND other IN (SELECT id FROM episode)"
    if pick := connection.row(sql, batch):
        connection.run("UPDATE judgement SET undone_at = NULL WHERE batch = ?", batch)
        score = next(score for score, words in VERDICTS.items() if pick.value.startswith(words))
        _store_match(connection, pick.episode, pick.other, score, batch)


def picks_of(db: Database, episode_id: int) -> list[Pick]:
    """The choices that stand between this episode and any other, oldest first. An import's has no reviewer."""
    sql = """
        SELECT iif(left_episode = ?1, right_episode, left_episode), coalesce(reviewer, ''),
            iif(left_episode = ?1, score, 1 - score)
        FROM match LEFT JOIN act USING (batch)
        WHERE (left_episode = ?1 OR right_episode = ?1) AND source IN ('person', 'import') ORDER BY match.id"""
    return [Pick(*row) for row in db.rows(sql, episode_id)]


def preferences(db: Database, ids: Sequence[int]) -> list[tuple[int, int]]:
    """The (better, worse) episodes that somebody chose between, oldest choice first."""
    sql = (
        f"SELECT left_episode, right_episode, score FROM match WHERE left_episode IN {LISTED} "
        "AND source IN ('person', 'import') AND score != 0.5 ORDER BY id"
    )
    rows = db.rows(sql, listed(ids))
    return [(left, right) if score else (right, left) for left, right, score in rows]


def _store_match(connection: Connection, left: int, right: int, score: float, batch: str) -> None:
    is_branch = f"branch IN {REPAIRING} OR root NOT NULL"
    sql = f"SELECT {PLAYER} AS player, env, task_key, {is_branch} AS is_branch FROM episode e WHERE id = ?"
    one, other = (connection.run(sql, n).one() for n in (left, right))
    # Two attempts of one player make a preference pair, but say nothing about the player.
    # Nor does a branch, most of which another player played, or a mere part of a try.
    is_unrated = one.player == other.player or one.is_branch or other.is_branch
    arena = matches.UNRATED if is_unrated else f"{one.env}/picks"
    match = Match(arena, one.player, other.player, score, one.task_key, "person", left, right, batch)
    matches.store(connection, [match])
