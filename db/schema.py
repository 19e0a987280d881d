"""Recognises a Rollbook database and brings it up to date."""

from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from rollbook.db.derived import keeping
from rollbook.db.errors import StorageError
from rollbook.db.migrations import progress
from rollbook.db.upkeep import remains

APPLICATION_ID = int.from_bytes(b"Roll")
_MIGRATIONS = Path(__file__).parent / "migrations"
# Read from the file names, since importing Alembic to ask would slow down every command.
REVISIONS = sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))


def stored_revision(connection: Connection, path: Path) -> str | None:
    """The file's revision, or None for an empty file. Refuses a file that is not ours to change."""
    application, objects = connection.exec_driver_sql(
        "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
    ).one()
    if application == 0 and objects == 0:
        return None
    if application != APPLICATION_ID:
        raise StorageError(
            f"{path} is another program's database, and was left as it is. Name a different file with --db."
        )
    revision: str = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
    if revision not in REVISIONS:
        raise StorageError(f"{path} was written by a newer Rollbook. Upgrade Rollbook to open it.")
    return revision


def migrate(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
    command.upgrade(config, revision)


def upgrade(connection: Connection, stored: str) -> None:
    """As `migrate`, saying how far it is."""
    later = REVISIONS[REVISIONS.index(stored) + 1 :]
    for number, revision in enumerate(later, 1):
        progress.say(f"Upgrading: step {number} of {len(later)}.")
        migrate(connection, revision)
    # No migration changes the text that is searched.
    for name in keeping.rebuild(connection, search_index=False):
        progress.say(f"Upgrading: rebuilding the {name}.")


def drop_old_pages(connection: Connection) -> None:
    """Earlier releases left what they replaced or deleted in the file's pages, and that may be a credential."""
    if remains.latest(connection) is None:
        return
    progress.say("Upgrading: writing the file anew, without its old pages.")
    try:
        connection.exec_driver_sql("VACUUM")
        is_done = not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
    except OperationalError:
        is_done = False
    if is_done:
        remains.clear(connection, remains.CREDENTIALS)
    else:
        progress.say("The upgrade is done, but the old pages are still there. Run `rollbook compact`.")
