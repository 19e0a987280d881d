"""The steps that `--mask` keeps out of training."""

from collections.abc import Container, Sequence

from rollbook.backend.analysis.poor_calls import failed_steps
from rollbook.backend.exporting.ways_out import UNMASKED
from rollbook.backend.formats.base import Chat
from rollbook.backend.formats.options import Mask
from rollbook.db.records import Episode
from rollbook.db.records.calls import calls_of
from rollbook.db.records.findings import loops

NOTES: dict[Mask, str] = {"failed-calls": "failed calls masked", "loops": "the repeats of a loop masked"}


def masked_steps(episode: Episode, masks: Sequence[Mask]) -> dict[Mask, set[int]]:
    """A reviewer's `keep` wins."""
    calls = calls_of(episode)
    found: dict[Mask, set[int]] = {}
    if "failed-calls" in masks:
        found["failed-calls"] = failed_steps(calls)
    if "loops" in masks:
        found["loops"] = {step for repeats in loops(episode, calls) for step in repeats}
    kept = {step for step, mark in episode.marks.items() if mark == "keep"}
    return {mask: steps - kept for mask, steps in found.items() if steps - kept}


def note_unmasked(chat: Chat, masks: Sequence[Mask], trained: Container[int]) -> None:
    """Notes what these masks, which are off, would have kept out of the messages that are trained on."""
    for mask, steps in masked_steps(chat.episode, masks).items():
        if any(chat.answers[step] in trained for step in steps):
            chat.notes.add(UNMASKED[mask])
