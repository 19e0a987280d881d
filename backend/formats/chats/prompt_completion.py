"""`prompt-completion`: one row a step, in which only the answer is trained on."""

from collections.abc import Iterator

from rollbook.backend.formats.base import Chat, Row, SkipEpisode
from rollbook.backend.formats.chats.chat_row import ChatRow
from rollbook.backend.formats.chats.messages import Trl, trl_row
from rollbook.backend.formats.log_fields import as_context
from rollbook.backend.formats.reader import Reader, ReadResult
from rollbook.db.records import Json

MAX_TURNS = 1000


class PromptCompletionWriter(Trl):
    description = "One row a step, for TRL"

    def rows(self, chat: Chat) -> Iterator[Row]:
        targets = chat.targets()
        if len(targets) > MAX_TURNS and chat.history is None:
            raise SkipEpisode(f"over {MAX_TURNS:,} turns, each of which would repeat all before it")
        if any(at is not None and chat.messages[at].masked for at in chat.answers):
            chat.notes.add("masked steps left out")
        for at in targets:
            row = trl_row(chat, prompt=chat.prompt(at), completion=[chat.messages[at]])
            yield row._replace(trained=[len(row.messages) - 1])


class PromptCompletionReader(Reader):
    description = "TRL prompt-completion or KTO rows"

    def fits(self, document: Json) -> bool:
        return {"prompt", "completion"} <= document.keys()

    def read(self, document: Json, source: object) -> list[ReadResult]:
        row = ChatRow(document)
        prompt = as_context(row.take_turns("user", "prompt"))  # The file trains on none of its answers.
        return [row.result(row.episode(prompt + row.take_turns("assistant", "completion")))]
