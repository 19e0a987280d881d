"""How many tokens a row has, and what the named model's template makes of it."""

from collections.abc import Sequence
from functools import lru_cache

from rollbook.backend.formats.base import Chat, Row, Writer
from rollbook.backend.formats.chats.messages import TEMPLATE_TRAPS
from rollbook.backend.formats.training.template_losses import losses
from rollbook.backend.formats.training.templated import Templated, refusal_note
from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.backend.llm.tokenizer import load_tokenizer
from rollbook.db.episodes.packing import CHARACTERS_PER_TOKEN
from rollbook.db.jsontext import as_text
from rollbook.db.records import Message, Tool

TEMPLATE_TOKENS = 5
"""What a chat template adds around a message, where there is none to ask."""


class Lengths:
    def __init__(self, tokenizer: str | None, writer: Writer) -> None:
        self.model = model = load_tokenizer(tokenizer) if tokenizer else None
        self._writer = writer
        self._count = lru_cache(256)(lambda text: len(model.ids(text))) if model else _estimate

    def of(self, chat: Chat, row: Row, line: bytes) -> int:
        """Adds to the chat's notes what the template refuses or drops."""
        model = self.model
        if not row.messages:
            return len(model.ids(line.decode())) if model else -(-len(line) // CHARACTERS_PER_TOKEN)
        tools = chat.tools if self._writer.writes_tools else ()
        if not (model and model.template(bool(tools))):
            return self._without_template(row.messages, tools)
        try:
            tokens = row.tokens or len(model.ids(Templated(model, row.messages, tools).text()))
            found = losses(model, row.messages, tools, row.trained_turns())
        except TemplateRefusal as refusal:
            tokens, found = self._without_template(row.messages, tools), {refusal_note(refusal)}
        if self._writer.uses_chat_template:
            chat.notes.difference_update(TEMPLATE_TRAPS.values())
            chat.notes.update(found)
            return tokens
        # The trainer's own template writes what the model's may drop, such as calls and reasoning.
        return max(tokens, self._without_template(row.messages, tools))

    def _without_template(self, messages: Sequence[Message], tools: Sequence[Tool]) -> int:
        count = self._count
        total = sum(count(as_text(tool.model_dump())) for tool in tools)
        for message in messages:
            total += TEMPLATE_TOKENS + count(message.content)
            if message.reasoning:
                total += count(message.reasoning)
            for call in message.tool_calls:
                total += count(as_text({"name": call.name, "arguments": call.arguments}))
        return total


def _estimate(text: str) -> int:
    # By bytes, since a character outside ASCII takes more of a token.
    return -(-(len(text) if text.isascii() else len(text.encode(errors="replace"))) // CHARACTERS_PER_TOKEN)
