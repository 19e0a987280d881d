"""Finds the matches among stored episodes, and stores each with the Elo after it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.derived.matches.elo import START, elo_update
from rollbook.db.jsontext import decode
from rollbook.db.sql import LISTED, VISIBLE, listed

MAX_OPPONENTS = 8
"""An episode meets at most this many earlier ones, so matches grow in step with episodes."""
UNRATED = ""
"""The arena of a preference between two episodes of one player."""


class Match(NamedTuple):
    arena: str
    left: str
    right: str
    score: float
    """The left player's: 1, 0.5 or 0."""
    instance: str | None
    source: str
    left_episode: int | None = None
    right_episode: int | None = None
    batch: str | None = None


Ratings = dict[tuple[str, str], float]
Places = dict[str, set[str]]
"""By instance, the names of policies that played it."""

PLAYER = (
    "e.policy || coalesce('@' || nullif((SELECT json_extract(body, '$.version') FROM spec "
    "WHERE id = e.policy_spec), ''), '')"
)
# A fork was played with hindsight, an extra try only after a failure, and an error is never a loss.
_RIVALS = f"""
    SELECT e.id, {PLAYER} AS player, e.total_reward AS reward, e.env, e.instance, e.attempt, e.rules,
        e.id IN {LISTED} AS new
    FROM episode e
    WHERE e.instance IN (SELECT instance FROM episode WHERE id IN {LISTED} AND instance != '' AND env IN
            (SELECT env FROM tally GROUP BY env HAVING count(DISTINCT run) > 1 OR min(run) = 0))
        AND e.seat = '' AND e.parent IS NULL AND e.extra_try IS NULL AND e.total_reward IS NOT NULL
        AND e.status IN ('finished', 'truncated') AND {VISIBLE}
    ORDER BY e.id"""
_SEATED = f"""
    SELECT e.id, {PLAYER} AS player, e.seat, e.match_key, e.instance, e.seed, e.attempt, e.arena, e.winner,
        e.rules
    FROM episode e
    WHERE e.id IN {LISTED} AND e.match_key IS NOT NULL AND e.status = 'finished' AND arena IS NOT NULL
        AND e.extra_try IS NULL
    ORDER BY e.id"""
_DUELS = f"""
    SELECT m.arena, e.instance, e.seed, e.attempt, e.rules, e.seat, m.left_player, m.right_player
    FROM episode e CROSS JOIN match m ON m.left_episode = e.id
    WHERE e.instance IN {LISTED} AND e.seed IN {LISTED} AND m.source = 'duel'"""


def catch_up(db: Database) -> None:
    """Make and rate the matches of all episodes that were stored since the last call."""
    settle_removals(db)
    while rate_next_batch(db):
        pass


def rate_next_batch(db: Database) -> bool:
    """Turn the oldest batch of unrated episodes into matches. False when there was none."""
    with db.read() as connection:
        if not connection.exec_driver_sql("SELECT 1 FROM unrated LIMIT 1").first():
            return False
    with db.write(bulk=True) as connection:
        sql = "DELETE FROM unrated WHERE id = (SELECT min(id) FROM unrated) RETURNING episodes"
        if ids := connection.exec_driver_sql(sql).scalar():
            found = [*_between_seats(connection, ids), *_on_one_instance(connection, ids)]
            store(connection, _not_yet_stored(connection, found))
    return True


def store(connection: Connection, played: Sequence[Match]) -> None:
    if not played:
        return
    sql = f"SELECT arena, player, elo FROM rating WHERE arena IN {LISTED}"
    rows = connection.exec_driver_sql(sql, (listed({match.arena for match in played}),))
    ratings = {(arena, player): elo for arena, player, elo in rows}
    connection.exec_driver_sql(
        "INSERT INTO match (arena, left_player, right_player, score, instance, source, left_episode, "
        "right_episode, batch, left_elo, right_elo) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(*match, *elos) for match, elos in zip(played, _rate(played, ratings), strict=True)],
    )
    _store_ratings(connection, ratings)


