"""Move quality is slow to estimate, so a write only marks its environments, and a reader has them estimated."""

from rollbook.db.connection import Connection
from rollbook.db.sql import reported

STALE = "stale quality:"
"""With an environment's name, the key of a setting whose value differs after every change to its episodes."""


def follow(connection: Connection) -> None:
    mark_stale(connection, reported("env"))


def rebuild(connection: Connection) -> None:
    connection.run("DELETE FROM quality WHERE id NOT IN (SELECT id FROM episode)")
    mark_stale(connection, "SELECT env FROM tally")


def count_wrong(connection: Connection) -> int:
    sql = "SELECT count(*) FROM quality WHERE id NOT IN (SELECT id FROM episode)"
    return int(connection.value(sql))


def mark_stale(connection: Connection, envs: str) -> None:
    """`envs` is a query for their names."""
    connection.run(f"REPLACE INTO setting SELECT '{STALE}' || env, random() FROM ({envs}) GROUP BY env")
