"""Reads an arena's matches for the leaderboard and the charts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rollbook.db.database import Database
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.statistics import tallies
from rollbook.db.statistics.tallies import Tally

_SIDES = """
    SELECT id, left_player AS player, left_elo AS elo, left_episode AS episode, right_episode AS other
    FROM match WHERE arena = ?1
    UNION ALL SELECT id, right_player, right_elo, right_episode, left_episode FROM match WHERE arena = ?1"""


class EloPoint(NamedTuple):
    player: str
    number: int
    """The match's place in the arena's history, from 1."""
    elo: float
    episode: int | None
    other: int | None


class DuelStage(NamedTuple):
    first: int
    last: int
    duels: int
    solver_wins: int
    setter_wins: int
    invalid: int
    pass_rate: float | None
    difficulty: float


def arena_sizes(db: Database) -> dict[str, tuple[int, int]]:
    """For each arena, its number of matches and its latest match."""
    catch_up(db)
    rows = db.rows("SELECT arena, count(*), max(id) FROM match WHERE arena != '' GROUP BY 1")
    return {arena: (count, latest) for arena, count, latest in rows}


def results(db: Database, arena: str) -> Iterator[Any]:
    """Rows of (task, left, right, score), with those of one task together."""
    catch_up(db)
    sql = "SELECT instance, left_player, right_player, score FROM match WHERE arena = ? ORDER BY instance"
    with db.read() as connection:
        yield from connection.run(sql, arena)


def pairs_with_episodes(db: Database, arena: str) -> set[frozenset[str]]:
    """Returns the pairs of players with a match between episodes. An imported vote has none."""
    sql = "SELECT DISTINCT left_player, right_player FROM match WHERE arena = ? AND left_episode NOT NULL"
    return {frozenset(pair) for pair in db.rows(sql, arena)}


def current_elo(db: Database, arena: str) -> dict[str, float]:
    catch_up(db)
    return dict(db.rows("SELECT player, elo FROM rating WHERE arena = ?", arena))


def returns(db: Database, arena: str) -> dict[str, Tally]:
    """Each player's returns, over its episodes that were in a match."""
    sql = f"""
        SELECT player AS part, e.* FROM (SELECT DISTINCT player, episode FROM ({_SIDES}))
        JOIN episode e ON e.id = episode"""
    with db.read() as connection:
        return tallies.count(connection, sql, (arena,))


def seats(db: Database, arena: str) -> dict[str, list[str]]:
    """The seats that each player of a two-player game has taken."""
    sql = f"""
        SELECT DISTINCT player, seat FROM ({_SIDES}) JOIN episode e ON e.id = episode
        WHERE seat != '' ORDER BY seat"""
    taken: dict[str, list[str]] = {}
    with db.read() as connection:
        if connection.row("SELECT 1 FROM tally WHERE seat != '' LIMIT 1"):
            for player, seat in connection.run(sql, arena):
                taken.setdefault(player, []).append(seat)
    return taken


def elo_history(db: Database, arena: str, points: int = 400) -> list[EloPoint]:
    """Each player's Elo, thinned to its last match in each of at most `points` stretches."""
    sql = f"""
        SELECT player, max(number), elo, episode, other
        FROM (SELECT *, dense_rank() OVER (ORDER BY id) AS number FROM ({_SIDES}))
        GROUP BY player, (number - 1) * ?2 / (SELECT count(*) FROM match WHERE arena = ?1) ORDER BY 1, 2"""
    catch_up(db)
    return [EloPoint(*row) for row in db.rows(sql, arena, points)]


def duel_stages(db: Database, run_id: int, stages: int = 20) -> list[DuelStage]:
    sql = """
        SELECT min(run_index), max(run_index), count(*), sum(outcome = 'solver_wins'), sum(outcome = 'setter_wins'),
            sum(outcome = 'invalid'), avg(iif(outcome = 'invalid', NULL, pass_rate)), avg(difficulty)
        FROM (SELECT run_index, ntile(?) OVER (ORDER BY run_index) AS stage,
                json_extract(meta, '$.outcome') AS outcome, json_extract(meta, '$.difficulty') AS difficulty,
                json_extract(meta, '$.solver_pass_rate') AS pass_rate
              FROM episode JOIN episode_body USING (id) WHERE run = ? AND seat = 'solver' AND status = 'finished')
        GROUP BY stage"""
    return [DuelStage(*row) for row in db.rows(sql, stages, run_id)]
