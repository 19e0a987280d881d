"""`rollbook undo`."""

from rollbook.backend.cli.common import ReviewerOption, open_db, say
from rollbook.db.errors import RollbookError


def undo(reviewer: ReviewerOption = None) -> None:
    """Take back your last label, tag, note, mark or pick, wherever you made it."""
    from rollbook.backend.review.labels import reviewer_name
    from rollbook.backend.review.undo import describe_undone, undo_last

    with open_db() as database:
        undone = undo_last(database, reviewer)
    if undone is None:
        raise RollbookError(f"{reviewer_name(reviewer)} has nothing to undo. --reviewer names somebody else.")
    say(describe_undone(undone))
