"""Compiles a filter for a query, and first brings up to date whatever it needs that is worked out on demand."""

import threading

from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.derived.quality.stored import stale_envs
from rollbook.db.filters import Selection, compile_filter, named_datasets, needs_matches, needs_quality
from rollbook.db.recorded.attempts import void_abandoned
from rollbook.db.recorded.endings import end_abandoned
from rollbook.db.sql import IN_A_TREE

_analysing = threading.Lock()


def select(db: Database, where: str) -> Selection:
    """Call it outside any transaction, since it may write."""
    selection = compile_filter(where)
    for title in named_datasets(where):
        datasets.find(db, title)
    void_abandoned(db)
    end_abandoned(db)
    if needs_matches(where):
        catch_up(db)
    if needs_quality(where):
        analyse_stale(db)
    return selection


def has_trees(db: Database) -> bool:
    """Says whether any try has a part or a side request. Where none has, simpler queries do."""
    return db.row(f"SELECT 1 FROM episode WHERE parent > 0 AND branch IN {IN_A_TREE} LIMIT 1") is not None


def select_tries(db: Database, where: str) -> Selection:
    """Like `select`, but has each matching try once, as its root."""
    selection = select(db, where)
    return selection.tries() if has_trees(db) else selection


def analyse_stale(db: Database, most_episodes: int | None = None) -> None:
    # It brings NumPy, which most commands never need.
    from rollbook.db.derived.quality.estimation import analyse

    with _analysing:
        for env, episodes in stale_envs(db).items():
            if most_episodes is None or episodes <= most_episodes:
                analyse(db, env)
