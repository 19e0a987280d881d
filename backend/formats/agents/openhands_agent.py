"""What one OpenHands agent sees, as its events are replayed."""

from typing import Any

from rollbook.backend.core.json_values import as_list
from rollbook.backend.formats.agents.agent_log import Conversation
from rollbook.backend.formats.log_fields import as_context
from rollbook.backend.formats.shapes.messages import read_message
from rollbook.backend.llm.codec import as_string
from rollbook.db.records import Json, Message

_BOOKKEEPING = ("provider_specific_fields", "responses_reasoning_item", "annotations")
_SUMMARY = "summary"
"""Stands for the event id of a condensation's summary."""


class Agent:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.event_ids: list[Any] = []
        """For each message, the event that it came from."""
        self.response_id = ""
        self.reply: Message | None = None
        self.waiting: dict[str, str] = {}
        """From a call with no result yet to the id of its action."""

    def say(self, event: Json, message: Json) -> Message:
        read = read_message(message, _BOOKKEEPING)
        self.conversation.messages += read
        self.event_ids += [event.get("id")] * len(read)
        if read[-1].role == "assistant":
            self.reply, self.response_id, self.waiting = read[-1], "", {}
            self.conversation.error = ""
        return read[-1]

    def answer(self, event: Json, call_id: str, content: Any, failed: bool | None) -> None:
        self.say(event, {"role": "tool", "tool_call_id": call_id, "content": content}).failed = failed
        self.waiting.pop(call_id, None)

    def condense(self, condensation: Json) -> Conversation:
        """The agent goes on with what was not forgotten, and a summary of the rest."""
        before = self.conversation
        forgotten = {str(each) for each in as_list(condensation.get("forgotten_event_ids"))} | {_SUMMARY}
        first, last = (condensation.get(f"forgotten_events_{end}_id") for end in ("start", "end"))
        span = range(first, last + 1) if isinstance(first, int) and isinstance(last, int) else range(0)
        kept: list[tuple[Any, Message]] = []
        for event_id, said in zip(self.event_ids, before.messages, strict=True):
            in_range = isinstance(event_id, int) and event_id in span
            if not in_range and str(event_id) not in forgotten:
                kept.append((event_id, said.model_copy(deep=True)))
        kept = _whole_calls(kept)
        if summary := as_string(condensation.get("summary")):
            at = _summary_place(kept, self.event_ids)
            kept.insert(at, (_SUMMARY, Message(role="user", content=summary)))
        self.event_ids = [event_id for event_id, _ in kept]
        self.conversation = Conversation("compaction", before, model=before.model, tools=before.tools)
        self.conversation.messages = as_context([said for _, said in kept])
        self.reply, self.response_id, self.waiting = None, "", {}
        return self.conversation


def end_in_error(conversation: Conversation, error: str) -> None:
    """OpenHands also calls it an error when the agent reaches its limit of steps or cost."""
    conversation.cut_short = "reached maximum" in error.lower()
    conversation.error = "" if conversation.cut_short else error


def has_failed(exit_code: Any) -> bool | None:
    """-1 is for a command that is still running."""
    return exit_code != 0 if isinstance(exit_code, int) and exit_code != -1 else None


def _whole_calls(kept: list[tuple[Any, Message]]) -> list[tuple[Any, Message]]:
    """OpenHands sends no call whose result it has forgotten, and no result without its call."""
    answered = {said.tool_call_id for _, said in kept if said.role == "tool"}
    called = {call.id for _, said in kept for call in said.tool_calls}
    whole = []
    for event_id, said in kept:
        had_calls = bool(said.tool_calls)
        said.tool_calls = [call for call in said.tool_calls if call.id in answered]
        if (said.tool_calls or not had_calls) and (said.role != "tool" or said.tool_call_id in called):
            whole.append((event_id, said))
    return whole


def _summary_place(kept: list[tuple[Any, Message]], earlier_ids: list[Any]) -> int:
    """Where the first forgotten message was. `summary_offset` also counts events that are no messages."""
    pairs = enumerate(zip(kept, earlier_ids, strict=False))
    return next((at for at, ((event_id, _), earlier) in pairs if event_id != earlier), len(kept))
