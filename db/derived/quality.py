"""Stores the estimates of move quality, and knows when an environment's are out of date."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from rollbook.db.database import Database
from rollbook.db.derived import tallies
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jsontext import decode, encode
from rollbook.db.records import Json
from rollbook.db.sql import HIDDEN, LISTED, REPAIRING, VISIBLE, listed

BATCH = 10_000
_STAMPS = f"""
    SELECT env, sum(episodes) AS episodes,
        sum(episodes) || '/' || sum(run * episodes) || '/' || group_concat(reward_sum, ' ') AS stamp
    FROM (SELECT * FROM tally WHERE run NOT IN ({HIDDEN}) ORDER BY env, run, policy, seat) GROUP BY env"""
# Scaling by a power of two is exact, and keeps the sum behind an average from overflowing.
_SCALE = 2**40
_RANKS = f"""
    SELECT * FROM (
        SELECT id, total_reward - avg(total_reward / {_SCALE}) OVER attempts * {_SCALE},
            rank() OVER (attempts ORDER BY total_reward DESC), count(*) OVER attempts AS size
        FROM episode e WHERE env = ? AND instance != '' AND total_reward IS NOT NULL
            AND status IN ('finished', 'truncated') AND coalesce(branch, '') NOT IN {REPAIRING} AND {VISIBLE}
        WINDOW attempts AS (PARTITION BY instance, seat, rules))
    WHERE size > 1"""
# A good outcome is a success or, where the environment names none, a return above the mean.
_STORE = """
    INSERT OR REPLACE INTO quality (id, mistakes, luck, surprise)
    SELECT id, ?2, luck, iif(luck IS NULL, NULL, abs(total_reward - ?4) + ?2) FROM (
        SELECT id, total_reward, CASE WHEN status = 'error' THEN NULL
            WHEN ?2 > 0 AND coalesce(success, total_reward > ?4) THEN 'lucky'
            WHEN ?2 + ?3 = 0 AND NOT coalesce(success, 0) AND total_reward < ?4 THEN 'unlucky' END AS luck
        FROM episode WHERE id = ?1)"""


def stale_envs(db: Database) -> dict[str, int]:
    """The environments whose episodes have changed since their estimates, with their sizes."""
    sql = (
        f"SELECT env, episodes FROM ({_STAMPS}) LEFT JOIN setting ON key = 'quality:' || env "
        "WHERE json_extract(value, '$.stamp') IS NOT stamp"
    )
    with db.read() as connection:
        return {row.env: row.episodes for row in connection.exec_driver_sql(sql)}


def stamps(db: Database) -> dict[str, str]:
    with db.read() as connection:
        return {row.env: row.stamp for row in connection.exec_driver_sql(_STAMPS)}


def stamp_of(db: Database, env: str) -> str:
    if env not in (known := stamps(db)):
        raise RollbookError(
            f"No episode of '{env}' is stored. {suggest(env, known) if known else 'Play some first.'}"
        )
    return known[env]


def situation_fields(db: Database, env: str) -> list[str]:
    with db.read() as connection:
        stored = connection.exec_driver_sql(
            "SELECT value FROM setting WHERE key = ?", (f"quality:{env}",)
        ).scalar()
    return list(decode(stored)["situation"]) if stored else []


def finish(db: Database, env: str, stamp: str, situation: list[str]) -> None:
    value = encode({"stamp": stamp, "situation": situation}).decode()
    with db.write() as connection:
        connection.exec_driver_sql(
            "INSERT OR REPLACE INTO setting (key, value) VALUES (?, ?)", (f"quality:{env}", value)
        )


def store_moves(db: Database, env: str, moves: Sequence[tuple[Any, ...]]) -> None:
    with db.write() as connection:
        connection.exec_driver_sql("DELETE FROM move WHERE env = ?", (env,))
        if moves:
            sql = f"INSERT INTO move (env, situation, action, value, error, visits, verdict, best) VALUES (?{', ?' * 7})"
            connection.exec_driver_sql(sql, [(env, *move) for move in moves])


def forget_moves(db: Database, envs: Iterable[str]) -> None:
    """Drops the estimates of these environments and of empty ones. They are made again when next needed."""
    stale = listed(envs)
    with db.write() as connection:
        is_stale = f"(env IN {LISTED} OR env NOT IN (SELECT env FROM tally))"
        # Without its stamp, an environment stays stale even if the same episodes are imported again.
        connection.exec_driver_sql(
            "UPDATE setting SET value = json_set(value, '$.stamp', '') "
            f"WHERE key IN (SELECT 'quality:' || env FROM move WHERE {is_stale})",
            (stale,),
        )
        connection.exec_driver_sql(f"DELETE FROM move WHERE {is_stale}", (stale,))


def store_episodes(db: Database, env: str, counts: Iterable[tuple[int | None, int, int]]) -> int:
    """`counts` are an id with its mistakes and its unknown steps. Returns how many episodes got a rank."""
    with db.write() as connection:
        connection.exec_driver_sql(
            "DELETE FROM quality WHERE id IN (SELECT id FROM episode WHERE env = ?)", (env,)
        )
        mean = tallies.of_env(connection, env).mean or 0.0
    _write(db, _STORE, ((*row, mean) for row in counts))
    ranked = (
        "INSERT INTO quality (id, advantage, rank) VALUES (?, round(?, 9), ?) "
        "ON CONFLICT DO UPDATE SET advantage = excluded.advantage, rank = excluded.rank"
    )
    with db.read() as connection:
        rows = connection.exec_driver_sql(_RANKS, (env,))
        return _write(db, ranked, ((n, _finite(advantage), rank) for n, advantage, rank, _ in rows))


def _finite(difference: float) -> float:
    return max(-sys.float_info.max, min(difference, sys.float_info.max))


def _write(db: Database, sql: str, rows: Iterator[tuple[Any, ...]]) -> int:
    written = 0
    while batch := list(islice(rows, BATCH)):
        with db.write() as connection:
            connection.exec_driver_sql(sql, batch)
        written += len(batch)
    return written


def has_moves(db: Database, env: str) -> bool:
    with db.read() as connection:
        return (
            connection.exec_driver_sql("SELECT 1 FROM move WHERE env = ? LIMIT 1", (env,)).first() is not None
        )


def moves_in(db: Database, env: str, situation: str) -> dict[str, Any]:
    """The rows of `move` for one situation, by action."""
    with db.read() as connection:
        rows = connection.exec_driver_sql(
            "SELECT * FROM move WHERE env = ? AND situation = ?", (env, situation)
        )
        return {row.action: row for row in rows}


def of_episodes(db: Database, ids: Sequence[int]) -> dict[int, Json]:
    names = ("mistakes", "luck", "advantage", "rank")
    with db.read() as connection:
        rows = connection.exec_driver_sql(
            f"SELECT id, {', '.join(names)} FROM quality WHERE id IN {LISTED}", (listed(ids),)
        )
        return {episode: dict(zip(names, values, strict=True)) for episode, *values in rows}
