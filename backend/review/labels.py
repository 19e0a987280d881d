"""Judging episodes."""

import getpass
import os
from collections.abc import Sequence

from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.judgements import Receipt
from rollbook.db.records import Judgement

LABELS = ("good", "bad", "unsure", "none")
MAX_NAME_LENGTH = 200
MAX_NOTE_LENGTH = 20_000


def default_reviewer() -> str:
    try:
        return os.environ.get("ROLLBOOK_REVIEWER") or getpass.getuser()
    except (KeyError, OSError):
        return "reviewer"


def label_episodes(
    db: Database,
    label: str,
    *,
    ids: Sequence[int] | None = None,
    where: str | None = None,
    reviewer: str | None = None,
    note: str = "",
    batch: str | None = None,
) -> Receipt:
    """Label the episodes that are in `ids` and match `where`. `none` withdraws the reviewer's label."""
    if label not in LABELS:
        raise RollbookError(f"'{label}' is not a label. {suggest(label, LABELS)}")
    if ids is None and where is None:
        raise RollbookError("Name the episodes to label, by their ids or by a filter.")
    reviewer = (reviewer or "").strip() or default_reviewer()
    if len(reviewer) > MAX_NAME_LENGTH or len(note) > MAX_NOTE_LENGTH:
        raise RollbookError(
            f"A name has at most {MAX_NAME_LENGTH} characters, and a note {MAX_NOTE_LENGTH:,}."
        )
    judgement = Judgement(kind="label", value=label, note=note, reviewer=reviewer)
    return judgements.append(db, judgement, ids=ids, where=where or "", batch=batch)