def _rate(played: Sequence[Match], ratings: Ratings) -> list[tuple[float, float]]:
    """Both players' Elo after each match. `ratings` is brought up to date."""
    after = []
    for match in played:
        left, right = (match.arena, match.left), (match.arena, match.right)
        after.append(elo_update(ratings.get(left, START), ratings.get(right, START), match.score))
        ratings[left], ratings[right] = after[-1]
    return after


def _store_ratings(connection: Connection, ratings: Ratings) -> None:
    if ratings:
        sql = "INSERT OR REPLACE INTO rating (arena, player, elo) VALUES (?, ?, ?)"
        connection.exec_driver_sql(sql, [(*key, elo) for key, elo in ratings.items()])


def remove_episodes(connection: Connection, ids: Sequence[int]) -> None:
    """Delete their matches, and note their places and their arenas for `settle_removals`."""
    connection.exec_driver_sql(
        f"""REPLACE INTO setting (key, value)
            SELECT 'vacated:' || json_array(instance, policy), '' FROM episode e WHERE id IN {LISTED} AND (
                EXISTS (SELECT 1 FROM match WHERE left_episode = e.id)
                OR EXISTS (SELECT 1 FROM match WHERE right_episode = e.id))""",
        (listed(ids),),
    )
    _remove_matches(connection, ids, "1")


def remove_comparisons(connection: Connection, ids: Sequence[int]) -> None:
    """Delete the matches that compared their returns with those of other episodes."""
    _remove_matches(connection, ids, "source = 'return'")


def _remove_matches(connection: Connection, ids: Sequence[int], kind: str) -> None:
    sql = f"DELETE FROM match WHERE (left_episode IN {LISTED} OR right_episode IN {LISTED}) AND {kind} RETURNING arena"
    for arena in set(connection.exec_driver_sql(sql, (listed(ids),) * 2).scalars()):
        connection.exec_driver_sql(
            "REPLACE INTO setting (key, value) VALUES ('stale arena:' || ?1, ?1)", (arena,)
        )


def settle_removals(db: Database) -> None:
    vacated = "SELECT key FROM setting WHERE key GLOB 'vacated:*' LIMIT 1000"
    while True:
        with db.read() as connection:
            if not connection.exec_driver_sql(vacated).first():
                break
        with db.write(bulk=True) as connection:
            places: Places = {}
            for key in connection.exec_driver_sql(
                f"DELETE FROM setting WHERE key IN ({vacated}) RETURNING key"
            ).scalars():
                instance, policy = decode(key.removeprefix("vacated:"))
                places.setdefault(instance, set()).add(policy)
            _queue_repeats(connection, places)
    rate_stale_arenas(db)


def _queue_repeats(connection: Connection, vacated: Places) -> None:
    """Episodes that only repeated deleted ones are now the first of their kind, and get their matches."""
    sql = f"SELECT id, instance, policy, match_key FROM episode e WHERE instance IN {LISTED} AND {VISIBLE}"
    rows = connection.exec_driver_sql(sql, (listed(vacated),)).all()
    if repeats := [row for row in rows if row.policy in vacated[row.instance]]:
        # Both seats of a duel go into one batch, since they are matched within it.
        duels = {row.match_key for row in repeats if row.match_key}
        ids = {row.id for row in repeats} | {row.id for row in rows if row.match_key in duels}
        connection.exec_driver_sql("INSERT INTO unrated (episodes) VALUES (?)", (listed(ids),))


def rate_stale_arenas(db: Database) -> None:
    stale = "FROM setting WHERE key GLOB 'stale arena:*'"
    with db.read() as connection:
        if not connection.exec_driver_sql(f"SELECT 1 {stale}").first():
            return
    with db.write() as connection:
        for arena in connection.exec_driver_sql(f"DELETE {stale} RETURNING value").scalars().all():
            rate_again(connection, arena)


