"""A conversation as a model's chat template writes it, and which of its tokens are trained on."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

from rollbook.backend.formats.chats.messages import message_row, row_in_parts
from rollbook.backend.llm.chat_api import wire_tool
from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.backend.llm.tokenizer import ModelTokenizer
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json, Message, Tool

IGNORED = -100
"""The label of a token that is not trained on."""
_STAND_IN = {"role": "assistant", "content": "\ue000"}


class Sample(NamedTuple):
    """The text of one row, up to the end of its last turn."""

    text: str
    turns: list[int]
    """The indexes of the messages that it trains on."""
    spans: list[tuple[int, int]]
    """Where each of them is in the text."""


class Templated:
    """Its methods raise `TemplateRefusal`."""

    def __init__(self, model: ModelTokenizer, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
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

    def samples(self, turns: Sequence[int]) -> Iterator[Sample]:
        """The fewest rows in which each turn has the prompt and the text that it has when the model writes it.

        A row goes on for as long as the template only adds to it. Many rewrite a turn once another follows.
        """
        sample = Sample("", [], [])
        for turn in turns:
            text, start = self._answered(turn)
            if not text.startswith(sample.text.rstrip()):
                yield sample
                sample = Sample("", [], [])
            # The model stops at its stop token, and never writes the line break after it.
            sample = Sample(text, [*sample.turns, turn], [*sample.spans, (start, len(text.rstrip()))])
        if sample.turns:
            yield sample

    def whole(self, turns: Sequence[int]) -> Sample:
        """The row of a trainer that renders the whole conversation once. It is slow, so it is only for previews."""
        text, spans = self.text(), []
        stops = [self._model.text([stop]) for stop in self._model.stop_ids]
        for turn in turns:
            own, start = self._answered(turn)
            end = len(own.rstrip())
            if not text.startswith(own[:end]):
                start, end = self._place_of(turn, len(self._rows), text)
                ends = [text.find(stop, end) + len(stop) for stop in stops if stop in text[end:]]
                end = min(ends, default=end)
            spans.append((start, end))
        return Sample(text, list(turns), spans)

    def tokens(self, sample: Sample) -> tuple[list[int], list[int]]:
        """The ids, and the labels. A token that lies partly in a turn is trained on."""
        ids, offsets = self._model.ids_and_offsets(sample.text)
        labels = [IGNORED] * len(ids)
        for start, end in sample.spans:
            first = bisect_right(offsets, start, key=lambda offset: max(offset[1], offset[0] + 1))
            last = bisect_left(offsets, end, key=lambda offset: offset[0])
            labels[first:last] = ids[first:last]
        return ids, labels

    def _answered(self, turn: int) -> tuple[str, int]:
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


def refusal_note(refusal: TemplateRefusal) -> str:
    return f"the model's template refuses it ({' '.join(str(refusal).split())[:160].rstrip('.')})"
