"""Shows two episodes of one task side by side, and stores which is better."""

from rollbook.backend.core.observations import first_difference
from rollbook.db.database import Database
from rollbook.db.episodes.branches import get_try
from rollbook.db.episodes.queries import get_episode, summaries
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.judgements.picks import picks_of, store_pick
from rollbook.db.records import Episode, Json

MAX_RIVALS = 30


def rivals(db: Database, episode_id: int, beside: int | None = None) -> list[Json]:
    """Returns the task's other episodes, each with its first difference and the picks that stand.

    The episode `beside` comes first, whatever it is, and then those that differ.
    """
    own = get_try(db, episode_id).whole()
    where = f"task-key:{own.task_key} -try:{own.id} status:finished,truncated"
    # A part is set beside its like in other tries.
    where += f" branch:{own.branch}" if own.root or own.branch == "side" else " root:none -branch:probe,side"
    if own.seat:
        where += f" seat:{quote(own.seat)}"
    others = [row["id"] for row in summaries(db, where, limit=MAX_RIVALS) if row["id"] != beside]
    picks = picks_of(db, episode_id)
    found = [
        {
            "id": other.id,
            "difference": first_difference(own, other),
            "picks": [pick._asdict() for pick in picks if pick.other == other.id],
        }
        for other in (get_try(db, other_id).whole() for other_id in filter(None, [beside, *others]))
        if other.id == beside or _comparable(own, other)
    ]
    return sorted(found, key=lambda rival: (rival["id"] != beside, rival["difference"] is None))


def pick(db: Database, left: int, right: int, score: float, reviewer: str, batch: str) -> None:
    """`score` is the left episode's: 1 if it is better, 0.5 if they are equal, 0 if it is worse."""
    if left == right or not _comparable(get_episode(db, left), get_episode(db, right)):
        raise RollbookError("Only two ended episodes of one task, neither an error, can be compared.")
    store_pick(db, left, right, score, reviewer, batch)


def _comparable(one: Episode, other: Episode) -> bool:
    same = (one.task_key, one.seat) == (other.task_key, other.seat)
    return same and {one.status, other.status} <= {"finished", "truncated"}
