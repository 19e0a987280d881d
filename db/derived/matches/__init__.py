"""Stores matches, each with both players' Elo after it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.derived.matches.elo import START, elo_update
from rollbook.db.sql import LISTED, listed

UNRATED = ""
"""The arena of a preference between two episodes of one player."""
STALE_ARENAS = "FROM setting WHERE key GLOB 'stale arena:*'"
"""Their values name the arenas whose Elo history is still to be worked out again."""
PLAYER = (
    "e.policy || coalesce('@' || nullif((SELECT json_extract(body, '$.version') FROM spec "
    "WHERE id = e.policy_spec), ''), '')"
)
Ratings = dict[tuple[str, str], float]


class Match(NamedTuple):
    arena: str
    left: str
    right: str
    score: float
    """The left player's: 1, 0.5 or 0."""
    instance: str | None
    """Names its task. Matches on one task are not independent."""
    source: str
    left_episode: int | None = None
    right_episode: int | None = None
    batch: str | None = None
    """The import or the reviewer's act that it came with. The others are found among the episodes."""


def store(connection: Connection, played: Sequence[Match]) -> None:
    if not played:
        return
    sql = f"SELECT arena, player, elo FROM rating WHERE arena IN {LISTED}"
    rows = connection.run(sql, listed({match.arena for match in played}))
    ratings = {(arena, player): elo for arena, player, elo in rows}
    connection.run_many(
        "INSERT INTO match (arena, left_player, right_player, score, instance, source, left_episode, "
        "right_episode, batch, left_elo, right_elo) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(*match, *_rate(match, ratings)) for match in played],
    )
    _store_ratings(connection, ratings)


def rescore(connection: Connection, by_id: dict[int, Match]) -> None:
    if by_id:
        rows = [(match.score, match.instance, match_id) for match_id, match in by_id.items()]
        connection.run_many("UPDATE match SET score = ?, instance = ? WHERE id = ?", rows)
        mark_stale(connection, {match.arena for match in by_id.values()})


def remove(connection: Connection, where: str, *parameters: object) -> None:
    deleted = connection.run(f"DELETE FROM match WHERE {where} RETURNING arena", *parameters)
    mark_stale(connection, set(deleted.scalars()))


def remove_batch(connection: Connection, batch: str) -> None:
    remove(connection, "batch = ?", batch)


def mark_stale(connection: Connection, arenas: Iterable[str]) -> None:
    for arena in arenas:
        connection.run("REPLACE INTO setting VALUES ('stale arena:' || ?1, ?1)", arena)


def rate_stale_arenas(connection: Connection) -> None:
    """Works out their Elo history from the matches that they have now."""
    for arena in connection.values(f"DELETE {STALE_ARENAS} RETURNING value"):
        ratings: Ratings = {}
        for corrections in _wrong_elos(connection, arena, ratings):
            connection.run_many("UPDATE match SET left_elo = ?, right_elo = ? WHERE id = ?", corrections)
        connection.run("DELETE FROM rating WHERE arena = ?", arena)
        _store_ratings(connection, ratings)


def count_wrong_elos(connection: Connection, arena: str) -> int:
    ratings: Ratings = {}
    wrong = sum(map(len, _wrong_elos(connection, arena, ratings)))
    rows = connection.run("SELECT player, elo FROM rating WHERE arena = ?", arena)
    stored = {(arena, player): elo for player, elo in rows}
    return wrong + sum(stored.get(player) != ratings.get(player) for player in stored | ratings)


def _wrong_elos(connection: Connection, arena: str, ratings: Ratings) -> Iterator[list[tuple[Any, ...]]]:
    """Replays an arena into `ratings`. Yields batches of the right Elos, with the id of the match that has others."""
    sql = """
        SELECT id, left_player, right_player, score, left_elo, right_elo FROM match
        WHERE arena = ? AND id > ? ORDER BY id LIMIT 10000"""
    last = 0
    while rows := connection.rows(sql, arena, last):
        corrections = []
        for match_id, left, right, score, *stored in rows:
            elos = _rate(Match(arena, left, right, score, None, ""), ratings)
            if list(elos) != stored:
                corrections.append((*elos, match_id))
        yield corrections
        last = rows[-1].id


def _rate(match: Match, ratings: Ratings) -> tuple[float, float]:
    """Returns both players' Elo after the match, and brings `ratings` up to date."""
    left, right = (match.arena, match.left), (match.arena, match.right)
    after = elo_update(ratings.get(left, START), ratings.get(right, START), match.score)
    ratings[left], ratings[right] = after
    return after


def _store_ratings(connection: Connection, ratings: Ratings) -> None:
    sql = "INSERT OR REPLACE INTO rating (arena, player, elo) VALUES (?, ?, ?)"
    connection.run_many(sql, [(*key, elo) for key, elo in ratings.items()])
