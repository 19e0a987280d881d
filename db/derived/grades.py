"""Gives the return 0 to a game with no grade, once its server is known to grade.

Until then the rewards stand in for the grade. Afterwards their sum would let a game that was never finished outrank
one that was, since a server may pay again for every try.
"""

from collections.abc import Iterator

from rollbook.db.connection import Connection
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
_HAS_GRADED = f"""
    SELECT 1 FROM episode e WHERE {{}} AND e.env_spec IN ({_ITS_SPECS}) AND EXISTS (
        SELECT 1 FROM score WHERE episode = e.id AND name = '{GRADE}'
            AND json_extract(body, '$.scorer') LIKE '{BY_THE_SERVER}%') LIMIT 1"""
_UNGRADED = f"""
    SELECT e.id FROM episode e JOIN spec ON spec.id = e.env_spec
    WHERE {{}} AND e.env_spec IN ({_ITS_SPECS}) AND e.total_reward IS NOT 0
        AND e.status != 'running' AND NOT {VOID} AND e.seat = ''
        AND coalesce(e.return_rule, json_extract(spec.body, '$.profile.return'), '{GRADE}') = '{GRADE}'
        AND NOT coalesce(json_array_length(spec.body, '$.task_set.graders'), 0)
        AND NOT EXISTS (SELECT 1 FROM score WHERE episode = e.id AND name = '{GRADE}')
        AND NOT EXISTS (SELECT 1 FROM episode_body WHERE id = e.id AND json_extract(meta, '$.edited'))"""
Server = tuple[str, str]


def follow(connection: Connection) -> None:
    reported_specs = f"id IN (SELECT env_spec FROM episode e WHERE {_REPORTED})"
    for server in connection.rows(_SERVERS.format(reported_specs)):
        if connection.row(_HAS_GRADED.format(f"{_EARLIER} AND NOT {_REPORTED}"), *server):
            _settle(connection, _REPORTED, tuple(server))
        elif connection.row(_HAS_GRADED.format(_REPORTED), *server):
            _settle(connection, "1", tuple(server))


def rebuild(connection: Connection) -> None:
    for server in _grading_servers(connection):
        _settle(connection, "1", server)


def count_wrong(connection: Connection) -> int:
    sql = f"SELECT count(*) FROM ({_UNGRADED.format('1')})"
    return sum(connection.value(sql, *server) for server in _grading_servers(connection))


def _grading_servers(connection: Connection) -> Iterator[Server]:
    for name, actions in connection.rows(_SERVERS.format("1")):
        if connection.row(_HAS_GRADED.format("1"), name, actions):
            yield name, actions


def _settle(connection: Connection, among: str, server: Server) -> None:
    connection.run(f"UPDATE episode SET total_reward = 0.0 WHERE id IN ({_UNGRADED.format(among)})", *server)
