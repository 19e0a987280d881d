"""What a model's chat template leaves out of a row.

A conversation of the same shape is rendered, with a mark in place of each text. Marks that do not come out are lost.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rollbook.backend.formats.training.templated import Templated
from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.backend.llm.codec import Role
from rollbook.backend.llm.tokenizer import ModelTokenizer
from rollbook.db.jsontext import as_text
from rollbook.db.records import Image, Message, Tool, ToolCall

DROPS_SYSTEM = "the model's template drops a system turn"
_NOTES = {
    "call": "the model's template drops tool calls, so no step teaches to make one",
    "reasoning": "the model's template drops the reasoning of a trained turn",
    "beside": "the model's template drops the text beside a tool call",
    "assistant": "the model's template drops an answer",
    "system": DROPS_SYSTEM,
    "tool": "the model's template drops tool results",
    "user": "the model's template drops a user's turn",
    "definition": "the model's template drops the tools' definitions",
}
_STOP_IN_TEXT = "its text holds the model's stop token, which would end the turn there"
_OTHER_MODEL = "; name a model whose template keeps them"
RUINOUS = {
    _NOTES["call"]: _OTHER_MODEL,
    _NOTES["tool"]: _OTHER_MODEL,
    _NOTES["user"]: "; name another model",
    _NOTES["assistant"]: "; name another model",
    _NOTES["system"]: "",
    _STOP_IN_TEXT: "; take it out of the text, or name another model",
}
"""The losses after which a row teaches something false, each with the words that give its way out."""
LOST_TURNS = {
    _NOTES["call"]: "tool calls",
    _NOTES["tool"]: "tool results",
    _NOTES["user"]: "users' turns",
    _NOTES["assistant"]: "answers",
    _NOTES["system"]: "system prompts",
}
"""Those that are the template's fault, and so hit every episode of their kind."""
NO_STOP = "the model's template ends a turn without its stop token"


class _Shape(NamedTuple):
    role: Role
    has_text: bool
    has_reasoning: bool
    calls: int
    has_images: bool
    is_trained: bool


def losses(
    model: ModelTokenizer, messages: Sequence[Message], tools: Sequence[Tool], turns: Sequence[int]
) -> set[str]:
    """`turns` are the indexes of the messages that are trained on."""
    trained = set(turns)
    shapes = tuple(
        _Shape(
            said.role,
            bool(said.content),
            bool(said.reasoning),
            len(said.tool_calls),
            bool(said.images),
            at in trained,
        )
        for at, said in enumerate(messages)
    )
    try:
        found = set(_losses_of(model, shapes, bool(tools)))
    except TemplateRefusal:
        found = set()  # The row itself was not refused, and nothing more can be told.
    controls = {token for said in messages for token in model.control_tokens.findall(_text_of(said))}
    if any(model.stop_ids.intersection(model.ids(token)) for token in controls):
        found.add(_STOP_IN_TEXT)
    elif controls:
        found.add("its text holds one of the model's control tokens, which is then read as one")
    return found


def _text_of(message: Message) -> str:
    return "\n".join(
        [message.content, message.reasoning, *(as_text(call.arguments) for call in message.tool_calls)]
    )


@lru_cache(256)
def _losses_of(model: ModelTokenizer, shapes: tuple[_Shape, ...], has_tools: bool) -> frozenset[str]:
    marks: dict[str, str] = {}

    def mark(kind: str | None) -> str:
        text = f"q{len(marks)}z"
        marks[text] = kind or ""
        return text

    messages: list[Message] = []
    waiting: list[str] = []
    for shape in shapes:
        matters = shape.is_trained or shape.role != "assistant"
        kind = "beside" if shape.calls else shape.role
        message = Message(role=shape.role, content=mark(kind if matters else None) if shape.has_text else "")
        message.reasoning = mark("reasoning" if matters else None) if shape.has_reasoning else ""
        for _ in range(shape.calls):
            waiting.append(f"call{len(marks):05d}")
            message.tool_calls.append(ToolCall(id=waiting[-1], name="tool", arguments={"a": mark("call")}))
        message.tool_call_id = waiting.pop(0) if shape.role == "tool" and waiting else ""
        messages.append(message)
    schema = {"type": "object", "properties": {"a": {"type": "string", "description": "Any."}}}
    tools = [Tool(name="tool", description=mark("definition"), parameters=schema)] if has_tools else []
    conversation = Templated(model, messages, tools)
    [sample] = conversation.samples([len(messages) - 1])
    written = set(re.findall(r"q\d+z", sample.text))
    found = {_NOTES[kind] for text, kind in marks.items() if kind and text not in written}
    _, labels = conversation.tokens(sample)
    if not model.stop_ids.intersection(labels):
        stops = " or ".join(sorted(model.text([stop]) for stop in model.stop_ids)) or "it names none"
        found.add(f"{NO_STOP} ({stops}), so it does not learn to stop")
    if any(shape.has_images for shape in shapes):
        for message, shape in zip(messages, shapes, strict=True):
            message.images = [Image(url="")] if shape.has_images else []
        with_images = Templated(model, messages, tools).text()
        if len(with_images) <= len(conversation.text()) or "'type': 'image'" in with_images:
            found.add("the model's template drops images")
    return frozenset(found)
