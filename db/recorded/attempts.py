"""The tries of a command that is run over tasks. A try counts once its root has an index in the run."""

from collections.abc import Sequence

from rollbook.db import jobs
from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived import index
from rollbook.db.episodes import instances, storing
from rollbook.db.episodes.packing import pack
from rollbook.db.jsontext import scrub
from rollbook.db.recorded import Ledger
from rollbook.db.records import Episode
from rollbook.db.records.facts import fail
from rollbook.db.records.identity import task_key_of
from rollbook.db.sql import LISTED, VOID, listed

AGENT = "agent"
"""The kind of such a run."""
COMMAND = "command"
"""In a root's metadata: what its command printed, the answer in that, and how it exited."""
UNFINISHED = "Its run ended before its command did."
_TREE = """
    WITH RECURSIVE tree (id) AS (
        SELECT ?1 UNION SELECT e.id FROM episode e JOIN tree ON e.parent = tree.id WHERE e.run = ?2)
    SELECT id FROM tree ORDER BY id"""
_WITHOUT_INDEX = "SELECT id FROM episode WHERE run = ? AND run_index IS NULL AND parent IS NULL"


def printed_answer(episode: Episode) -> str | None:
    """Returns the answer that an agent's command printed, which its model may never have said."""
    command = episode.meta.get(COMMAND) if episode.env_spec.task_set else None
    answer = command.get("answer") if isinstance(command, dict) else None
    return answer if isinstance(answer, str) else None


def episodes_of(ledger: Ledger, session: str) -> list[Episode]:
    """Returns what a session has recorded, oldest first."""
    return [ledger.load(thread.episode) for thread in ledger.threads("session = ? ORDER BY episode", session)]


def name_task(db: Database, session: str, start: Episode) -> None:
    """Puts a try that is under way under its task, where it then stays if its run is killed."""
    sql = """UPDATE episode SET task = ?, task_key = ?, attempt = ?
        WHERE parent IS NULL AND id IN (SELECT episode FROM recorded WHERE session = ?)"""
    with db.write() as connection:
        connection.run(sql, start.task and scrub(start.task), task_key_of(start), start.attempt, session)


def settle(ledger: Ledger, session: str, root: Episode, others: Sequence[Episode]) -> None:
    """Stores an ended try under its task. No later call or score can reach it."""
    ledger.run_sql("DELETE FROM waiting_score WHERE kind = 'session' AND name = ?", session)
    if root.id is None:
        storing.insert(ledger.connection, [pack(root)])
        return
    _replace(ledger, [root, *others])
    instances.inherit(ledger.connection, root.id)


def note_cut_short(ledger: Ledger, session: str) -> None:
    """Marks the ended try of a command that was not left to finish. It can still be scored."""
    for episode in episodes_of(ledger, session):
        if episode.parent is None and episode.status == "finished":
            episode.status = "truncated"
            index.remove(ledger.connection, [episode.id or 0])
            ledger.rewrite(episode)


def void_unfinished(ledger: Ledger, run_id: int) -> int:
    """Keeps a run's half-finished tries outside it, as void, and returns how many. None may be under way."""
    roots = ledger.connection.values(_WITHOUT_INDEX, run_id)
    agent = ledger.connection.value("SELECT policy FROM run WHERE id = ?", run_id)
    for root in roots:
        episodes = _outside(ledger, root, run_id)
        for episode in episodes:
            episode.policy_spec = episode.policy_spec.model_copy(
                update={"name": agent, "version": episode.policy}
            )
            episode.total_reward = episode.success = episode.env_success = None
            fail(episode, "environment", UNFINISHED)
        _replace(ledger, episodes)
    return len(roots)


def void_abandoned(db: Database) -> None:
    """Does that for the runs that were killed."""
    with db.read() as connection:
        if not _abandoned(connection):
            return
    with db.write() as connection:
        # It looks again, since a run may have been resumed meanwhile.
        for run_id in _abandoned(connection):
            void_unfinished(Ledger(db, connection), run_id)


def _abandoned(connection: Connection) -> list[int]:
    held = connection.values("SELECT run FROM job WHERE kind = ? AND owner IS NOT NULL", AGENT)
    killed = [run_id for run_id in held if not jobs.job_of_run(connection, run_id).active]
    return [run_id for run_id in killed if connection.row(_WITHOUT_INDEX, run_id)]


def free_void(db: Database, run_id: int) -> int:
    """Frees the indexes of a run's void tries. Those that were paid for or judged stay outside it, and are counted."""
    kept = 0
    with db.write() as connection:
        ledger = Ledger(db, connection)
        sql = f"SELECT id FROM episode e WHERE run = ? AND run_index IS NOT NULL AND {VOID}"
        for root in connection.values(sql, run_id):
            episodes = _outside(ledger, root, run_id)
            if episodes[0].messages or connection.row("SELECT 1 FROM judgement WHERE episode = ?", root):
                _replace(ledger, episodes)
                kept += 1
            else:
                storing.remove(connection, [root])
    return kept


def _outside(ledger: Ledger, root: int, run_id: int) -> list[Episode]:
    """Returns the episodes of a try as they are to be stored outside their run."""
    episodes = [ledger.load(episode_id) for episode_id in ledger.connection.values(_TREE, root, run_id)]
    for episode in episodes:
        episode.run = episode.run_index = None
        episode.meta["left_run"] = run_id
    return episodes


def _replace(ledger: Ledger, episodes: Sequence[Episode]) -> None:
    ids = [episode.id or 0 for episode in episodes]
    index.remove(ledger.connection, ids)
    for episode in episodes:
        ledger.rewrite(episode)
    for table in ("recorded", "recorded_call"):
        ledger.run_sql(f"DELETE FROM {table} WHERE episode IN {LISTED}", listed(ids))
