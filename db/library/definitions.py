"""What users save under a name, such as profiles. Saving under the same name adds a version."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jsontext import decode_own, encode, scrub
from rollbook.db.records import Json

Saved = TypeVar("Saved")
LIBRARY_CHANGES = "library changes"
_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class Library(Generic[Saved]):
    """The saved things of one kind. A title is NAME@VERSION, or NAME for the latest version."""

    kind: str
    read: Callable[[Json], Saved]
    """Makes one from its stored body, which comes with its `name` and `version`."""
    how_to_add: str = ""
    allows_dots: bool = False
    """Where a file may be named in a title's place, a dot tells the two apart."""

    def save(
        self,
        db: Database,
        name: str,
        body: Json,
        *,
        new: bool = False,
        along: Callable[[Connection, int], None] | None = None,
    ) -> int:
        """Returns its version, which is the latest one if nothing has changed since.

        One that is meant to be `new` is refused if its name is in use for something else.
        `along` is given the version, and stores what must be there together with it.
        """
        self.need_name(name)
        text = encode(body).decode()
        sql = "SELECT version, body FROM definition WHERE kind = ? AND name = ? ORDER BY version DESC LIMIT 1"
        with db.write() as connection:
            latest = connection.row(sql, self.kind, name)
            is_changed = not latest or latest.body != text
            if latest and is_changed and new:
                raise RollbookError(
                    f"There is already a {self.kind} named '{name}'. Give this one another name, "
                    "or choose that one and edit it to make its next version."
                )
            version: int = latest.version + is_changed if latest else 1
            if is_changed:
                connection.insert(
                    "definition",
                    kind=self.kind,
                    name=name,
                    version=version,
                    body=text,
                    created_at=time.time(),
                )
            if along:
                along(connection, version)
        return version

    def need_name(self, name: str) -> None:
        if not _NAME.fullmatch(name) or ("." in name and not self.allows_dots):
            signs = "dots, - and _" if self.allows_dots else "- and _"
            raise RollbookError(
                f"'{name[:80]}' cannot name a {self.kind}. Use up to 64 letters, digits, {signs}."
            )

    def titles(self, db: Database) -> list[str]:
        """Lists them by name, with the latest version of a name first."""
        sql = "SELECT name || '@' || version FROM definition WHERE kind = ? ORDER BY name, version DESC"
        return db.values(sql, self.kind)

    def find(self, db: Database, title: str) -> Saved | None:
        sql = (
            "SELECT name, version, body FROM definition WHERE kind = ? AND ? IN (name, name || '@' || version) "
            "ORDER BY version DESC LIMIT 1"
        )
        row = db.row(sql, self.kind, scrub(title))
        if row is None:
            return None
        return self.read(decode_own(row.body) | {"name": row.name, "version": row.version})

    def get(self, db: Database, title: str) -> Saved:
        found = self.find(db, title)
        if found is None:
            raise RollbookError(not_found(self.kind, title, self.titles(db), self.how_to_add))
        return found

    def versions(self, db: Database, name: str) -> list[Saved]:
        """Returns every version of a name, the latest first."""
        return [self.get(db, title) for title in self.titles(db) if title.startswith(f"{name}@")]


def not_found(kind: str, title: str, known: Iterable[str], how_to_add: str = "") -> str:
    """Says that a title is unknown, and offers the nearest one, or the way to add the first."""
    choices = list(known)
    advice = suggest(title, choices) if choices else how_to_add
    return f"There is no {kind} '{title[:80]}'. {advice}"


def note_change(connection: Connection) -> None:
    """Tells pages that filters may now match other episodes, although none of those has changed."""
    sql = "INSERT INTO setting VALUES (?, 1) ON CONFLICT DO UPDATE SET value = value + 1"
    connection.run(sql, LIBRARY_CHANGES)


def count(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM definition"))
