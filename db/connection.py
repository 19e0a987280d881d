"""A connection with one method for each shape of answer. Parameters follow the SQL as arguments."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import CursorResult

from rollbook.db.jsontext import encode, scrub


class Connection(sqlalchemy.Connection):
    def run(self, sql: str, *parameters: Any) -> "CursorResult[*tuple[Any, ...]]":
        """Its rows are read only as they are asked for."""
        return self.exec_driver_sql(sql, parameters)

    def run_many(self, sql: str, parameters: Any) -> None:
        """Runs the statement once for each of the `parameters`, of which there may be none."""
        if parameters:
            self.exec_driver_sql(sql, parameters)

    def rows(self, sql: str, *parameters: Any) -> Sequence[Any]:
        return self.run(sql, *parameters).all()

    def row(self, sql: str, *parameters: Any) -> Any:
        return self.run(sql, *parameters).first()

    def values(self, sql: str, *parameters: Any) -> list[Any]:
        """Returns the first column."""
        return list(self.run(sql, *parameters).scalars().all())

    def value(self, sql: str, *parameters: Any) -> Any:
        """Returns the first column of the first row, or None."""
        return self.run(sql, *parameters).scalar()

    def insert(self, table: str, **columns: Any) -> int:
        """Returns the new row's id."""
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return self.run(sql, *map(_storable, columns.values())).lastrowid

    def update(self, table: str, key: dict[str, Any], **columns: Any) -> int:
        """Changes the rows that have the values in `key`, and returns how many they are."""
        assignments = ", ".join(f"{name} = ?" for name in columns)
        matches = " AND ".join(f"{name} = ?" for name in key)
        values = map(_storable, [*columns.values(), *key.values()])
        return self.run(f"UPDATE {table} SET {assignments} WHERE {matches}", *values).rowcount


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return encode(value).decode()
    return scrub(value) if isinstance(value, str) else value
