"""Undo, from any tab or from the command line."""

import uuid

from rollbook.backend.review.labels import reviewer_name
from rollbook.db.database import Database
from rollbook.db.judgements import undo
from rollbook.db.judgements.undo import Undone


def undo_last(db: Database, reviewer: str | None = None, key: str | None = None) -> Undone | None:
    """Take back the reviewer's last act. Sending the same `key` again takes back nothing more."""
    return undo.undo_last(db, reviewer_name(reviewer), key or uuid.uuid4().hex)


def describe_undone(undone: Undone) -> str:
    place = f"episode {undone.episode}" if undone.episodes == 1 else f"{undone.episodes:,} episodes"
    if undone.step is not None:
        place = f"step {undone.step + 1} of {place}"
    restored = " The pick before it stands again." if undone.restored else ""
    return f"Undid {_act(undone)} on {place}.{restored}"


def _act(undone: Undone) -> str:
    if undone.source == "model":
        return "the removal of models' labels"
    if undone.kind in ("note", "tag") and undone.remarks > 1:
        return f"{undone.remarks} changes of notes and tags"
    if undone.kind == "answer" and undone.value == "none":
        return "the withdrawal of an answer"
    if undone.kind in ("note", "pick"):
        return f"the {undone.kind}"
    if undone.kind == "tag" and undone.value.startswith("-"):
        return f"the removal of the tag {undone.value[1:]}"
    if undone.kind != "tag" and undone.value == "none":
        return f"the withdrawal of a {undone.kind}"
    return f"the {undone.kind} {undone.value}"
