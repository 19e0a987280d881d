"""A conversation as a model's chat template writes it. Training rows and a served model's prompts both come from here."""

from collections.abc import Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING

from rollbook.backend.llm.chat_api import wire_message, wire_tool
from rollbook.backend.llm.parts import content_parts
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json, Message, Tool

if TYPE_CHECKING:
    from rollbook.backend.llm.tokenizer import ModelTokenizer

_STAND_IN = {"role": "assistant", "content": "\ue000"}


def message_row(message: Message) -> Json:
    row: Json = {"role": message.role, "content": message.content}
    if message.reasoning:
        row["reasoning_content"] = message.reasoning
    row |= wire_message(message, arguments_as_text=False)
    if message.name:
        row["name"] = message.name
    return row


def row_in_parts(message: Message) -> Json:
    """Returns a message's row with its content as parts, and a placeholder where each image goes."""
    return message_row(message) | {"content": content_parts(message, lambda _: {"type": "image"})}


class Prompts:
    """Its methods raise `TemplateRefusal`."""

    def __init__(self, model: "ModelTokenizer", messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        if (template := model.template(bool(tools))) is None:
            raise RollbookError(
                f"'{model.name}' has no chat template. Name an instruction-tuned model, "
                "or a folder with the tokenizer and a chat_template.jinja."
            )
        self._model, self._template = model, template
        self._rows = [_as_given(message) for message in messages]
        self._tools = [wire_tool(tool) for tool in tools] or None
        self.notes: set[str] = set()

    def text(self, length: int | None = None, *, asking: bool = False) -> str:
        return self._template.render(self._rows[:length], self._tools, asking=asking)

    def answered(self, turn: int) -> tuple[str, int]:
        """The text up to the end of a turn, and where the model's part of it starts."""
        text = self.text(turn + 1)
        if turn == 0:
            return text, self._place_of(0, 1, text)[0]
        prompt = self.text(turn, asking=True)
        if text.startswith(prompt):
            return text, len(prompt)
        shared = _shared_start(text, prompt)
        if shared >= _shared_start(prompt, self.text(turn)):
            self.notes.add("the model's template starts an answer otherwise than it writes a finished one")
            return text, shared
        # Mistral's puts the system prompt before the last question, but only while that has no answer.
        self.notes.add(
            "the model's template changes a prompt once it is answered, so rows keep the prompt as asked"
        )
        start = self._place_of(turn, turn + 1, text)[0]
        start = start if prompt[-1:].isspace() else len(text[:start].rstrip())
        return prompt + text[start:], len(prompt)

    def _place_of(self, turn: int, length: int, text: str) -> tuple[int, int]:
        """By what changes when another answer is put in its place."""
        other = self._template.render(
            [*self._rows[:turn], _STAND_IN, *self._rows[turn + 1 : length]], self._tools
        )
        start = _shared_start(text, other)
        return start, max(start, len(text) - _shared_start(text[::-1], other[::-1]))


def _shared_start(one: str, other: str) -> int:
    return len(commonprefix([one, other]))  # noqa: RUF071


def _as_given(message: Message) -> Json:
    """As transformers hands it to a template."""
    row = row_in_parts(message) if message.images else message_row(message)
    return row | {"thinking": message.reasoning} if message.reasoning else row
