"""The format of an export that names none."""

from rollbook.backend.exporting.views import needs_masks
from rollbook.backend.formats.base import Writer
from rollbook.backend.formats.options import AUTO
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.review.episodes import find_episodes
from rollbook.db.database import Database
from rollbook.db.episodes.branches import has_takeovers, parts_and_rewritten

WHOLE, BY_TURN = "messages", "prompt-completion"
WHY_BY_TURN = (
    f"The format is {BY_TURN}, with one row a reply. Some replies came after a takeover, a handoff or a rewritten "
    f"history, and the format {WHOLE} would lose them."
)
WITH_MASKS = (BY_TURN, "tokens", "axolotl", "openai")
"""The formats that can keep a turn as context only, and train on later ones."""
_READ_AT_ONCE = 200


def writer_named(name: str) -> type[Writer]:
    """Both formats that `auto` may become take the same options and filter."""
    kind: type[Writer] = WRITERS.load(WHOLE if name == AUTO else name)
    return kind


def default_format(db: Database, where: str) -> str:
    if has_takeovers(db, where):
        return BY_TURN
    ids = parts_and_rewritten(db, where)
    for start in range(0, len(ids), _READ_AT_ONCE):
        for episode in find_episodes(db, "id:" + ",".join(map(str, ids[start : start + _READ_AT_ONCE]))):
            if needs_masks(episode.messages):
                return BY_TURN
    return WHOLE
