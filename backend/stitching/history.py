"""The hashes by which a request's messages are recognised, whatever the client has changed in their form."""

import re
from typing import NamedTuple

from rollbook.backend.stitching.likeness import DISTINCT_ID, gist_of
from rollbook.db.jsontext import digest, encode
from rollbook.db.recorded import StoredCall
from rollbook.db.records import Message

# Claude Code puts it before its system prompt, with a checksum that changes on every call.
BILLING_HEADER = re.compile(r"\Ax-anthropic-billing-header:.*\n*")
_HANDOFF_TOOL = re.compile(r"(?:transfer|hand_?off|hand_?over)(?:_back)?_to_", re.I)
_DISTINCT_TEXT = 200


def message_key(message: Message) -> str:
    """Returns a hash that ignores what clients change in passing: reasoning, ids, key order and spacing."""
    text = BILLING_HEADER.sub("", message.content) if message.role == "system" else message.content
    calls = [(call.name, call.arguments) for call in message.tool_calls]
    images = [image.url for image in message.images]
    return digest([message.role, "".join(text.split()), calls, images], size=16)


def hands_over(reply: Message) -> bool:
    """Says whether it calls a tool of the kind by which frameworks pass a conversation to another agent."""
    return any(_HANDOFF_TOOL.match(call.name) for call in reply.tool_calls)


class Point(NamedTuple):
    """A conversation up to and with one of its messages."""

    length: int
    history: str
    named: str
    """This hash also covers the ids of the tool calls."""
    reply: str | None
    """This one covers the message alone, if it is an answer that no other is likely to equal."""
    last: str
    """This one covers the message alone, whatever it is."""


class History:
    def __init__(self, messages: list[Message], session: str | None) -> None:
        self.messages, self.session = messages, session
        self.points = [Point(0, digest(session, size=16), "", None, "")]
        """The point after each number of messages, from none on."""
        for message in messages:
            self.points.append(self.after(message))
        self.answers = [
            point for point in reversed(self.points[1:]) if messages[point.length - 1].role == "assistant"
        ]
        """The point after each assistant turn, the latest first."""

    @property
    def end(self) -> Point:
        return self.points[-1]

    def after(self, message: Message) -> Point:
        key, ids = message_key(message), [call.id for call in message.tool_calls]
        is_distinct = len(message.content) >= _DISTINCT_TEXT or any(len(each) >= DISTINCT_ID for each in ids)
        is_known_alone = message.role == "assistant" and is_distinct
        return Point(
            self.end.length + 1,
            digest([self.end.history, key], size=16),
            digest([self.end.named or self.end.history, key, ids], size=16),
            digest([self.session, key, ids], size=16) if is_known_alone else None,
            key,
        )

    def call(self, reply: Message, episode: int, length: int) -> StoredCall:
        """Returns what is remembered of this request and its reply, with which `episode` has `length` messages."""
        end = self.after(reply)
        return StoredCall(
            episode=episode,
            length=length,
            asked=self.end.history,
            history=end.history,
            named=end.named,
            thought=digest(reply.reasoning),
            reply=end.reply,
            call_ids=encode([call.id for call in reply.tool_calls]).decode(),
            prompted_by=self.end.last,
            gist=gist_of(reply),
            hands_over=hands_over(reply),
        )
