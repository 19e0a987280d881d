"""Joins the model calls of a trace into the conversations that they were turns of."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from rollbook.backend.stitching import turns
from rollbook.backend.stitching.history import History, Point, message_key
from rollbook.backend.stitching.links import Link, branch_after, find_link
from rollbook.db.recorded import NEAR_CALLS, StoredCall
from rollbook.db.records import Branch, Message, Tool, Unread, Usage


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
    """The one whose reply its history holds, if the agent, the model or the next turn is another."""
    branch: Branch | None = None
    tools: list[Tool] = field(default_factory=list)

    def takes(self, call: ModelCall) -> bool:
        return _is_same_model(self.calls[-1], call) and not turns.redefines(self.tools, call.tools)

    def add(self, call: ModelCall, link: Link | None) -> None:
        reply = call.reply or Message(role="assistant")
        if not (self.calls and link):
            self.messages += map(turns.as_context, call.request)
        elif link.earlier is None and self.messages[-1].context is None:
            for kept, repeated in zip(self.messages, call.request, strict=False):
                _merge(kept, repeated)
            self.messages += map(turns.as_context, call.request[link.length :])
        else:
            self.messages += turns.context_for(self.messages, call.request, link.length, reply)
        if call.tools:  # A tracer may leave them out of some spans.
            replies = [each.reply for each in self.calls if each.reply and each.tools]
            self.tools = turns.offer(self.tools, replies, reply, call.tools)
        self.calls.append(call)
        if call.reply:
            call.reply.masked = call.reply.masked or bool(call.error)
            self.messages.append(call.reply)


def stitch(calls: list[ModelCall]) -> list[Conversation]:
    """`calls` are in time order. Their messages become those of the conversations, and may be changed."""
    stitcher = _Stitcher()
    # Failed calls come last, so that one does not end the conversation which its retry goes on with.
    for call in sorted(calls, key=lambda call: call.reply is None):
        stitcher.add(call)
    return stitcher.conversations


class _Stitcher:
    """It is also the `Calls` that `find_link` searches. A call's `episode` is the index of its conversation."""

    def __init__(self) -> None:
        self.conversations: list[Conversation] = []
        self._requests: set[str] = set()
        self._calls: list[StoredCall] = []
        self._ids_by: defaultdict[tuple[str, str | None], list[int]] = defaultdict(list)

    def add(self, call: ModelCall) -> None:
        history = History(call.request, None)
        if call.reply is None and history.end.history in self._requests:
            return  # It failed, and was tried again.
        self._requests.add(history.end.history)
        link = find_link(self, history)
        earlier = link.call if link else self.call_by("reply", [point.last for point in history.answers])
        number, conversation = len(self.conversations), Conversation()
        if earlier:
            parent = self.conversations[earlier.episode]
            branch = link and branch_after(link, call.request, call.tools != parent.calls[-1].tools)
            if link and link.call.is_last and not branch and parent.takes(call):
                number, conversation = earlier.episode, parent
                self._calls[earlier.id or 0] = earlier._replace(is_last=False)
            else:
                conversation.continues, conversation.branch = parent, branch or "continuation"
        if not conversation.calls:
            self.conversations.append(conversation)
        conversation.add(call, link)
        if call.reply is not None:
            stored = history.call(call.reply, number, len(conversation.messages))
            # In one trace, a short reply is known too.
            stored = stored._replace(id=len(self._calls), reply=message_key(call.reply))
            for column in ("asked", "history", "named", "reply"):
                self._ids_by[column, getattr(stored, column)].append(len(self._calls))
            self._calls.append(stored)

    def last_calls_with(self, history: str, named: str, thought: str) -> list[StoredCall]:
        calls = [self._calls[at] for at in self._ids_by["history", history] if self._calls[at].is_last]
        return sorted(calls, key=lambda call: (call.named != named, call.thought != thought))[:2]

    def call_by(self, column: str, values: Sequence[str]) -> StoredCall | None:
        return next((self._calls[ids[-1]] for value in values if (ids := self._ids_by[column, value])), None)

    def last_calls_near(self, history: History, answers: list[Point]) -> list[StoredCall]:
        ids = [
            at for point in answers for at in self._ids_by["asked", history.points[point.length - 1].history]
        ]
        calls = [*(self._calls[at] for at in ids[-4 * NEAR_CALLS :]), *self._calls[-NEAR_CALLS:]]
        return [call for call in dict.fromkeys(calls) if call.is_last]

    def conversation_of(self, call: StoredCall) -> list[Message]:
        return turns.conversation_until(self.conversations[call.episode].messages, call.length - 1)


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
