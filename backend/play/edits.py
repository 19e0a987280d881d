"""Corrects an episode that has no environment, by rewriting one assistant message."""

from contextlib import suppress

from rollbook.backend.core.template import Template, call_id
from rollbook.backend.llm.answers import Unreadable, read_actions
from rollbook.backend.play.forks import carried_skips, check_step, child_of
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode
from rollbook.db.records import Episode, Json, Message, Step


def message_of(parent: Episode, step: int) -> int:
    """The index of the message that gave a step, which counts from 0."""
    check_step(parent, step)
    if (at := parent.steps[step].message) is None or not parent.messages:
        raise RollbookError(f"Step {step + 1} of episode {parent.id} has no message to edit.")
    return at


def edit_message(db: Database, parent: Episode, step: int, written: Message, reviewer: str = "") -> int:
    """Store a copy that ends with `written` in place of the step's message, and return its id."""
    at = message_of(parent, step)
    step = next(number for number, each in enumerate(parent.steps) if each.message == at)
    answer = _checked(written, parent.messages[at], at)
    copy = child_of(parent, step, reviewer)
    copy.messages = [*parent.messages[:at], answer]
    last = Step(observation=parent.steps[step].observation, action=_action(parent, step, answer), message=at)
    copy.steps = [*parent.steps[:step], last]
    copy.status, copy.meta = "truncated", {"edited": True}
    copy.unread = parent.unread
    return add_episodes(db, [copy], carried_skips(db, copy))[0]


def _checked(written: Message, original: Message, at: int) -> Message:
    if not written.content.strip() and not written.tool_calls:
        raise RollbookError("The message is empty. Write an answer, or add a tool call.")
    if any(not call.name.strip() or isinstance(call.arguments, str) for call in written.tool_calls):
        raise RollbookError("A tool call needs a name, and a JSON object as its arguments.")
    # As JSON, in which 1, 1.0 and true differ.
    if encode(_substance(written)) == encode(_substance(original)):
        raise RollbookError("The message is as it was. Change it first.")
    calls = [c.model_copy(update={"id": c.id or call_id(at + n)}) for n, c in enumerate(written.tool_calls)]
    return Message(
        role="assistant",
        content=written.content,
        reasoning=written.reasoning,
        tool_calls=calls,
        name=original.name,
    )


def _substance(message: Message) -> Json:
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    parts = {"content": message.content, "reasoning": message.reasoning, "tool_calls": calls}
    return {name: part for name, part in parts.items() if part}


def _action(parent: Episode, step: int, answer: Message) -> Json:
    """The move that the message names, else the message itself. Pairs are found where actions differ."""
    replaced, action = parent.steps[step], _substance(answer)
    if replaced.observation is not None:
        with suppress(Unreadable):
            action = read_actions(Template(parent.env_spec), answer, replaced.observation)[0]
    return action if action != replaced.action else {"reworded": _substance(answer)}
