"""Takes the text of deleted episodes out of the file. SQLite itself overwrites the rows that are deleted."""

from collections.abc import Iterable

from sqlalchemy import Connection

from rollbook.db.database import Database
from rollbook.db.derived import index, quality

# Other processes remember specs by id, so an id is never given out again.
_EMPTY_SPECS = """
    UPDATE spec SET digest = 'deleted ' || id, body = '{}'
    WHERE id NOT IN (SELECT env_spec FROM episode UNION SELECT policy_spec FROM episode)"""


def erase(db: Database, envs: Iterable[str]) -> None:
    """Removes what still quotes the episodes that were deleted from these environments."""
    quality.forget_moves(db, envs)
    with db.write(bulk=True) as connection:
        empty_unused_specs(connection)
    index.purge(db)
    db.empty_log()


def empty_unused_specs(connection: Connection) -> None:
    connection.exec_driver_sql(_EMPTY_SPECS)
