"""The `facet` table, which answers for episodes wherever a filter names only the columns that it counts by.

New episodes are counted in a batch at a time. Triggers follow every later change and deletion.
"""

import re
from collections.abc import Sequence

from sqlalchemy import Connection

from rollbook.db.filters import Selection
from rollbook.db.sql import LISTED, listed

_KEY = ("run", "env", "policy", "task", "status", "success", "label", "total_reward")
# A key cannot hold NULL, so an empty blob stands for it.
_STORED = ", ".join(f"coalesce({name}, x'')" for name in _KEY)
_READ = ", ".join(f"nullif({name}, x'') AS {name}" for name in _KEY)
_FRESH = f"SELECT {_STORED}, count(*) FROM episode"
_GROUPED = f"GROUP BY {', '.join(_KEY)}"
_AS_EPISODES = f"(SELECT {_READ}, episodes FROM facet) e"
_COLUMN = re.compile(r"\be\.(\w+)")


def count_in(connection: Connection, ids: Sequence[int]) -> None:
    connection.exec_driver_sql(
        f"INSERT INTO facet {_FRESH} WHERE id IN {LISTED} {_GROUPED} "
        "ON CONFLICT DO UPDATE SET episodes = episodes + excluded.episodes",
        (listed(ids),),
    )


def is_counted(selection: Selection) -> bool:
    return not selection.searches and set(_COLUMN.findall(selection.where)).issubset(_KEY)


def counting(selection: Selection, *columns: str, tail: str = "") -> str:
    """A query for these columns and then the number of episodes. They may use only the columns of `facet`."""
    if not is_counted(selection):
        return selection.sql(", ".join([*columns, "count(*)"]), tail)
    selected = ", ".join([*columns, "coalesce(sum(episodes), 0)"])
    return f"SELECT {selected} FROM {_AS_EPISODES} WHERE {selection.where} {tail}"


def count(connection: Connection, selection: Selection) -> int:
    return int(connection.exec_driver_sql(counting(selection), selection.parameters).scalar_one())


def miscounted(connection: Connection) -> int:
    """How many rows differ from a fresh count."""
    fresh, stored = f"{_FRESH} {_GROUPED}", "SELECT * FROM facet"
    sql = f"SELECT (SELECT count(*) FROM ({fresh} EXCEPT {stored})) + (SELECT count(*) FROM ({stored} EXCEPT {fresh}))"
    return int(connection.exec_driver_sql(sql).scalar_one())
