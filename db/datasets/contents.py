"""Counts what a dataset holds, and how two differ. Neither ever changes, so each is counted once."""

from collections import Counter, defaultdict

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.jsontext import decode_own, encode
from rollbook.db.records import Json

MOST_KINDS = 20
"""A column with more values than this says nothing about a dataset's mix."""
_EPISODES = "FROM dataset_episode d CROSS JOIN episode e ON e.id = d.episode"
_MIX = f"""
    SELECT cell.key, cell.value, count(DISTINCT e.task_key), count(*) {_EPISODES}
        CROSS JOIN episode_body b ON b.id = e.id, json_each(b.meta, '$.task') cell
    WHERE d.dataset = ? AND json_type(b.meta, '$.task') = 'object' AND cell.atom IS NOT NULL GROUP BY 1, 2"""
_TASKS = "SELECT task_key FROM dataset_task WHERE dataset = ? AND split IN ('train', 'validation')"
_IDS = "SELECT episode FROM dataset_episode WHERE dataset = ?"


def summarise(connection: Connection, dataset_id: int, rows: dict[str, int]) -> Json:
    """Returns the dataset's size by split, and its episodes by source, by length and by their tasks' columns."""

    def by_split(table: str) -> dict[str, int]:
        sql = f"SELECT split, count(*) FROM {table} WHERE dataset = ? GROUP BY 1"
        return dict(connection.rows(sql, dataset_id))

    episodes, tasks = by_split("dataset_episode"), by_split("dataset_task")
    splits = {
        split: {"rows": count, "episodes": episodes.get(split, 0), "tasks": tasks.get(split, 0)}
        for split, count in rows.items()
    }
    sql = f"""
        SELECT e.env, e.policy, count(DISTINCT e.task_key) AS tasks, count(*) AS episodes {_EPISODES}
        WHERE d.dataset = ? GROUP BY 1, 2 ORDER BY 4 DESC, 1, 2"""
    return {
        "splits": splits,
        "sources": [row._asdict() for row in connection.run(sql, dataset_id)],
        "lengths": _lengths(connection, dataset_id),
        "mix": _mix(connection, dataset_id, sum(split["tasks"] for split in splits.values())),
    }


def _lengths(connection: Connection, dataset_id: int) -> list[Json]:
    """Counts the episodes by their tokens, in ranges that end at powers of two."""
    by_power: Counter[int] = Counter()
    sql = f"SELECT e.tokens, count(*) {_EPISODES} WHERE d.dataset = ? GROUP BY +e.tokens"
    for tokens, count in connection.run(sql, dataset_id):
        by_power[max(tokens - 1, 0).bit_length()] += count
    return [
        {"least": 2**power // 2 + 1 if power else 0, "most": 2**power, "episodes": count}
        for power, count in sorted(by_power.items())
    ]


def _mix(connection: Connection, dataset_id: int, tasks: int) -> dict[str, list[Json]]:
    """Only a column whose values recur sorts tasks into kinds."""
    columns: dict[str, list[Json]] = defaultdict(list)
    for column, value, of_value, episodes in connection.run(_MIX, dataset_id):
        if len(columns[column]) <= MOST_KINDS:
            columns[column].append({"value": value, "tasks": of_value, "episodes": episodes})
    return {
        column: sorted(kinds, key=lambda kind: -kind["tasks"])
        for column, kinds in columns.items()
        if len(kinds) <= min(MOST_KINDS, tasks // 2)
    }


def count_changes(db: Database, dataset_id: int, other_id: int) -> dict[str, int]:
    """Counts the tasks and episodes that a dataset has and the other lacks, and the reverse."""
    sql = "SELECT counts FROM dataset_difference WHERE dataset = ? AND other = ?"
    known = db.value(sql, dataset_id, other_id)
    if known:
        return dict(decode_own(known))
    counts = {}
    with db.read() as connection:
        for noun, query in (("tasks", _TASKS), ("episodes", _IDS)):
            only_in_first = f"SELECT count(*) FROM ({query} EXCEPT {query})"
            counts[f"added_{noun}"] = connection.value(only_in_first, dataset_id, other_id)
            counts[f"removed_{noun}"] = connection.value(only_in_first, other_id, dataset_id)
    db.change(
        "REPLACE INTO dataset_difference VALUES (?, ?, ?)", dataset_id, other_id, encode(counts).decode()
    )
    return counts
