"""Works the estimates out when something asks for them, and the episodes have changed since."""

import threading

from rollbook.db.database import Database
from rollbook.db.derived.quality import stale_envs
from rollbook.db.filters import needs_quality
from rollbook.db.recorded.endings import end_abandoned

_analysing = threading.Lock()


def refresh_for(db: Database, where: str) -> None:
    """Bring the estimates up to date if the filter uses them, and end the episodes of a recorder that was killed."""
    end_abandoned(db)
    if needs_quality(where):
        analyse_stale(db)


def analyse_stale(db: Database, most_episodes: int | None = None) -> None:
    from rollbook.backend.analysis.quality.estimation import (
        analyse,  # It brings NumPy, which most commands never need.
    )

    with _analysing:
        for env, episodes in stale_envs(db).items():
            if most_episodes is None or episodes <= most_episodes:
                analyse(db, env)
