"""`kto`: one row a step, with the episode's label as true or false."""

from collections.abc import Iterator

from rollbook.backend.formats.base import Chat, Row, SkipEpisode
from rollbook.backend.formats.chats.prompt_completion import PromptCompletionWriter


class Kto(PromptCompletionWriter):
    description = "Steps labelled good or bad, for TRL's KTO"
    default_filter = "label:good,bad"
    learns_from_bad = True
    trainer = "KTO"

    def rows(self, chat: Chat) -> Iterator[Row]:
        if chat.episode.label not in ("good", "bad"):
            raise SkipEpisode("not labelled good or bad")
        for row in super().rows(chat):
            yield row._replace(data=row.data | {"label": chat.episode.label == "good"})
