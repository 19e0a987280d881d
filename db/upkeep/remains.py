"""Whether the file may still hold text that was deleted, such as copies that SQLite left when it moved a row."""

from rollbook.db.connection import Connection

QUERY = "SELECT value FROM setting WHERE key = 'deleted'"
CREDENTIALS = "credentials"
"""The mark when nothing remains but credentials that an upgrade has removed."""


def note_credentials(connection: Connection) -> None:
    connection.run("INSERT OR IGNORE INTO setting (key, value) VALUES ('deleted', ?)", CREDENTIALS)


def note(connection: Connection) -> None:
    connection.run("REPLACE INTO setting (key, value) VALUES ('deleted', hex(randomblob(8)))")


def latest(connection: Connection) -> str | None:
    """A mark that differs after every deletion. None when nothing remains."""
    mark: str | None = connection.value(QUERY)
    return mark


def clear(connection: Connection, mark: str | None) -> None:
    """Unless more was deleted since `mark` was read."""
    connection.run("DELETE FROM setting WHERE key = 'deleted' AND value = ?", mark)
