"""Recognises a Rollbook database and brings it up to date."""

from importlib import import_module
from pathlib import Path

from sqlalchemy.exc import OperationalError
from sqlalchemy.schema import CreateColumn

from rollbook.db.connection import Connection
from rollbook.db.derived import keeping, reports
from rollbook.db.errors import StorageError
from rollbook.db.migrations import progress
from rollbook.db.upkeep import remains

APPLICATION_ID = int.from_bytes(b"Roll")
MIGRATIONS = {
    "0018": "first_release",
    "0019": "credentials",
    "0020": "task_keys",
    "0021": "outcomes",
    "0024": "dataset_versions",
    "0025": "ancestors",
}
"""For each revision that moved data, its module in `migrations`."""
REVISIONS = sorted(["0008", "0022", "0023", "0026", *MIGRATIONS])
"""0.1.0 wrote 0008, and 0.2.0 wrote 0018. Any change to `tables.py` needs a new one at the end."""
_MADE_ANEW = ("tally", "mean", "crowded_task", "facet", "unrated", "call", "finding", "episode_change")
"""An upgrade rebuilds these, so their shape may change freely."""
_STATEMENTS = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    "INSERT OR IGNORE INTO setting (key, value) VALUES ('identity', lower(hex(randomblob(16))))",
    "CREATE VIRTUAL TABLE IF NOT EXISTS episode_text USING fts5(text, content='', columnsize=0)",
    # A batch of an import then becomes one segment of the index, and is merged fewer times.
    f"INSERT INTO episode_text (episode_text, rank) VALUES ('hashsize', {2**23}), ('automerge', 8)",
    "DELETE FROM alembic_version",
)


def stored_revision(connection: Connection, path: Path) -> str | None:
    """The file's revision, or None for an empty file. Refuses a file that is not ours to change."""
    application, objects = connection.run(
        "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
    ).one()
    if application == 0 and objects == 0:
        return None
    if application != APPLICATION_ID:
        raise StorageError(
            f"{path} is another program's database, and was left as it is. Name a different file with --db."
        )
    revision: str = connection.value("SELECT version_num FROM alembic_version")
    if revision not in REVISIONS and revision < REVISIONS[-1]:
        raise StorageError(f"{path} was written between two releases. Open it once with Rollbook 0.2.0.")
    if revision not in REVISIONS:
        raise StorageError(f"{path} was written by a newer Rollbook. Upgrade Rollbook to open it.")
    return revision


def create(connection: Connection) -> None:
    _add_what_is_missing(connection)
    reports.create_triggers(connection)


def upgrade(connection: Connection, stored: str) -> None:
    """Every migration finds today's tables and columns beside the old ones, and drops those that it has emptied."""
    reports.drop_triggers(connection)
    for table in _MADE_ANEW:
        connection.run(f"DROP TABLE IF EXISTS {table}")
    _add_what_is_missing(connection)
    due = [name for revision, name in MIGRATIONS.items() if revision > stored]
    for number, name in enumerate(due, 1):
        progress.say(f"Upgrading: step {number} of {len(due)}.")
        import_module(f"rollbook.db.migrations.{name}").upgrade(connection)
    # A migration that changes an episode's text changes the search index with it.
    for name in keeping.rebuild(connection, search_index=False):
        progress.say(f"Upgrading: rebuilding the {name}.")
    reports.create_triggers(connection)


def _add_what_is_missing(connection: Connection) -> None:
    from rollbook.db.tables import Table  # With it comes SQLModel, which commands that only read can spare.

    Table.metadata.create_all(connection)
    for table in Table.metadata.tables.values():
        stored = {row.name for row in connection.run(f"PRAGMA table_info('{table.name}')")}
        for column in table.columns:
            if column.name not in stored:
                definition = CreateColumn(column).compile(connection)
                connection.run(f"ALTER TABLE '{table.name}' ADD COLUMN {definition}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    for statement in _STATEMENTS:
        connection.run(statement)
    connection.run("INSERT INTO alembic_version VALUES (?)", REVISIONS[-1])


def drop_old_pages(connection: Connection) -> None:
    """Earlier releases left what they replaced or deleted in the file's pages, and that may be a credential."""
    if remains.latest(connection) is None:
        return
    progress.say("Upgrading: writing the file anew, without its old pages.")
    try:
        connection.run("VACUUM")
        is_done = not connection.run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
    except OperationalError:
        is_done = False
    if is_done:
        remains.clear(connection, remains.CREDENTIALS)
    else:
        progress.say("The upgrade is done, but the old pages are still there. Run `rollbook compact`.")
