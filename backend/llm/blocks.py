"""An assistant turn as the row of blocks in which Responses and Messages give it.

Both want signed reasoning back unchanged, and in its place among the texts and calls. So a turn's state is its
layout: each opaque block whole, each text as a span of the message's content, and a slot for each call.
"""

from typing import NamedTuple

from rollbook.backend.core.json_values import as_list, as_object, without_nulls
from rollbook.backend.llm.codec import Api, state_of
from rollbook.backend.llm.parts import take_think_tags
from rollbook.db.records import Json, Message, ToolCall


class Text(NamedTuple):
    text: str
    state: Json


Block = Text | ToolCall | Json


class TurnReader:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.message = Message(role="assistant")
        self._layout: list[Json] = []

    def add_text(self, said: Message, state: Json, between: str) -> None:
        message = self.message
        if message.content and said.content:
            message.content += between
        start = len(message.content)
        message.content += said.content
        message.meta |= said.meta
        message.unread += said.unread
        self._layout.append({"span": [start, len(message.content)], "state": without_nulls(state)})

    def add_call(self, call: ToolCall) -> None:
        self._layout.append({"call": len(self.message.tool_calls)})
        self.message.tool_calls.append(call)

    def add_opaque(self, block: Json, reasoning: str = "") -> None:
        self._layout.append({"block": without_nulls(block)})
        self.message.reasoning = "\n\n".join(filter(None, [self.message.reasoning, reasoning]))

    def finish(self) -> Message:
        if any("block" in slot or slot.get("state") for slot in self._layout):
            self.message.provider_state = {self._api: {"layout": self._layout}}
        take_think_tags(self.message)
        return self.message


def blocks_of(message: Message, api: Api) -> list[Block]:
    layout = [as_object(slot) for slot in as_list(state_of(message, api).get("layout"))]
    if not _fits(layout, message):
        opaque = [as_object(slot["block"]) for slot in layout if "block" in slot]
        states = [as_object(slot.get("state")) for slot in layout if "span" in slot]
        texts = [Text(message.content, states[0] if states else {})] if message.content else []
        return [*opaque, *texts, *message.tool_calls]
    blocks: list[Block] = []
    for slot in layout:
        if "span" in slot:
            start, end = slot["span"]
            blocks.append(Text(message.content[start:end], as_object(slot.get("state"))))
        elif "call" in slot:
            blocks.append(message.tool_calls[slot["call"]])
        else:
            blocks.append(as_object(slot.get("block")))
    return blocks


def _fits(layout: list[Json], message: Message) -> bool:
    """The message may have been edited since, or have come from a file."""
    spans = [as_list(slot["span"]) for slot in layout if "span" in slot]
    if any(list(map(type, span)) != [int, int] for span in spans):
        return False
    calls = [slot["call"] for slot in layout if "call" in slot]
    length = spans[-1][1] if spans else 0
    return length == len(message.content) and calls == list(range(len(message.tool_calls)))
