"""Makes each frozen dataset the first version of its name, and lists and counts the episodes behind its rows."""

import re
import tomllib
from collections import Counter

from rollbook.db.connection import Connection
from rollbook.db.datasets.contents import summarise
from rollbook.db.jsontext import decode_own
from rollbook.db.migrations.task_keys import lines_of
from rollbook.db.records import Json

_RECIPE = re.compile(r"^## Recipe$.*?^(`{3,})toml\n(.*?)^\1$", re.MULTILINE | re.DOTALL)


def upgrade(connection: Connection) -> None:
    connection.run("UPDATE dataset SET is_deleted = 1 WHERE name GLOB 'deleted *'")
    connection.run("UPDATE dataset SET name = name || '@1' WHERE NOT instr(name, '@')")
    for dataset, format, where in connection.rows(
        "SELECT id, format, filter FROM dataset WHERE owner IS NULL"
    ):
        rows = _list_episodes(connection, dataset)
        recipe = {"format": format, "where": where} | _recipe(connection, dataset)
        sql = "SELECT count(*) FROM dataset_episode WHERE dataset = ? AND episode NOT IN (SELECT id FROM episode)"
        connection.update(
            "dataset",
            {"id": dataset},
            summary=summarise(connection, dataset, rows) | {"recipe": recipe},
            deleted_episodes=connection.value(sql, dataset),
        )


def _list_episodes(connection: Connection, dataset: int) -> dict[str, int]:
    """Returns how many rows each split has."""
    rows: Counter[str] = Counter()
    for origin in map(decode_own, lines_of(connection, dataset, "provenance.jsonl")):
        split = origin["file"].partition(".")[0]
        rows[split] += 1
        listed = [(dataset, int(episode), split) for episode in origin["episodes"]]
        connection.run_many("INSERT OR IGNORE INTO dataset_episode VALUES (?, ?, ?)", listed)
    return rows


def _recipe(connection: Connection, dataset: int) -> Json:
    """The first release wrote none into a card."""
    found = _RECIPE.search(b"\n".join(lines_of(connection, dataset, "README.md")).decode())
    try:
        return tomllib.loads(found[2]) if found else {}
    except tomllib.TOMLDecodeError:
        return {}
