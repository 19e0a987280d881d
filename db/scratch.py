"""A throwaway table on disk, for remembering millions of keys in little memory."""

import sqlite3


class Scratch:
    def __init__(self) -> None:
        # An empty name is a temporary file that SQLite removes by itself.
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._connection.execute("PRAGMA journal_mode = OFF")
        self._connection.execute("CREATE TABLE seen (key BLOB PRIMARY KEY, value) WITHOUT ROWID")

    def remember(self, key: bytes, value: str = "") -> str | None:
        """Store the value under a new key and return None, or return what the key already holds."""
        if self._connection.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, value)).rowcount:
            return None
        return str(self._connection.execute("SELECT value FROM seen WHERE key = ?", (key,)).fetchone()[0])

    def close(self) -> None:
        self._connection.close()
