"""What users write and name, such as profiles. Saving one under the same name adds a version."""

import re
import time

from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode_own, encode
from rollbook.db.records import Json

_NAME = re.compile(r"\w[\w-]{0,63}")


def save(db: Database, kind: str, name: str, body: Json, *, new: bool = False) -> int:
    """Returns its version, which is the latest one if nothing has changed since.

    One that is meant to be `new` is refused if its name is in use for something else.
    """
    if not _NAME.fullmatch(name):
        raise RollbookError(f"'{name[:80]}' cannot name a {kind}. Use up to 64 letters, digits, - and _.")
    text = encode(body).decode()
    sql = "SELECT version, body FROM definition WHERE kind = ? AND name = ? ORDER BY version DESC LIMIT 1"
    with db.write() as connection:
        latest = connection.exec_driver_sql(sql, (kind, name)).first()
        if latest and latest.body == text:
            return int(latest.version)
        if latest and new:
            raise RollbookError(
                f"There is already a {kind} named '{name}'. Give this one another name, "
                "or choose that one and edit it to make its next version."
            )
        version: int = latest.version + 1 if latest else 1
        connection.exec_driver_sql(
            "INSERT INTO definition (kind, name, version, body, created_at) VALUES (?, ?, ?, ?, ?)",
            (kind, name, version, text, time.time()),
        )
    return version


def titles(db: Database, kind: str) -> list[str]:
    """Each as NAME@VERSION, with the latest version of a name first."""
    sql = "SELECT name || '@' || version FROM definition WHERE kind = ? ORDER BY name, version DESC"
    with db.read() as connection:
        return list(connection.exec_driver_sql(sql, (kind,)).scalars())


def find(db: Database, kind: str, title: str) -> Json | None:
    """By NAME@VERSION, or by NAME for the latest. The body comes with its `name` and `version`."""
    sql = (
        "SELECT name, version, body FROM definition WHERE kind = ? AND ? IN (name, name || '@' || version) "
        "ORDER BY version DESC LIMIT 1"
    )
    with db.read() as connection:
        row = connection.exec_driver_sql(sql, (kind, title)).first()
    return decode_own(row.body) | {"name": row.name, "version": row.version} if row else None


def count(db: Database) -> int:
    with db.read() as connection:
        return int(connection.exec_driver_sql("SELECT count(*) FROM definition").scalar_one())
