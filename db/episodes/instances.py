"""What is stored about a run's seeds, and what changes once its server is seen to ignore them."""

from rollbook.db.database import Database
from rollbook.db.derived import matches, tallies
from rollbook.db.episodes.success import note_change
from rollbook.db.jsontext import decode, scrub
from rollbook.db.sql import VISIBLE

_SHARED_STARTS = f"""
    SELECT json_group_array(id) FROM episode e
    WHERE instance IN (SELECT instance FROM episode WHERE run = ?1) AND env = (SELECT env FROM run WHERE id = ?1)
        AND seat = '' AND seed IS NOT NULL AND parent IS NULL AND status != 'running' AND {VISIBLE}
    GROUP BY seed, task, rules HAVING count(*) > 1 AND max(run = ?1) LIMIT ?2"""


def shared_starts(db: Database, run_id: int, limit: int) -> list[list[int]]:
    """Groups of episodes that began with the same reset arguments as one of this run's."""
    with db.read() as connection:
        return [decode(ids) for ids in connection.exec_driver_sql(_SHARED_STARTS, (run_id, limit)).scalars()]


def note_seeds_ignored(db: Database, run_id: int, evidence: str) -> None:
    """Each game that the run has stored becomes an instance of its own, and is no longer rated against others."""
    with db.write() as connection:
        connection.exec_driver_sql(
            "UPDATE run SET plan = json_set(plan, '$.seeds_ignored', ?) WHERE id = ?",
            (scrub(evidence), run_id),
        )
        ids = connection.exec_driver_sql("SELECT id FROM episode WHERE run = ?", (run_id,)).scalars().all()
        if not ids:
            return
        tallies.count_in(connection, ids, -1)
        connection.exec_driver_sql(
            "UPDATE episode SET instance = instance || '#' || run || '/' || run_index, attempt = 0 WHERE run = ?",
            (run_id,),
        )
        tallies.count_in(connection, ids, +1)
        matches.remove_comparisons(connection, ids)
        note_change(connection)
    matches.rate_stale_arenas(db)
