"""The tree of a try, as Review shows it."""

from collections import defaultdict
from collections.abc import Sequence

from rollbook.db.database import Database
from rollbook.db.episodes.queries import summaries
from rollbook.db.records import LINE_BRANCHES, Json
from rollbook.db.sql import IN_A_TREE, LISTED, listed

_IN_TREES = f"""
    SELECT id FROM episode e WHERE id IN {LISTED} AND (
        branch IN {IN_A_TREE} OR EXISTS (SELECT 1 FROM episode WHERE parent = e.id AND branch IN {IN_A_TREE}))"""


def trees_of(db: Database, ids: Sequence[int]) -> dict[int, list[Json]]:
    """Returns the tree of each episode that is not alone in its try."""
    trees: dict[int, list[Json]] = {}
    for episode_id in db.values(_IN_TREES, listed(ids)):
        if episode_id not in trees:
            tree = _in_reading_order(list(summaries(db, f"try:{episode_id} sort:id-asc")))
            trees |= {line["id"]: tree for line in tree}
    return {episode_id: trees[episode_id] for episode_id in ids if len(trees.get(episode_id, [])) > 1}


def root_of(db: Database, episode_id: int) -> int:
    """Returns the episode itself, unless it is a working part."""
    return int(db.value("SELECT root FROM episode WHERE id = ?", episode_id) or episode_id)


def labels_in_try(db: Database, root_id: int) -> dict[int, str | None]:
    """Returns the effective label of a root and of each of its working parts."""
    return dict(db.rows("SELECT id, label FROM episode WHERE id = ?1 OR root = ?1", root_id))


def _in_reading_order(lines: list[Json]) -> list[Json]:
    """After an episode comes what it asked for, one `depth` further in, and then what carries it on."""
    ids = {line["id"] for line in lines}
    children = defaultdict(list)
    due = []
    for line in lines:
        if line["parent"] in ids:
            children[line["parent"]].append(line)
        else:
            due.append(line | {"depth": 0})
    ordered = []
    while due:
        line = due.pop()
        ordered.append(line)
        below = sorted(children[line["id"]], key=lambda child: child["branch"] in LINE_BRANCHES)
        for child in reversed(below):
            due.append(child | {"depth": line["depth"] + (child["branch"] not in LINE_BRANCHES)})
    return ordered
