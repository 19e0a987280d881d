"""The plans of tasks that people played by hand. Such a game has no run to hold its tools, user and graders."""

import time

from rollbook.db.database import Database
from rollbook.db.jsontext import decode_own, encode, scrub
from rollbook.db.library import tasks
from rollbook.db.records import Json

TASK_PLAN = "task_plan"
"""In an episode's metadata: the key of its plan. Outside the database that holds the plan, it names nothing."""
_UNUSED = f"""
    SELECT name, json_extract(body, '$.key') FROM definition WHERE kind = 'plan' AND name NOT IN (
        SELECT coalesce(json_extract(b.meta, '$.{TASK_PLAN}'), '')
        FROM episode e CROSS JOIN episode_body b ON b.id = e.id
        WHERE e.run IS NULL AND e.policy GLOB 'human:*')"""


def store(db: Database, key: str, plan: Json) -> None:
    """Store its first episode before it, since a plan that no episode names may be deleted at any time."""
    sql = (
        "INSERT OR IGNORE INTO definition (kind, name, version, body, created_at) VALUES ('plan', ?, 1, ?, ?)"
    )
    db.change(sql, key, encode(plan).decode(), time.time())


def find(db: Database, key: str) -> Json | None:
    body = db.value("SELECT body FROM definition WHERE kind = 'plan' AND name = ?", scrub(key))
    return decode_own(body) if body else None


def forget_unused(db: Database) -> None:
    """Deletes the plans whose last episode is gone, and the tasks that only they needed."""
    if not db.rows(_UNUSED):
        return
    with db.write() as connection:
        for key, task_set in connection.rows(_UNUSED):
            connection.run("DELETE FROM definition WHERE kind = 'plan' AND name = ?", key)
            tasks.forget_if_unused(connection, task_set)
