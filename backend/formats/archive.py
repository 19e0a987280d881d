"""`rollbook`: whole episodes, with everything that reviewers said about them."""

from rollbook.backend.formats.base import Chat, Row, Writer
from rollbook.db.jsontext import encode
from rollbook.db.records import Episode

VERSION = 1
PLACE = ("id", "run", "run_index", "parent", "match")
ORIGIN = "rollbook_origin"
"""The metadata key under which an imported episode keeps its first place, which is what it exports."""


class Archive(Writer):
    description = "Lossless, with labels and notes"
    lossless = True

    def rows(self, chat: Chat) -> list[Row]:
        # JSON inside strings, which no loader can reshape, and in which NaN and large seeds survive.
        episode, judgements = (
            encode(_at_its_origin(chat.episode)).decode(),
            encode(chat.judgements()).decode(),
        )
        return [Row({"rollbook": VERSION, "episode": episode, "judgements": judgements})]


def _at_its_origin(episode: Episode) -> Episode:
    meta = dict(episode.meta)
    origin = meta.pop(ORIGIN, None)
    if not isinstance(origin, dict) or origin.keys() != set(PLACE):
        return episode
    return episode.model_copy(update=origin | {"meta": meta})
