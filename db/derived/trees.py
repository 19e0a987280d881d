"""Keeps `episode.root`, and gives each working part its root's task and return.

`labels.py` and `outcomes.py` share the label and the success. Scores are not copied: a query looks at the root's.
"""

from collections.abc import Sequence
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.sql import WORKING

REPORTED_PARTS = """
    SELECT id FROM episode WHERE id IN (SELECT id FROM episode_change) AND (root IS NOT NULL OR shares_return)
    UNION SELECT id FROM episode WHERE root IN (SELECT id FROM episode_change)"""
"""The parts that this write has changed, and the parts of the roots that it has changed."""
_EVERY_PART = "SELECT id FROM episode WHERE root IS NOT NULL OR shares_return"
_BELOW_THE_REPORTED = f"""
    WITH RECURSIVE below (id) AS (
        SELECT id FROM episode WHERE id IN (SELECT id FROM episode_change) AND coalesce(branch, root) NOT NULL
        UNION SELECT id FROM episode WHERE parent IN (SELECT id FROM episode_change) AND branch IN {WORKING}
        UNION SELECT episode.id FROM below JOIN episode ON parent = below.id WHERE branch IN {WORKING})
    SELECT id FROM below"""
_EVERY_BRANCH = "SELECT id FROM episode WHERE coalesce(branch, root) NOT NULL"
_LINKS = f"""
    SELECT e.id, e.root, above.id AS parent,
        iif(above.branch IN {WORKING} AND above.parent IN (SELECT id FROM episode), above.root, above.id) AS root_above
    FROM episode e LEFT JOIN episode above ON above.id = e.parent AND e.branch IN {WORKING}
    WHERE e.id IN ({{}})"""
_WRONG_TASKS = """
    SELECT e.id, root.task_key FROM episode e CROSS JOIN episode root ON root.id = e.root
    WHERE e.id IN ({}) AND e.task_key != root.task_key"""
# A part that is still running has no outcome yet, and its writer may still set its return.
_WRONG_RETURNS = """
    SELECT e.id, root.total_reward, iif(root.total_reward IS NULL, NULL, 1) AS is_shared
    FROM episode e LEFT JOIN episode root ON root.id = e.root AND e.status != 'running'
    WHERE e.id IN ({}) AND (e.shares_return OR e.total_reward IS NULL)
        AND (e.total_reward, e.shares_return) IS NOT (root.total_reward, is_shared)"""


def follow_roots(connection: Connection) -> None:
    _settle_roots(connection, _BELOW_THE_REPORTED, REPORTED_PARTS)


def rebuild_roots(connection: Connection) -> None:
    _settle_roots(connection, _EVERY_BRANCH, _EVERY_PART)


def count_wrong_roots(connection: Connection) -> int:
    wrong = {episode_id for episode_id, _ in _wrong_roots(connection, _EVERY_BRANCH)}
    return len(wrong.union(connection.values(_WRONG_TASKS.format(_EVERY_PART))))


def follow_returns(connection: Connection) -> None:
    _settle_returns(connection, REPORTED_PARTS)


def rebuild_returns(connection: Connection) -> None:
    _settle_returns(connection, _EVERY_PART)


def count_wrong_returns(connection: Connection) -> int:
    return len(connection.rows(_WRONG_RETURNS.format(_EVERY_PART)))


def _settle_roots(connection: Connection, branches: str, parts: str) -> None:
    connection.run_many("UPDATE episode SET root = ?2 WHERE id = ?1", _wrong_roots(connection, branches))
    tasks = connection.rows(_WRONG_TASKS.format(parts))
    connection.run_many("UPDATE episode SET task_key = ?2 WHERE id = ?1", list(map(tuple, tasks)))


def _settle_returns(connection: Connection, parts: str) -> None:
    returns = connection.rows(_WRONG_RETURNS.format(parts))
    sql = "UPDATE episode SET total_reward = ?2, shares_return = ?3 WHERE id = ?1"
    connection.run_many(sql, list(map(tuple, returns)))


def _wrong_roots(connection: Connection, among: str) -> list[tuple[int, int | None]]:
    """Returns the id and the right root of each episode that has another."""
    links = connection.rows(_LINKS.format(among))
    roots = _roots(links)
    return [(link.id, roots.get(link.id)) for link in links if link.root != roots.get(link.id)]


def _roots(links: Sequence[Any]) -> dict[int, int]:
    """Hands each root down to the parts below it. Parents that form a circle are never reached, and get none."""
    ids = {link.id for link in links}
    children: dict[int, list[int]] = {}
    roots: dict[int, int] = {}
    due: list[int] = []
    for link in links:
        if link.parent in ids:
            children.setdefault(link.parent, []).append(link.id)
        elif link.parent is None:
            due.append(link.id)
        elif link.root_above is not None:
            roots[link.id] = link.root_above
            due.append(link.id)
    while due:
        parent = due.pop()
        for child in children.get(parent, []):
            roots[child] = roots.get(parent, parent)
            due.append(child)
    return roots
