"""The sub-agents and continued conversations that come from an episode."""

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.episodes.queries import get_episode, load_episodes
from rollbook.db.episodes.selecting import select
from rollbook.db.records import Episode
from rollbook.db.records.tries import Try
from rollbook.db.sql import IN_LINE, IS_TAKEOVER, LISTED, listed


def working_parts(db: Database, connection: Connection, root_id: int) -> list[Episode]:
    """Returns the working parts of a try, oldest first."""
    ids = connection.values("SELECT id FROM episode WHERE root = ?", root_id)
    return list(load_episodes(db, connection, ids)) if ids else []


def get_try(db: Database, root_id: int) -> Try:
    root = get_episode(db, root_id)
    with db.read() as connection:
        return Try(root, working_parts(db, connection, root_id))


def parts_and_rewritten(db: Database, where: str) -> list[int]:
    """Returns the matching episodes that come from another's conversation, or whose client changed what it sent."""
    selection = select(db, where)
    ids = db.values(
        "SELECT id FROM episode WHERE is_rewritten UNION SELECT id FROM episode WHERE root NOT NULL"
    )
    usable = f"AND e.id IN {LISTED} AND e.status IN ('finished', 'truncated')"
    return db.values(selection.sql("e.id", usable), *selection.parameters, listed(ids)) if ids else []


def has_takeovers(db: Database, where: str) -> bool:
    """Says whether a takeover matches that has steps of another player before its own."""
    ids = db.values(f"SELECT id FROM episode e WHERE branch = 'repair' AND fork_step > 0 AND {IS_TAKEOVER}")
    if not ids:
        return False
    selection = select(db, where)
    sql = selection.sql("1", f"AND e.id IN {LISTED} LIMIT 1")
    return db.row(sql, *selection.parameters, listed(ids)) is not None


def continued_elsewhere(db: Database, where: str) -> set[int]:
    """The matching episodes whose conversation goes on in one that does not match."""
    selection = select(db, where)
    sql = f"SELECT id, parent FROM episode WHERE parent IS NOT NULL AND branch IN {IN_LINE}"
    with db.read() as connection:
        if not (parents := {row.id: row.parent for row in connection.run(sql)}):
            return set()
        among = selection.sql("e.id", f"AND e.id IN {LISTED}")
        ids = listed([*parents, *parents.values()])
        matching = set(connection.values(among, *selection.parameters, ids))
    return {earlier for later, earlier in parents.items() if earlier in matching and later not in matching}
