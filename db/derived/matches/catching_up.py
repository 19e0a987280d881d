"""Writers only queue the tasks whose matches may have changed. Whoever reads matches works the queue off first."""

from rollbook.db.database import Database
from rollbook.db.derived import matches
from rollbook.db.derived.matches import pairing

_WORK_LEFT = f"SELECT EXISTS (SELECT 1 FROM unrated), EXISTS (SELECT 1 {matches.STALE_ARENAS})"


def catch_up(db: Database) -> None:
    while True:
        with db.read() as connection:
            has_tasks, has_arenas = connection.run(_WORK_LEFT).one()
        if not (has_tasks or has_arenas):
            return
        with db.write(bulk=True) as connection:
            if has_tasks:
                pairing.pair_queued(connection)
            else:
                matches.rate_stale_arenas(connection)
