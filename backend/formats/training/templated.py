"""A conversation as a model's chat template writes it, and which of its tokens are trained on."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.backend.llm.template_rows import Prompts

IGNORED = -100
"""The label of a token that is not trained on."""


class Sample(NamedTuple):
    """The text of one row, up to the end of its last turn."""

    text: str
    turns: list[int]
    """The indexes of the messages that it trains on."""
    spans: list[tuple[int, int]]
    """Where each of them is in the text."""


class Templated(Prompts):
    """Its methods raise `TemplateRefusal`."""

    def samples(self, turns: Sequence[int]) -> Iterator[Sample]:
        """The fewest rows in which each turn has the prompt and the text that it has when the model writes it.

        A row goes on for as long as the template only adds to it. Many rewrite a turn once another follows.
        """
        sample = Sample("", [], [])
        for turn in turns:
            text, start = self.answered(turn)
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
            own, start = self.answered(turn)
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


def refusal_note(refusal: TemplateRefusal) -> str:
    return f"the model's template refuses it ({' '.join(str(refusal).split())[:160].rstrip('.')})"
