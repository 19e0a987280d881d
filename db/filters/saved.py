"""Filters kept under a name, for everybody who uses the database."""

from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.filters import compile_filter


def saved_filters(db: Database) -> list[tuple[str, str]]:
    sql = "SELECT substr(key, 8), value FROM setting WHERE key GLOB 'filter:*' ORDER BY key"
    return [(name, where) for name, where in db.rows(sql)]


def save_filter(db: Database, name: str, where: str | None, *, replace: bool = False) -> None:
    """Without a filter, the name is forgotten. Another filter under this name is kept, unless told to `replace` it."""
    compile_filter(where or "")
    with db.write() as connection:
        old = connection.value("SELECT value FROM setting WHERE key = ?", f"filter:{name}")
        if where is not None and old not in (None, where) and not replace:
            raise RollbookError(f"There is already a filter named '{name}'. Give this one another name.")
        connection.run("DELETE FROM setting WHERE key = ?", f"filter:{name}")
        if where is not None:
            connection.run("INSERT INTO setting (key, value) VALUES (?, ?)", f"filter:{name}", where)
