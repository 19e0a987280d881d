"""Judging episodes: labels, notes, tags and marks on steps."""

import getpass
import os
import re
from collections.abc import Sequence

from rollbook.backend.core.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.episodes.queries import summaries
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jsontext import scrub
from rollbook.db.judgements import Receipt
from rollbook.db.records import Judgement

LABELS = ("good", "bad", "unsure", "none")
MARKS = ("skip", "keep", "none")


def default_reviewer() -> str:
    try:
        return os.environ.get("ROLLBOOK_REVIEWER") or getpass.getuser()
    except (KeyError, OSError):
        return "reviewer"


def reviewer_name(given: str | None) -> str:
    name = (given or "").strip() or default_reviewer()
    if len(name) > MAX_NAME_LENGTH:
        raise RollbookError(f"A reviewer's name has at most {MAX_NAME_LENGTH} characters.")
    return name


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
    """`none` withdraws the reviewer's label."""
    judgement = Judgement(kind="label", value=label, note=note, reviewer=reviewer_name(reviewer))
    return record(db, judgement, ids=ids, where=where, batch=batch)


def record(
    db: Database,
    judgement: Judgement,
    *,
    ids: Sequence[int] | None = None,
    where: str | None = None,
    batch: str | None = None,
) -> Receipt:
    """Check a judgement, and give it to the episodes that are in `ids` and match `where`."""
    if ids is None and where is None:
        raise RollbookError("Name the episodes, by their ids or by a filter.")
    judgement = _checked(judgement)
    if judgement.kind == "mark":
        _need_step(db, ids, judgement.step)
    return judgements.append(db, judgement, ids=ids, where=where or "", batch=batch)


def record_remarks(
    db: Database, episode_id: int, note: str, tags: Sequence[str], reviewer: str | None, batch: str
) -> None:
    """Stores a note and changes of tags as one act, which one undo takes back."""
    name = scrub(reviewer_name(reviewer))
    said = [Judgement(kind="note", note=scrub(note), reviewer=name)] if note else []
    said += [Judgement(kind="tag", value=scrub(tag), reviewer=name) for tag in tags]
    judgements.append_together(db, episode_id, list(map(_checked, said)), batch)


def _checked(judgement: Judgement) -> Judgement:
    if judgement.kind == "tag":
        # Pages draw a tag with a # before it, so people type one.
        judgement = judgement.model_copy(update={"value": judgement.value.lstrip("#")})
    kind, value = judgement.kind, judgement.value
    if len(judgement.note) > MAX_NOTE_LENGTH:
        raise RollbookError(f"A note has at most {MAX_NOTE_LENGTH:,} characters.")
    if (choices := {"label": LABELS, "mark": MARKS}.get(kind)) and value not in choices:
        raise RollbookError(f"'{value}' is not a {kind}. {suggest(value, choices)}")
    if kind == "tag" and not re.fullmatch(r"-?[^\s,-][^\s,]{0,59}", value):
        raise RollbookError("A tag is one word of up to 60 characters. A minus before it removes it.")
    return judgement


def remove_model_labels(
    db: Database,
    where: str,
    *,
    model: str | None = None,
    reviewer: str | None = None,
    batch: str | None = None,
) -> Receipt:
    """The labels stay in the history, so an undo or the same judge brings them back at no cost."""
    name = reviewer_name(reviewer)
    return judgements.withdraw_model_labels(db, name, where=where, model=model, batch=batch)


def _need_step(db: Database, ids: Sequence[int] | None, step: int | None) -> None:
    if not ids or len(ids) > 1 or step is None or step < 0:
        raise RollbookError("A mark goes on one step of one episode.")
    for summary in summaries(db, f"id:{ids[0]}"):
        if step >= summary["steps"]:
            raise RollbookError(f"Episode {ids[0]} has no step {step + 1}.")
