"""Changes the task keys that no episode can know by itself: those that ids, parents and a server's seeds decide."""

from collections.abc import Sequence

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.jsontext import decode, scrub
from rollbook.db.records import Json
from rollbook.db.records.identity import BY_ID, QUESTION_LENGTH, game_key, told_apart
from rollbook.db.sql import LISTED, VISIBLE, listed, question_in

_TASKS_A_WRITE = 500
_NEW = "id >= :first AND (:run IS NULL OR run = :run)"
_STATED_TASKS = f"""
    WITH stated AS (
        SELECT task_source AS source, instance, min(task_key) != max(task_key) AS varies, coalesce(
            min(task_key) FILTER (WHERE task_key NOT LIKE '%{BY_ID}'), min(task_key)) AS own
        FROM episode WHERE task_source NOT NULL AND {_NEW} GROUP BY 1, 2),
    chosen AS (
        SELECT *, (
            SELECT task_key FROM episode WHERE task_source = source AND instance = stated.instance AND id < :first
        ) AS earlier, coalesce(iif(varies, (
            SELECT min(task_key) FROM episode e WHERE task_source = source AND instance = stated.instance
                AND EXISTS (SELECT 1 FROM episode WHERE task_key = e.task_key AND id < :first)
        ), NULL), own) AS key FROM stated),
    compared AS (
        SELECT *, count(*) OVER (PARTITION BY source, key) > 1 OR EXISTS (
            SELECT 1 FROM episode WHERE task_key = key AND +task_source = source AND id < :first
        ) AS has_twin FROM chosen)
    SELECT source, instance, earlier, key, has_twin FROM compared
    WHERE iif(earlier IS NULL, varies OR has_twin, varies OR earlier != own)"""
_SET_STATED = f"""
    UPDATE episode SET task_key = :key
    WHERE task_source = :source AND instance = :instance AND task_key != :key AND {_NEW}"""
_INHERIT = f"""
    WITH RECURSIVE line (id, family, key) AS (
        SELECT id, family, task_key FROM episode WHERE parent IS NULL AND id IN ({{roots}})
        UNION ALL
        SELECT e.id, line.family, iif(
            e.branch IS NOT 'side',
            line.key,
            {question_in("line.key")} || substr(e.task_key, {QUESTION_LENGTH + 1}))
        FROM episode e JOIN line ON e.parent = line.id)
    UPDATE episode SET family = line.family, task_key = line.key FROM line
    WHERE episode.id = line.id AND (episode.family != line.family OR task_key != line.key)"""
_SHARED_STARTS = f"""
    SELECT json_group_array(id) FROM episode e
    WHERE task_key IN (SELECT task_key FROM episode WHERE run = ?1)
        AND seat = '' AND seed IS NOT NULL AND parent IS NULL AND status != 'running' AND {VISIBLE}
    GROUP BY task_key, task, rules HAVING count(*) > 1 AND max(run = ?1) LIMIT ?2"""
_SHARED_OPENINGS = f"""
    SELECT json_group_array(id) FROM (
        SELECT e.id, e.task_key, e.family, e.task, e.rules, e.run FROM (
            SELECT DISTINCT {question_in("task_key")} AS question FROM episode WHERE run = ?1
        ) JOIN episode e ON e.task_key > question AND e.task_key < question || '~'
        WHERE e.instance IN (e.family, e.family || '#' || e.seed) AND e.status != 'running' AND {VISIBLE}
        ORDER BY e.status = 'error', e.success DESC, e.total_reward DESC, e.steps DESC)
    GROUP BY family, task, rules HAVING min(task_key) != max(task_key) AND max(run = ?1)"""


def follow_stated_ids(db: Database, run_id: int, from_index: int = 0) -> None:
    """Lets ids decide among a run's episodes. It searches outside the write lock, and writes in short batches."""
    with db.read() as connection:
        sql = "SELECT min(id) FROM episode WHERE run = ? AND run_index >= ?"
        first = connection.value(sql, run_id, from_index)
        changes = keys_by_stated_ids(connection, first, run_id) if first else []
    for start in range(0, len(changes), _TASKS_A_WRITE):
        with db.write(bulk=True) as connection:
            set_keys(connection, changes[start : start + _TASKS_A_WRITE])


def keys_by_stated_ids(connection: Connection, first: int, run: int | None = None) -> list[Json]:
    """Finds the keys that must change so that ids decide within each source, for `set_keys`.

    It looks at the episodes from the id `first` on. An id that its source has used before keeps its task.
    The tries at a new one get one key, which is a stored task's if any of them asks the same. Two ids that
    ask the same are told apart.
    """
    new, changes = {"first": first, "run": run}, []
    for source, instance, earlier, key, has_twin in connection.exec_driver_sql(_STATED_TASKS, new):
        own = told_apart(key, instance) if has_twin else key
        changes.append(new | {"source": source, "instance": instance, "key": earlier or own})
    return changes


def set_keys(connection: Connection, changes: list[Json]) -> None:
    connection.run_many(_SET_STATED, changes)


def inherit(connection: Connection, root: int | None = None) -> None:
    """Gives a side request its parent's side of a split, and any other episode its parent's task."""
    roots = "SELECT parent FROM episode WHERE parent NOT NULL" if root is None else str(root)
    connection.run(_INHERIT.format(roots=roots))


def shared_openings(db: Database, run_id: int) -> list[list[int]]:
    """Returns the groups of episodes that began like one of this run's but are several tasks, with the best first."""
    return [decode(ids) for ids in db.values(_SHARED_OPENINGS, run_id)]


def note_seeds_alike(db: Database, ids: Sequence[int]) -> None:
    """Makes one task of episodes whose seeds all give the same game."""
    with db.write() as connection:
        _rename_instances(connection, ids, "family")


def _rename_instances(connection: Connection, ids: Sequence[int], instance: str) -> None:
    """`instance` is SQL for each one's new name."""
    sql = f"SELECT id, env, task, {instance}, family FROM episode WHERE id IN {LISTED}"
    rows = connection.run(sql, listed(ids))
    renamed = [(name, game_key(env, task, name, family), id) for id, env, task, name, family in rows]
    connection.run_many("UPDATE episode SET instance = ?, task_key = ? WHERE id = ?", renamed)


def shared_starts(db: Database, run_id: int, limit: int) -> list[list[int]]:
    """Returns the groups of episodes that count as the same start as one of this run's."""
    return [decode(ids) for ids in db.values(_SHARED_STARTS, run_id, limit)]


def note_seeds_ignored(db: Database, run_id: int, evidence: str) -> None:
    """Each game that the run has stored becomes an instance of its own, and is no longer rated against others."""
    with db.write() as connection:
        connection.run(
            "UPDATE run SET plan = json_set(plan, '$.seeds_ignored', ?) WHERE id = ?", scrub(evidence), run_id
        )
        ids = connection.values("SELECT id FROM episode WHERE run = ?", run_id)
        connection.run("UPDATE episode SET attempt = 0 WHERE run = ?", run_id)
        _rename_instances(connection, ids, "instance || '#' || run || '/' || run_index")
