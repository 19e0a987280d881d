"""Stores and reads the estimates of move quality."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from rollbook.db.database import Database
from rollbook.db.derived.quality import STALE
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.filters.ranks import ranks
from rollbook.db.jsontext import decode, encode
from rollbook.db.records import Json
from rollbook.db.sql import LISTED, ROOT, listed
from rollbook.db.statistics import tallies

BATCH = 10_000
_THEIR_TASKS = f"e.task_key IN (SELECT task_key FROM episode WHERE id IN {LISTED})"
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
    stale = set(db.values(f"SELECT key FROM setting WHERE key GLOB '{STALE}*'"))
    return {env: episodes for env, episodes in tallies.envs(db).items() if STALE + env in stale}


def stamp_of(db: Database, env: str) -> str | None:
    """Returns what `finish` needs to tell whether the episodes have changed meanwhile."""
    known = tallies.envs(db)
    if env not in known:
        raise RollbookError(
            f"No episode of '{env}' is stored. {suggest(env, known) if known else 'Play some first.'}"
        )
    return db.setting(STALE + env)


def situation_fields(db: Database, env: str) -> list[str]:
    stored = db.value("SELECT value FROM setting WHERE key = ?", f"quality:{env}")
    return list(decode(stored)["situation"]) if stored else []


def finish(db: Database, env: str, stamp: str | None, situation: list[str]) -> None:
    with db.write() as connection:
        connection.run("DELETE FROM setting WHERE key = ? AND value = ?", STALE + env, stamp)
        value = encode({"situation": situation}).decode()
        connection.run("REPLACE INTO setting VALUES (?, ?)", f"quality:{env}", value)


def store_moves(db: Database, env: str, moves: Sequence[tuple[Any, ...]]) -> None:
    with db.write() as connection:
        connection.run("DELETE FROM move WHERE env = ?", env)
        if moves:
            sql = f"INSERT INTO move (env, situation, action, value, error, visits, verdict, best) VALUES (?{', ?' * 7})"
            connection.run_many(sql, [(env, *move) for move in moves])


def forget_moves(db: Database, envs: Iterable[str]) -> None:
    """Drops the estimates of these stale environments and of empty ones. They are made again when next needed."""
    with db.write() as connection:
        sql = f"DELETE FROM move WHERE env IN {LISTED} OR env NOT IN (SELECT env FROM tally)"
        connection.run(sql, listed(envs))
        connection.run(
            f"DELETE FROM setting WHERE key GLOB '{STALE}*' AND key NOT IN (SELECT '{STALE}' || env FROM tally)"
        )


def store_episodes(db: Database, env: str, counts: Iterable[tuple[int | None, int, int]]) -> None:
    """`counts` are an id with its mistakes and its unknown steps."""
    db.change("DELETE FROM quality WHERE id IN (SELECT id FROM episode WHERE env = ?)", env)
    mean = tallies.mean_of_env(db, env) or 0.0
    rows = ((*row, mean) for row in counts)
    while batch := list(islice(rows, BATCH)):
        with db.write() as connection:
            connection.run_many(_STORE, batch)


def count_ranked(db: Database, env: str) -> int:
    sql = f"SELECT count(*) FROM ({ranks('e.env = ?')})"
    return int(db.value(sql, env))


def has_moves(db: Database, env: str) -> bool:
    return db.row("SELECT 1 FROM move WHERE env = ? LIMIT 1", env) is not None


def moves_in(db: Database, env: str, situation: str) -> dict[str, Any]:
    """The rows of `move` for one situation, by action."""
    rows = db.rows("SELECT * FROM move WHERE env = ? AND situation = ?", env, situation)
    return {row.action: row for row in rows}


def of_episodes(db: Database, ids: Sequence[int]) -> dict[int, Json]:
    """Returns the standing of each episode that has an estimate or a rank."""
    names = ("mistakes", "luck", "advantage", "rank")
    sql = f"""
        SELECT e.id, {", ".join(names)} FROM episode e LEFT JOIN quality USING (id)
            LEFT JOIN ({ranks(_THEIR_TASKS)}) ranked ON ranked.id = {ROOT}
        WHERE e.id IN {LISTED} AND coalesce(mistakes, rank) IS NOT NULL"""
    rows = db.rows(sql, listed(ids), listed(ids))
    return {episode: dict(zip(names, values, strict=True)) for episode, *values in rows}


def best_tries(db: Database, episode_id: int) -> dict[int, bool]:
    """Says of each ranked try at this episode's task, and of its parts, whether it is the best and beats some other."""
    sql = f"""
        WITH ranked AS MATERIALIZED (SELECT id, rank = 1 AND beats_some AS is_best FROM ({ranks(_THEIR_TASKS)}))
        SELECT * FROM ranked UNION ALL SELECT episode.id, is_best FROM ranked JOIN episode ON root = ranked.id"""
    return {row.id: row.is_best for row in db.rows(sql, listed([episode_id]))}
