"""The protocol of a format that Rollbook writes."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Protocol

from rollbook.db.records import Episode, Json, Message, Tool


@dataclass(slots=True)
class Chat:
    """An episode as a conversation."""

    episode: Episode
    messages: list[Message]
    tools: list[Tool]


class Unfit(Exception):
    """An episode gives no row. The message is the reason, under which it is counted."""


class Writer(Protocol):
    description: str

    def rows(self, chat: Chat) -> list[Json]:
        """One row or more. Raises `Unfit` rather than write a row that the trainer would mangle."""


def up_to_last_answer(messages: list[Message]) -> list[Message]:
    """A conversation that ends on its last answer, since nothing after that is learnt."""
    for end in range(len(messages), 0, -1):
        if messages[end - 1].role == "assistant":
            return messages[:end]
    raise Unfit("no assistant turn")


def before_first_mask(messages: list[Message]) -> list[Message]:
    return list(takewhile(lambda message: not message.masked, messages))
