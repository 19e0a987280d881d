"""The `facet` table, which answers for episodes wherever a filter names only the columns that it counts by."""

import re

from rollbook.db.connection import Connection
from rollbook.db.filters import Selection

_KEY = ("run", "env", "policy", "task", "status", "success", "label", "total_reward", "branch")
# A key cannot hold NULL, so an empty blob stands for it.
_STORED = ", ".join(f"coalesce({name}, x'')" for name in _KEY)
_READ = ", ".join(f"nullif({name}, x'') AS {name}" for name in _KEY)
_AS_EPISODES = f"(SELECT {_READ}, episodes FROM facet) e"
_COLUMN = re.compile(r"\be\.(\w+)")


def follow(connection: Connection) -> None:
    columns = ", ".join(_KEY)
    was = "FROM episode_change WHERE status IS NOT NULL"
    connection.run(f"""
        INSERT INTO facet SELECT {_STORED}, sum(sign) FROM (
            SELECT {columns}, 1 AS sign FROM episode WHERE id IN (SELECT id FROM episode_change)
            UNION ALL SELECT {columns}, -1 {was})
        GROUP BY {columns} HAVING sum(sign) != 0
        ON CONFLICT DO UPDATE SET episodes = episodes + excluded.episodes""")
    connection.run(f"DELETE FROM facet WHERE ({columns}) IN (SELECT {_STORED} {was}) AND episodes = 0")


def rebuild(connection: Connection) -> None:
    connection.run("DELETE FROM facet")
    connection.run(f"INSERT INTO facet SELECT {_STORED}, count(*) FROM episode GROUP BY {', '.join(_KEY)}")


def is_counted(selection: Selection) -> bool:
    return not selection.searches and set(_COLUMN.findall(selection.where)).issubset(_KEY)


def counting(selection: Selection, *columns: str, tail: str = "") -> str:
    """A query for these columns and then the number of episodes. They may use only the columns of `facet`."""
    if not is_counted(selection):
        return selection.sql(", ".join([*columns, "count(*)"]), tail)
    selected = ", ".join([*columns, "coalesce(sum(episodes), 0)"])
    return f"SELECT {selected} FROM {_AS_EPISODES} WHERE {selection.where} {tail}"


def count(connection: Connection, selection: Selection) -> int:
    return int(connection.value(counting(selection), *selection.parameters))
