"""Takes the text of deleted episodes out of the file. SQLite itself overwrites the rows that are deleted."""

from collections.abc import Iterable

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived import index
from rollbook.db.derived.quality.stored import forget_moves

PAGES_A_WRITE = 100
# Other processes remember specs by id, so an id is never given out again.
_EMPTY_SPECS = """
    UPDATE spec SET digest = 'deleted ' || id, body = '{}'
    WHERE id NOT IN (SELECT env_spec FROM episode UNION SELECT policy_spec FROM episode)"""


def erase(db: Database, envs: Iterable[str]) -> None:
    """Removes what still quotes the episodes that were deleted from these environments."""
    forget_moves(db, envs)
    with db.write(bulk=True) as connection:
        empty_unused_specs(connection)
        connection.run("DELETE FROM judging WHERE env NOT IN (SELECT env FROM facet)")
    purge_index(db)
    db.empty_log()


def purge_index(db: Database) -> None:
    """Merges the search index into one piece, in short writes. Until then, a deleted entry's words are only marked.

    FTS5's own `secure-delete` would make the file unreadable for any SQLite before 3.42.
    """
    with db.write() as connection:
        if connection.row("SELECT 1 FROM setting WHERE key = ?", index.STALE):
            index.rebuild(connection)
    # A negative count starts a merge of every piece, and a positive one goes on with it.
    pages = -PAGES_A_WRITE
    while _merge(db, pages):
        pages = PAGES_A_WRITE


def _merge(db: Database, pages: int) -> bool:
    """Returns whether there was anything to merge. The command itself counts as one change."""
    changes = "SELECT total_changes()"
    with db.write(bulk=True) as connection:
        before: int = connection.value(changes)
        connection.run("INSERT INTO episode_text (episode_text, rank) VALUES ('merge', ?)", pages)
        after: int = connection.value(changes)
    return after - before > 1


def empty_unused_specs(connection: Connection) -> None:
    connection.run(_EMPTY_SPECS)