def remove_batch(connection: Connection, batch: str) -> None:
    deleted = connection.exec_driver_sql("DELETE FROM match WHERE batch = ? RETURNING arena", (batch,))
    for arena in set(deleted.scalars()):
        rate_again(connection, arena)


def rate_again(connection: Connection, arena: str) -> None:
    """Work out an arena's Elo history from the matches that it has now."""
    sql = "SELECT id, left_player, right_player, score FROM match WHERE arena = ? AND id > ? ORDER BY id LIMIT 10000"
    ratings: Ratings = {}
    last = 0
    while rows := connection.exec_driver_sql(sql, (arena, last)).all():
        after = _rate([Match(arena, left, right, score, None, "") for _, left, right, score in rows], ratings)
        changes = [(*elos, row.id) for elos, row in zip(after, rows, strict=True)]
        connection.exec_driver_sql("UPDATE match SET left_elo = ?, right_elo = ? WHERE id = ?", changes)
        last = rows[-1].id
    connection.exec_driver_sql("DELETE FROM rating WHERE arena = ?", (arena,))
    _store_ratings(connection, ratings)


def preferences(db: Database, ids: Sequence[int]) -> list[tuple[int, int]]:
    """The (better, worse) episodes that somebody chose between, oldest choice first."""
    sql = (
        f"SELECT left_episode, right_episode, score FROM match WHERE left_episode IN {LISTED} "
        "AND source IN ('person', 'import') AND score != 0.5 ORDER BY id"
    )
    with db.read() as connection:
        return [
            (a, b) if score else (b, a) for a, b, score in connection.exec_driver_sql(sql, (listed(ids),))
        ]


def _between_seats(connection: Connection, ids: str) -> Iterator[Match]:
    """Only the first duel of two players on a seed counts, so playing a run again adds nothing."""
    rows = connection.exec_driver_sql(_SEATED, (ids,)).all()
    if not rows:
        return
    starts = listed({row.instance for row in rows}), listed({row.seed for row in rows})
    played = set(map(tuple, connection.exec_driver_sql(_DUELS, starts)))
    first: dict[str, Any] = {}
    for right in rows:
        left = first.setdefault(right.match_key, right)
        if left.player == right.player:
            continue  # A game against itself says nothing about a player.
        start = (left.arena, left.instance, left.seed, left.attempt, left.rules)
        duel = (*start, left.seat, left.player, right.player)
        if left.seed is not None and duel in played:
            continue
        played.add(duel)
        score = 0.5 if left.winner is None else float(left.winner == left.seat)
        yield Match(left.arena, left.player, right.player, score, left.instance, "duel", left.id, right.id)


def _on_one_instance(connection: Connection, ids: str) -> list[Match]:
    """Attempt k meets attempt k under the same rules. Only a player's first counts, so a repeat adds nothing."""
    tables: dict[tuple[str, str, int, str | None], dict[str, Any]] = defaultdict(dict)
    for row in connection.exec_driver_sql(_RIVALS, (ids, ids)):
        tables[row.env, row.instance, row.attempt, row.rules].setdefault(row.player, row)
    found = []
    for (env, instance, *_), players in tables.items():
        rows = list(players.values())
        for at, right in enumerate(rows):
            for left in rows[max(0, at - MAX_OPPONENTS) : at]:
                if left.new or right.new:
                    score = 0.5 if left.reward == right.reward else float(left.reward > right.reward)
                    found.append(
                        Match(env, left.player, right.player, score, instance, "return", left.id, right.id)
                    )
    return found


def _not_yet_stored(connection: Connection, found: list[Match]) -> list[Match]:
    sql = f"SELECT left_episode, right_episode FROM match WHERE left_episode IN {LISTED} AND batch IS NULL"
    stored = set(map(tuple, connection.exec_driver_sql(sql, (listed({m.left_episode for m in found}),))))
    return [match for match in found if (match.left_episode, match.right_episode) not in stored]
