"""Gives a return to the games that have no grade, once their server is known to grade.

Until then the sum of the rewards stands in for the grade. Afterwards it would let a game that was never solved
outrank one that was, since a server may pay again for every try. So such a game returns 0. Only a finished one,
of a task that has never been graded, returns its last reward: some servers grade only some of their tasks.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from rollbook.db.connection import Connection
from rollbook.db.episodes import bodies
from rollbook.db.records.rules import BY_THE_SERVER, GRADE
from rollbook.db.sql import VOID

_REPORTED = "e.id IN (SELECT id FROM episode_change WHERE is_major)"
_SERVERS = """
    SELECT DISTINCT json_extract(body, '$.name'), json_extract(body, '$.action_schema') FROM spec
    WHERE {} AND json_extract(body, '$.dialect') NOT NULL"""
# Servers with no name of their own are told apart by their actions.
_ITS_SPECS = """
    SELECT id FROM spec WHERE json_extract(body, '$.name') = ?1 AND json_extract(body, '$.action_schema') IS ?2
        AND json_extract(body, '$.dialect') NOT NULL"""
_EARLIER = (
    "e.id IN (SELECT id FROM episode WHERE run IN (SELECT run FROM tally WHERE env = ?1) OR run IS NULL)"
)
_GRADED = f"""e.env_spec IN ({_ITS_SPECS}) AND EXISTS (
    SELECT 1 FROM score WHERE episode = e.id AND name = '{GRADE}'
        AND json_extract(body, '$.scorer') LIKE '{BY_THE_SERVER}%')"""
_UNGRADED = f"""
    SELECT e.id, e.task, e.status, e.total_reward FROM episode e JOIN spec ON spec.id = e.env_spec
    WHERE {{}} AND e.env_spec IN ({_ITS_SPECS}) AND e.status != 'running' AND NOT {VOID} AND e.seat = ''
        AND coalesce(e.return_rule, json_extract(spec.body, '$.profile.return'), '{GRADE}') = '{GRADE}'
        AND NOT coalesce(json_array_length(spec.body, '$.task_set.graders'), 0)
        AND NOT EXISTS (SELECT 1 FROM score WHERE episode = e.id AND name = '{GRADE}')
        AND NOT EXISTS (SELECT 1 FROM episode_body WHERE id = e.id AND json_extract(meta, '$.edited'))"""
_SET_RETURN = "UPDATE episode SET total_reward = ? WHERE id = ?"
Server = tuple[str, str]


def follow(connection: Connection) -> None:
    reported_specs = f"id IN (SELECT env_spec FROM episode e WHERE {_REPORTED})"
    for name, actions in connection.rows(_SERVERS.format(reported_specs)):
        server = name, actions
        graded = connection.values(
            f"SELECT DISTINCT task FROM episode e WHERE {_REPORTED} AND {_GRADED}", *server
        )
        # The first grade of a task bears on the games before it too.
        is_news = not all(
            _has_grade(connection, server, f"NOT {_REPORTED} AND task IS ?3", task) for task in graded
        )
        connection.run_many(
            _SET_RETURN, list(_corrections(connection, server, "1" if is_news else _REPORTED))
        )


def rebuild(connection: Connection) -> None:
    connection.run_many(_SET_RETURN, _all_corrections(connection))


def count_wrong(connection: Connection) -> int:
    return len(_all_corrections(connection))


def _all_corrections(connection: Connection) -> list[tuple[float, int]]:
    servers = connection.rows(_SERVERS.format("1"))
    return [each for name, actions in servers for each in _corrections(connection, (name, actions), "1")]


def _corrections(connection: Connection, server: Server, among: str) -> Iterator[tuple[float, int]]:
    """Yields the right return and the id of each episode that has another."""
    ungraded = connection.rows(_UNGRADED.format(among), *server)
    if not ungraded or not _has_grade(connection, server, "1"):
        return
    is_graded = cache(lambda task: _has_grade(connection, server, "task IS ?3", task))
    for episode_id, task, status, stored in ungraded:
        due = _last_reward(connection, episode_id) if status == "finished" and not is_graded(task) else 0.0
        if due != stored:
            yield due, episode_id


def _has_grade(connection: Connection, server: Server, condition: str, *task: str | None) -> bool:
    sql = f"SELECT 1 FROM episode e WHERE {{}} AND {condition} AND {_GRADED} LIMIT 1"
    return any(connection.row(sql.format(among), *server, *task) for among in (_REPORTED, _EARLIER))


def _last_reward(connection: Connection, episode_id: int) -> float:
    with suppress(bodies.Damaged):
        body = bodies.read(
            connection.value("SELECT body FROM episode_body WHERE id = ?", episode_id), connection
        )
        rewards = [step[bodies.STEP_FIELDS.index("reward")] for step in body["steps"]]
        return next((float(reward) for reward in reversed(rewards) if reward is not None), 0.0)
    return 0.0
