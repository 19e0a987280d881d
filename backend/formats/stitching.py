"""Joins separate model calls into the conversations that they were turns of.

A call continues a conversation only if its history holds a reply that we saw produced, so two tries at one
prompt stay apart. Each reply is a training target in exactly one conversation, under the history that it had.
"""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import accumulate

from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.log_fields import as_context, ending, summed
from rollbook.backend.formats.shapes.unread import note_change
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode, Message, Tool, Unread, Usage

# Claude Code puts it before its system prompt, with a checksum that changes on every call.
BILLING_HEADER = re.compile(r"\Ax-anthropic-billing-header:.*\n*")


@dataclass(eq=False)
class ModelCall:
    request: list[Message]
    reply: Message | None = None
    tools: list[Tool] = field(default_factory=list)
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    error: str = ""
    cut_short: bool = False
    """The reply reached its limit of tokens."""
    unread: list[Unread] = field(default_factory=list)


@dataclass(eq=False)
class Conversation:
    messages: list[Message] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    continues: "Conversation | None" = None
    """The one whose reply its history holds, if the history, the model or the next turn is another."""

    def episode(self, env: str) -> Episode:
        last, counts = self.calls[-1], [vars(call.usage) for call in self.calls]
        episode = chat_episode(
            self.messages,
            env=env,
            policy=next((call.model for call in self.calls if call.model), None),
            tools=list({tool.name: tool for call in self.calls for tool in call.tools}.values()),
            usage=Usage(
                prompt_tokens=summed(counts, "prompt_tokens"),
                completion_tokens=summed(counts, "completion_tokens"),
                started_at=self.calls[0].usage.started_at,
                ended_at=last.usage.ended_at,
            ),
            unread=[part for call in self.calls for part in call.unread],
            **ending(last.error, cut_short=last.cut_short),
        )
        if any(call.tools and call.tools != episode.tools for call in self.calls):
            note_change(episode, "its calls offered different tools, and it lists them all")
        if any(message.masked for message in self.messages):
            note_change(episode, "answers that none of its own calls gave in full were masked, as context")
        return episode


def stitch(calls: list[ModelCall]) -> list[Conversation]:
    """`calls` are in time order. Their messages become those of the conversations, and may be changed."""
    stitcher = _Stitcher()
    for call in calls:
        if call.reply is not None:
            stitcher.add(call)
    # These come last, so that a failed try does not end the conversation which its retry goes on with.
    for call in calls:
        if call.reply is None and not stitcher.has_seen(call):
            stitcher.add(call)
    return stitcher.conversations


def message_key(message: Message) -> str:
    """Equal for a message and for what a client sends back of it: no reasoning, ids, key order or spacing."""
    text = BILLING_HEADER.sub("", message.content) if message.role == "system" else message.content
    calls = [(call.name, call.arguments) for call in message.tool_calls]
    images = [image.url for image in message.images]
    return digest([message.role, "".join(text.split()), calls, images], size=16)


class _Stitcher:
    def __init__(self) -> None:
        self.conversations: list[Conversation] = []
        self._requests: set[str] = set()
        self._by_history: dict[str, Conversation] = {}
        self._by_reply: dict[str, Conversation] = {}
        self._waiting: defaultdict[tuple[str, ...], deque[tuple[Conversation, int]]] = defaultdict(deque)
        """The conversations that end in a history, each with the length that it had then."""

    def has_seen(self, call: ModelCall) -> bool:
        return _histories([message_key(message) for message in call.request])[-1] in self._requests

    def add(self, call: ModelCall) -> None:
        keys = [message_key(message) for message in call.request]
        histories = _histories(keys)
        conversation = self._continued(call, histories) or self._begin(call, keys, histories)
        shared = len(conversation.messages)
        for kept, repeated in zip(conversation.messages, call.request, strict=False):
            _merge(kept, repeated)
        conversation.messages += as_context(call.request[shared:])
        conversation.calls.append(call)
        self._requests.add(histories[-1])
        if call.reply is None:
            return
        call.reply.masked = bool(call.error)
        conversation.messages.append(call.reply)
        key = message_key(call.reply)
        history = _extended(histories[-1], key)
        self._by_history[history] = self._by_reply[key] = conversation
        for name in _names(history, call.reply):
            self._waiting[name].append((conversation, len(conversation.messages)))

    def _continued(self, call: ModelCall, histories: list[str]) -> Conversation | None:
        length = next((at for at in range(len(call.request), 0, -1) if histories[at] in self._by_history), 0)
        for name in _names(histories[length], call.request[length - 1]) if length else ():
            waiting = self._waiting[name]
            while waiting and len(waiting[0][0].messages) != waiting[0][1]:
                waiting.popleft()
            if waiting and _is_same_model(waiting[0][0].calls[-1], call):
                return waiting.popleft()[0]
        return None

    def _begin(self, call: ModelCall, keys: list[str], histories: list[str]) -> Conversation:
        earlier = (
            self._by_history.get(histories[at + 1]) or self._by_reply.get(keys[at])
            for at in reversed(range(len(keys)))
        )
        self.conversations.append(Conversation(continues=next(filter(None, earlier), None)))
        return self.conversations[-1]


def _histories(keys: list[str]) -> list[str]:
    """A hash of the first 0, 1, 2, … messages."""
    return list(accumulate(keys, _extended, initial=""))


def _extended(history: str, key: str) -> str:
    return digest([history, key], size=16)


def _names(history: str, reply: Message) -> list[tuple[str, ...]]:
    """The ids of its calls tell equal replies apart, but a trace may not have them on both sides."""
    ids = [call.id for call in reply.tool_calls if call.id]
    return [(history, *ids), (history,)] if ids else [(history,)]


def _is_same_model(one: ModelCall, other: ModelCall) -> bool:
    # A failed call knows only the name that was asked for, without the date that a reply adds.
    return one.model.startswith(other.model) or not one.model if other.error else one.model == other.model


def _merge(kept: Message, repeated: Message) -> None:
    """Adds what only the repeat says."""
    kept.reasoning = kept.reasoning or repeated.reasoning
    kept.meta = repeated.meta | kept.meta
    kept.unread += [part for part in repeated.unread if part not in kept.unread]
    if kept.role == "assistant":
        # The results that follow its last turn name the ids that were sent back.
        for call, sent in zip(kept.tool_calls, repeated.tool_calls, strict=True):
            call.id = sent.id or call.id
    else:
        kept.tool_call_id = repeated.tool_call_id or kept.tool_call_id
