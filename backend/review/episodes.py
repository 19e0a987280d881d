"""How `Book`, pages and commands reach stored episodes.

Some filter keys use the estimates of move quality, which these functions bring up to date first.
"""

from collections.abc import Iterator

from rollbook.backend.analysis.quality.freshness import refresh_for
from rollbook.backend.core.wording import plural
from rollbook.db.database import Database
from rollbook.db.episodes import deletion, queries, success
from rollbook.db.episodes.deletion import delete_run as delete_run
from rollbook.db.episodes.queries import SUMMARY_FIELDS as SUMMARY_FIELDS
from rollbook.db.episodes.queries import count_labels as count_labels
from rollbook.db.episodes.queries import get_episode as get_episode
from rollbook.db.episodes.queries import last_change as last_change
from rollbook.db.episodes.queries import standing as standing
from rollbook.db.filters import compile_filter
from rollbook.db.records import Episode, Json
from rollbook.db.statistics import facets
from rollbook.db.statistics.grouping import agent_envs as agent_envs
from rollbook.db.statistics.grouping import is_agent_run as is_agent_run


def find_episodes(db: Database, where: str = "", *, best_first: bool = False) -> Iterator[Episode]:
    refresh_for(db, where)
    return queries.find_episodes(db, where, best_first=best_first)


def count_episodes(db: Database, where: str = "", *, as_listed: bool = False) -> int:
    """With `as_listed`, by the estimates that a list on the screen was made with."""
    if not as_listed:
        refresh_for(db, where)
    return queries.count_episodes(db, where)


def summaries(
    db: Database, where: str = "", *, after: int | None = None, limit: int | None = None
) -> Iterator[Json]:
    """A list's later pages go by the estimates of its first, so that its order holds."""
    if not after:
        refresh_for(db, where)
    return queries.summaries(db, where, after=after, limit=limit)


def breakdown(db: Database, where: str) -> Json:
    """The commonest values of the main filter keys, and a histogram of the returns."""
    refresh_for(db, where)
    return {"facets": facets.facets(db, where), "returns": facets.return_histogram(db, where)}


def without_later_episodes(db: Database, where: str) -> str:
    """The filter, less whatever a live run adds from now on."""
    compile_filter(where)  # By itself first, since a last OR would take the added term for its own.
    return f"{where} id<={queries.newest_id(db)}"


def delete_episodes(db: Database, where: str, expected: int | None = None) -> int:
    refresh_for(db, where)
    return deletion.delete_episodes(db, where, expected)


def deletion_notice(db: Database) -> str:
    """Empty unless episodes that were deleted are still there."""
    if not (left := deletion.count_unfinished(db)):
        return ""
    return (
        f"A deletion has {plural(left, 'episode')} left. If it was killed, `rollbook compact` deletes them."
    )


def search_notice(db: Database, where: str) -> str:
    """Empty unless the filter searches for words, which running episodes are not indexed by."""
    if not compile_filter(where).searches or not (running := count_episodes(db, "status:running")):
        return ""
    return f"Episodes that have not ended are not searched: {running:,}. See: rollbook ls status:running"


def apply_success_rule(db: Database, rule: str | None, where: str) -> tuple[int, int]:
    """Returns how many succeeded, and how many were changed. None puts back their first verdicts."""
    refresh_for(db, where)
    return success.apply_rule(db, rule, where)
