"""Deletes episodes and runs, a few at a time so that others can go on writing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived import index, matches
from rollbook.db.episodes import storing
from rollbook.db.episodes.selecting import select
from rollbook.db.errors import RollbookError
from rollbook.db.library import plans, tasks
from rollbook.db.recorded import PROXY, Ledger, endings
from rollbook.db.sql import HIDDEN, IN_A_TREE, IN_LINE, LISTED, listed
from rollbook.db.upkeep import erasure, remains

# What one write may delete, so that a label waits for a few milliseconds at most.
BATCH = 200
BATCH_TOKENS = 20_000
_DELETING_RUN = "deleting run:"
_TREES_BELOW = f"""
    WITH RECURSIVE below (id) AS (
        SELECT id FROM episode WHERE parent IN {LISTED} AND branch IN {IN_A_TREE}
            AND (SELECT root FROM episode above WHERE above.id = episode.parent) IS NULL
        UNION SELECT episode.id FROM below JOIN episode ON parent = below.id WHERE branch IN {IN_A_TREE})
    SELECT id FROM below"""
# What went on from a sub-agent is still a sub-agent's work, and has no final answer of the try.
_CLOSE_GAP = f"""
    UPDATE episode SET parent = gone.parent,
        branch = iif(gone.branch = 'subagent' AND episode.branch IN {IN_LINE}, 'subagent', episode.branch)
    FROM (SELECT parent, branch FROM episode WHERE id = ?1) gone
    WHERE episode.parent = ?1 AND episode.branch IN {IN_A_TREE}"""


class Doomed(NamedTuple):
    """What a deletion by a filter takes."""

    matching: list[int]
    below: list[int]
    """The parts and side requests that do not match, but go with their root."""

    @property
    def ids(self) -> list[int]:
        return [*self.matching, *self.below]


def doomed_by(db: Database, where: str) -> Doomed:
    selection = select(db, where)
    with db.read() as connection:
        matching = connection.values(selection.sql("e.id"), *selection.parameters)
        below = set(connection.values(_TREES_BELOW, listed(matching)))
    return Doomed(matching, sorted(below.difference(matching)))


def delete_run(db: Database, run_id: int, expected: int | None = None) -> int:
    _need_stopped(db, run_id, even_a_recording=True)
    count = delete_episodes(db, f"run:{run_id}", expected, run_id)
    is_gone = _drop_run(db, run_id)
    db.empty_log()  # Its tasks went with it.
    if not is_gone:
        raise RollbookError(f"Run {run_id} was resumed meanwhile, so it stays with its new episodes.")
    return count


def count_unfinished(db: Database) -> int:
    """The episodes that a deletion has left, because it is under way or was killed."""
    return int(db.value("SELECT count(*) FROM deleting"))


def finish(db: Database) -> int:
    ids = db.values("SELECT episode FROM deleting")
    _remove(db, ids)
    sql = f"SELECT id FROM run WHERE '{_DELETING_RUN}' || id IN (SELECT key FROM setting)"
    for run_id in db.values(sql):
        _drop_run(db, run_id)
    return len(ids)


def delete_episodes(db: Database, where: str, expected: int | None = None, run_id: int | None = None) -> int:
    """A root goes with its whole tree. A part goes alone, and what hung from it stays in the try.

    `expected` is the count that the user agreed to, and `run_id` a run that is being deleted with them.
    """
    ids = doomed_by(db, where).ids
    runs = db.values(f"SELECT DISTINCT run FROM episode WHERE id IN {LISTED}", listed(ids))
    if expected is not None and len(ids) != expected:
        raise RollbookError(f"{len(ids):,} episodes match now, and not {expected:,}. Nothing was deleted.")
    for each in filter(None, runs):
        _need_stopped(db, each, even_a_recording=False)
    # So that `finish` deletes exactly these after a kill. A filter such as `sample:` would then match others.
    with db.write() as connection:
        sql = f"INSERT OR IGNORE INTO deleting SELECT id FROM episode WHERE id IN {LISTED}"
        connection.run(sql, listed(ids))
        if run_id:
            connection.run("REPLACE INTO setting VALUES (?, '')", f"{_DELETING_RUN}{run_id}")
    envs = _envs_of(db, ids)
    try:
        _remove(db, ids)
    except KeyboardInterrupt:
        # Whoever presses Ctrl-C wants to keep the rest.
        with db.write() as connection:
            kept = connection.run(f"DELETE FROM deleting WHERE episode IN {LISTED}", listed(ids)).rowcount
            connection.run("DELETE FROM setting WHERE key = ?", f"{_DELETING_RUN}{run_id}")
        raise RollbookError(
            f"The deletion was stopped after {len(ids) - kept:,} of {len(ids):,} episodes. The others stay."
        ) from None
    if envs:
        erasure.erase(db, envs)
    elif ids:
        db.empty_log()  # A running episode is in no index or estimate.
    return len(ids)


def _envs_of(db: Database, ids: Sequence[int]) -> Sequence[str]:
    sql = f"SELECT DISTINCT env FROM episode WHERE id IN {LISTED} AND status != 'running'"
    return db.values(sql, listed(ids))


def _remove(db: Database, ids: Sequence[int]) -> None:
    for batch in _batches(db, sorted(ids)):
        with db.read() as connection:
            known = index.entries(connection, batch)
        with db.write(bulk=True) as connection, endings.keeping_earlier_scores(Ledger(db, connection), batch):
            parts = f"SELECT id FROM episode WHERE id IN {LISTED} AND root IS NOT NULL"
            connection.run_many(_CLOSE_GAP, [(part,) for part in connection.values(parts, listed(batch))])
            storing.remove(connection, batch, known)
    plans.forget_unused(db)


def _batches(db: Database, ids: Sequence[int]) -> Iterator[list[int]]:
    sql = f"SELECT id, tokens FROM episode WHERE id IN {LISTED}"
    for start in range(0, len(ids), BATCH):
        rows = db.rows(sql, listed(ids[start : start + BATCH]))
        batch, size = list[int](), 0
        for episode_id, tokens in rows:
            if batch and size + tokens > BATCH_TOKENS:
                yield batch
                batch, size = [], 0
            batch.append(episode_id)
            size += tokens
        if batch:
            yield batch


def _drop_run(db: Database, run_id: int) -> bool:
    """False if it has episodes again, because it was resumed meanwhile."""
    with db.write() as connection:
        connection.run("DELETE FROM setting WHERE key = ?", f"{_DELETING_RUN}{run_id}")
        if connection.row("SELECT 1 FROM episode WHERE run = ?", run_id):
            return False
        sql = "SELECT json_extract(plan, '$.tasks.key') FROM run WHERE id = ?"
        task_set = connection.value(sql, run_id)
        matches.remove_batch(connection, import_batch(run_id))
        _forget(connection, run_id)
        if task_set:
            tasks.forget_if_unused(connection, task_set)
        remains.note(connection)
    return True


def discard_hidden(db: Database, run_id: int) -> int:
    """Remove an import unless it was published, and count its episodes. Its job must be ours, or have no lease."""
    with db.read() as connection:
        if not connection.row(f"{HIDDEN} AND id = ?", run_id):
            return 0
        ids = connection.values("SELECT id FROM episode WHERE run = ?", run_id)
    _remove(db, ids)
    with db.write() as connection:
        _forget(connection, run_id)
    if ids:
        erasure.erase(db, envs=[])  # No estimate is made from a hidden run.
    return len(ids)


def import_batch(run_id: int) -> str:
    return f"import:{run_id}"


def _forget(connection: Connection, run_id: int) -> None:
    for table in ("imported", "job", "judging"):
        connection.run(f"DELETE FROM {table} WHERE run = ?", run_id)
    connection.run("DELETE FROM run WHERE id = ?", run_id)


def _need_stopped(db: Database, run_id: int, *, even_a_recording: bool) -> None:
    """A recorder keeps nothing in memory, so its episodes can be deleted while it goes on."""
    # With it comes SQLModel, which commands that only read can spare.
    from rollbook.db.jobs.runs import get_run

    run = get_run(db, run_id)
    if run.active and run.kind != PROXY:
        raise RollbookError(f"Run {run_id} is still being played. Stop it first.")
    if run.active and even_a_recording:
        raise RollbookError(
            f"Run {run_id} is still recording. Stop it first, or delete only some of its episodes."
        )
