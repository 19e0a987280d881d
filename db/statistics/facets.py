"""What the episodes that match a filter are made of."""

from collections import Counter

from rollbook.db.database import Database
from rollbook.db.derived import counts
from rollbook.db.episodes.selecting import select
from rollbook.db.filters.keys import TAGS
from rollbook.db.sql import NO_SIDE

BINS = 20
_FACETS = {
    "label": f"coalesce(e.label, iif({NO_SIDE}, 'none', NULL))",
    "env": "e.env",
    "policy": "e.policy",
    "task": "e.task",
    "status": "e.status",
    "success": f"CASE WHEN e.success THEN 'true' WHEN NOT e.success THEN 'false' WHEN {NO_SIDE} THEN 'unknown' END",
}
_BESIDE = {
    "tag": f"SELECT episode, fold_case(tag) AS value FROM ({TAGS})",
    "finding": "SELECT episode, kind AS value FROM finding",
    "failed-tool": "SELECT episode, tool AS value FROM call WHERE failed",
}


def facets(db: Database, where: str, most: int = 12) -> dict[str, list[tuple[str, int]]]:
    """For each filter key, its commonest values with their counts."""
    selection = select(db, where)
    found: dict[str, Counter[str]] = {key: Counter() for key in (*_FACETS, *_BESIDE)}
    groups = ", ".join(str(place + 1) for place in range(len(_FACETS)))
    with db.read() as connection:
        sql = counts.counting(selection, *_FACETS.values(), tail=f"GROUP BY {groups}")
        for *values, count in connection.run(sql, *selection.parameters):
            for key, value in zip(_FACETS, values, strict=True):
                if value is not None:
                    found[key][value] += count
        if counts.is_counted(selection):
            matches = f"EXISTS ({selection.sql('1', 'AND e.id = episode')})"
        else:
            matches = f"+episode IN ({selection.sql('e.id')})"
        for key, pairs in _BESIDE.items():
            sql = f"SELECT value, count(DISTINCT episode) FROM ({pairs}) WHERE {matches} GROUP BY 1"
            for value, count in connection.run(sql, *selection.parameters):
                found[key][value] = count
    return {key: values.most_common(most) for key, values in found.items() if values}


def return_histogram(db: Database, where: str) -> list[tuple[float, float, int]]:
    """For each bin that holds any: its lowest return, its highest, and its count."""
    selection, ends = select(db, where), ("min(e.total_reward)", "max(e.total_reward)")
    with db.read() as connection:
        low, high, _ = connection.run(counts.counting(selection, *ends), *selection.parameters).one()
        if low is None:
            return []
        # In halves, since the distance between two floats may be too large for one.
        tail = "AND e.total_reward IS NOT NULL GROUP BY round((e.total_reward / 2 - ?) / ?) ORDER BY 1"
        parameters = (*selection.parameters, low / 2, (high / 2 - low / 2) / BINS or 1)
        return list(map(tuple, connection.run(counts.counting(selection, *ends, tail=tail), *parameters)))
