"""`rollbook`: whole episodes, with everything that reviewers said about them."""

from rollbook.backend.formats.base import Chat, Row, Writer
from rollbook.db.jsontext import encode

VERSION = 1


class Archive(Writer):
    description = "Lossless, with labels and notes"
    lossless = True

    def rows(self, chat: Chat) -> list[Row]:
        # JSON inside strings, which no loader can reshape, and in which NaN and large seeds survive.
        episode, judgements = encode(chat.episode).decode(), encode(chat.judgements()).decode()
        return [Row({"rollbook": VERSION, "episode": episode, "judgements": judgements})]
