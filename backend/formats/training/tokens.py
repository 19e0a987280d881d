"""`tokens`: token ids and their labels, so that any turn can be masked and no trainer applies a template again."""

from collections.abc import Iterator

from rollbook.backend.core.options import worded
from rollbook.backend.formats.base import Chat, Row, SkipEpisode, Writer, need_sound_turns
from rollbook.backend.formats.training import snippets
from rollbook.backend.formats.training.template_losses import RUINOUS, losses
from rollbook.backend.formats.training.templated import Templated, refusal_note
from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.backend.llm.tokenizer import ModelTokenizer, load_tokenizer
from rollbook.db.errors import RollbookError
from rollbook.db.records import Message

MAX_TURNS = 2000
"""The template is rendered for each."""


class Tokens(Writer):
    description = "Token ids and labels, with masks anywhere"
    trainer_length = 1024
    uses_chat_template = True

    def rows(self, chat: Chat) -> Iterator[Row]:
        if not self.options.tokenizer:
            way = worded("with --tokenizer", "in the box Model")
            raise RollbookError(f"The format tokens is for one model. Name it {way}.")
        model, chat = load_tokenizer(self.options.tokenizer), chat.without_greeting()
        targets = chat.targets()
        messages = chat.messages[: targets[-1] + 1]
        need_sound_turns(messages)
        if len(targets) > MAX_TURNS and chat.history is None:
            raise SkipEpisode(f"over {MAX_TURNS:,} turns")
        try:
            if chat.history is None:
                yield from _rows(model, chat, messages, targets)
            else:
                for at in targets:
                    seen = [*chat.prompt(at), messages[at]]
                    yield from _rows(model, chat, seen, [len(seen) - 1])
        except TemplateRefusal as refusal:
            raise SkipEpisode(refusal_note(refusal)) from None

    def snippet(self, dataset: snippets.Dataset) -> str:
        return snippets.trl(dataset, "SFT")


def _rows(model: ModelTokenizer, chat: Chat, messages: list[Message], targets: list[int]) -> Iterator[Row]:
    conversation = Templated(model, messages, chat.tools)
    for number, sample in enumerate(conversation.samples(targets)):
        if number:
            chat.notes.add("split into several rows, since the model's template rewrites earlier turns")
        said = messages[: sample.turns[-1] + 1]
        lost = losses(model, said, chat.tools, sample.turns)
        for loss, way_out in RUINOUS.items():
            if loss in lost:
                raise SkipEpisode(loss + way_out)
        chat.notes |= conversation.notes
        ids, labels = conversation.tokens(sample)
        yield Row({"input_ids": ids, "labels": labels}, said, trained=sample.turns, tokens=len(ids))
