"""Cuts an episode whose replies were not all sent the same into conversations that a model really had."""

from collections.abc import Iterator
from typing import NamedTuple

from rollbook.backend.formats.base import unmasked_answers, with_system_prompt
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.stitching.turns import sent_before, tools_for
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json, Message, Tool
from rollbook.db.records.tries import has_views

SCHEMA_ADDED = "the schema that a reply had to fit is written into the system prompt"
_ASKS_FOR_SCHEMA = "Give your final answer as JSON that fits this schema:"


class View(NamedTuple):
    """A conversation in which each reply that is not masked comes after just what it was sent."""

    messages: list[Message]
    places: dict[int, int]
    """It maps the index of a message in the episode to its index here, from the first of those replies on."""
    tools: list[Tool]
    adds_schema: bool


def views_of(messages: list[Message], tools: list[Tool], system_prompt: str | None = None) -> Iterator[View]:
    """Yields as few as can hold each reply once. A `system_prompt` takes the place of their own."""
    indexes: list[int] = []
    own: list[int] = []
    for at in unmasked_answers(messages):
        sent = sent_before(messages, at)
        if own and (sent[: len(indexes)] != indexes or _setup(messages[at]) != _setup(messages[own[0]])):
            yield _view(messages, indexes, own, tools, system_prompt)
            own = []
        indexes = [*sent, at]
        own.append(at)
    if own:
        yield _view(messages, indexes, own, tools, system_prompt)


def needs_masks(messages: list[Message]) -> bool:
    """Says whether a format with no masks would lose a reply, since a row would have to start with context."""
    if not has_views(messages):
        return _starts_with_context(messages)
    return any(_starts_with_context(view.messages) for view in views_of(messages, []))


def _starts_with_context(messages: list[Message]) -> bool:
    trained = unmasked_answers(messages)
    return bool(trained) and any(said.masked for said in messages[: trained[-1]])


def _setup(reply: Message) -> tuple[list[str] | None, Json | None]:
    return reply.offered, reply.reply_schema


def _view(
    messages: list[Message], indexes: list[int], own: list[int], tools: list[Tool], system_prompt: str | None
) -> View:
    trained, first = set(own), messages[own[0]]
    shown = [messages[at] if at in trained else _as_context(messages[at]) for at in indexes]
    if system_prompt is not None:
        shown = with_system_prompt(shown, ExportOptions(system_prompt=system_prompt))
    asking = _with_schema(shown, first.reply_schema) if first.reply_schema else shown
    shift, start = len(asking) - len(indexes), indexes.index(own[0])
    places = {at: place + shift for place, at in enumerate(indexes) if place >= start}
    return View(asking, places, tools_for(first, tools), asking is not shown)


def _as_context(message: Message) -> Message:
    return message.model_copy(update={"masked": True}) if message.role == "assistant" else message


def _with_schema(messages: list[Message], schema: Json) -> list[Message]:
    """No training format has a field for it, and without it a row teaches JSON that nobody asked for."""
    written = as_text(schema)
    # A request for any JSON object is stated well enough by that word.
    stated = "json" if schema == {"type": "object"} else _squeezed(written)
    if any(stated in _squeezed(said.content) for said in messages if said.role in ("system", "user")):
        return messages
    request = f"{_ASKS_FOR_SCHEMA}\n{written}"
    if messages[0].role != "system":
        return [Message(role="system", content=request), *messages]
    return [messages[0].model_copy(update={"content": f"{messages[0].content}\n\n{request}"}), *messages[1:]]


def _squeezed(text: str) -> str:
    return "".join(text.lower().split())
