"""Finds the matches among the episodes of each task, and makes the stored ones agree with those."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.derived import matches
from rollbook.db.derived.matches import PLAYER, Match
from rollbook.db.jsontext import decode
from rollbook.db.records.merit import match_score
from rollbook.db.sql import COUNTED, LISTED, UNANSWERED, VISIBLE, in_batches, listed, reported

MAX_OPPONENTS = 8
"""An episode meets at most this many earlier ones, so matches grow in step with episodes."""
TASKS_A_WRITE = 1000
# Equal prompts do not make equal problems for a recorded agent, whose tools and users we know nothing of.
_RIVALS = f"""
    SELECT min(e.id) AS id, {PLAYER} AS player, e.success, e.total_reward, {UNANSWERED} AS unanswered,
        e.env, e.task_key, e.attempt, e.rules
    FROM episode e
    WHERE e.task_key IN (
            SELECT task_key FROM episode WHERE task_key IN {LISTED}
            GROUP BY task_key HAVING min(policy_spec) != max(policy_spec))
        AND e.seat = '' AND {COUNTED} AND coalesce(e.total_reward, e.success) IS NOT NULL AND {VISIBLE}
        AND e.id NOT IN (SELECT episode FROM recorded)
    GROUP BY e.task_key, e.attempt, e.rules, e.policy_spec ORDER BY 1"""
_SEATED = f"""
    SELECT e.id, {PLAYER} AS player, e.seat, e.match_key, e.task_key, e.seed, e.attempt, e.arena, e.winner, e.rules
    FROM episode e
    WHERE e.task_key IN {LISTED} AND e.match_key IS NOT NULL AND e.status = 'finished' AND e.arena IS NOT NULL
        AND {COUNTED} AND {VISIBLE}
    ORDER BY e.id"""
_STORED = f"""
    SELECT m.id, m.arena, left_player, right_player, score, m.instance, source, left_episode, right_episode
    FROM episode e CROSS JOIN match m ON m.left_episode = e.id
    WHERE e.task_key IN {LISTED} AND m.batch IS NULL ORDER BY m.id"""
_GONE = "SELECT id FROM episode_change c WHERE NOT EXISTS (SELECT 1 FROM episode WHERE id = c.id)"
_ORPHANED = """left_episode IS NOT NULL AND (
    left_episode NOT IN (SELECT id FROM episode) OR right_episode NOT IN (SELECT id FROM episode))"""


def follow(connection: Connection) -> None:
    matches.remove(connection, f"left_episode IN ({_GONE}) OR right_episode IN ({_GONE})")
    _queue(connection, reported("task_key"))


def queue_run(connection: Connection, run_id: int) -> None:
    judged = "coalesce(total_reward, success, match_key) IS NOT NULL"
    _queue(connection, f"SELECT task_key FROM episode WHERE run = {run_id:d} AND {judged} ORDER BY id")


def pair_queued(connection: Connection) -> None:
    """Takes the oldest part of the queue. A task that is in it many times is paired once."""
    tasks: set[str] = set()
    oldest = "DELETE FROM unrated WHERE id = (SELECT min(id) FROM unrated) RETURNING tasks"
    while len(tasks) < TASKS_A_WRITE:
        queued = connection.value(oldest)
        if queued is None:
            break
        tasks.update(decode(queued))
    _correct(connection, tasks)


def rebuild(connection: Connection) -> None:
    """The matches that are right keep their places in the Elo history."""
    connection.run("DELETE FROM unrated")
    matches.remove(connection, _ORPHANED)
    for tasks in in_batches(connection, "episode", "task_key"):
        _correct(connection, tasks)
    matches.mark_stale(connection, _arenas(connection))
    matches.rate_stale_arenas(connection)


def count_wrong(connection: Connection) -> int:
    """Passes over the tasks and arenas that are still queued."""
    queued = set(connection.values("SELECT value FROM unrated, json_each(tasks)"))
    wrong: int = connection.value(f"SELECT count(*) FROM match WHERE {_ORPHANED}")
    for tasks in in_batches(connection, "episode", "task_key"):
        wrong += sum(map(len, _differences(connection, set(tasks) - queued)))
    stale = set(connection.values(f"SELECT value {matches.STALE_ARENAS}"))
    return wrong + sum(matches.count_wrong_elos(connection, arena) for arena in _arenas(connection) - stale)


def _queue(connection: Connection, tasks: str) -> None:
    connection.run(f"""INSERT INTO unrated (tasks) SELECT json_group_array(DISTINCT task_key)
            FROM (SELECT task_key, row_number() OVER () / {TASKS_A_WRITE} AS batch FROM ({tasks})) GROUP BY batch""")


def _arenas(connection: Connection) -> set[str]:
    return set(connection.values("SELECT arena FROM match UNION SELECT arena FROM rating"))


def _correct(connection: Connection, tasks: Collection[str]) -> None:
    missing, changed, extra = _differences(connection, tasks)
    if extra:
        matches.remove(connection, f"id IN {LISTED}", listed(extra))
    matches.rescore(connection, changed)
    matches.store(connection, missing)


def _differences(
    connection: Connection, tasks: Collection[str]
) -> tuple[list[Match], dict[int, Match], list[int]]:
    """Returns the matches that are not stored, those stored with another result, and the ids of those that never were."""
    keys = listed(tasks)
    found = [*_between_seats(connection, keys), *_on_one_task(connection, keys)]
    missing = {(match.left_episode, match.right_episode): match for match in found}
    changed, extra = {}, []
    for match_id, *fields in connection.rows(_STORED, keys):
        stored = Match(*fields)
        right = missing.get((stored.left_episode, stored.right_episode))
        if right is None or right._replace(score=stored.score, instance=stored.instance) != stored:
            extra.append(match_id)
            continue
        del missing[stored.left_episode, stored.right_episode]
        if right != stored:
            changed[match_id] = right
    return list(missing.values()), changed, extra


def _between_seats(connection: Connection, tasks: str) -> Iterator[Match]:
    """Only the first duel of two players on a seed counts, so playing a run again adds nothing."""
    played = set()
    first: dict[str, Any] = {}
    for right in connection.rows(_SEATED, tasks):
        left = first.setdefault(right.match_key, right)
        if left.player == right.player:
            continue  # A game against itself says nothing about a player.
        duel = (
            left.arena,
            left.task_key,
            left.seed,
            left.attempt,
            left.rules,
            left.seat,
            left.player,
            right.player,
        )
        if left.seed is not None and duel in played:
            continue
        played.add(duel)
        score = 0.5 if left.winner is None else float(left.winner == left.seat)
        yield Match(left.arena, left.player, right.player, score, left.task_key, "duel", left.id, right.id)


def _on_one_task(connection: Connection, tasks: str) -> Iterator[Match]:
    """Attempt k meets attempt k under the same rules. Only a player's first counts, so a repeat adds nothing."""
    tables: dict[tuple[str, int, str | None], dict[str, Any]] = defaultdict(dict)
    for right in connection.rows(_RIVALS, tasks):
        players = tables[right.task_key, right.attempt, right.rules]
        if right.player in players:
            continue
        earlier = list(players.values())
        players[right.player] = right
        for left in earlier[-MAX_OPPONENTS:]:
            score = _score(left, right)
            if score is not None:
                # A file may have been renamed, so the arena is the name under which the task was first played.
                arena = earlier[0].env
                yield Match(
                    arena, left.player, right.player, score, right.task_key, "return", left.id, right.id
                )


def _score(left: Any, right: Any) -> float | None:
    """Returns None if one has only a verdict and the other only a return."""
    if None in (left.success, right.success) and None in (left.total_reward, right.total_reward):
        return None
    score = match_score(left, right)
    winner = left if score == 1 else right
    # Where losing costs something, giving no answer must not beat playing and losing.
    return 0.5 if winner.unanswered and winner.success == 0 else score
