"""`openai`: rows for OpenAI's fine-tuning, which masks a turn by its weight."""

from rollbook.backend.formats.base import (
    Chat,
    Row,
    SkipEpisode,
    Writer,
    need_sound_turns,
    unmasked_answers,
    with_think_tags,
)
from rollbook.backend.formats.training import snippets
from rollbook.backend.llm.chat_api import wire_image, wire_message, wire_tool
from rollbook.backend.llm.parts import content_parts
from rollbook.db.records import Json, Message

EMPTY_RESULT = "(empty)"


class OpenAi(Writer):
    description = "OpenAI fine-tuning"
    least_rows = 10
    writes_images = True
    fixed_columns = False
    snippet = staticmethod(snippets.openai)

    def rows(self, chat: Chat) -> list[Row]:
        messages = chat.messages[: chat.targets()[-1] + 1]
        need_sound_turns([message for message in messages if not message.masked])
        _need_matching_results(messages)
        return [self._row(chat, part) for part in chat.stretches(messages) if unmasked_answers(part)]

    def _row(self, chat: Chat, messages: list[Message]) -> Row:
        data: Json = {"messages": [_message(message) for message in messages]}
        if chat.tools:
            data["tools"] = [wire_tool(tool) for tool in chat.tools]
        if any(message.masked for message in messages):
            chat.notes.add("masked turns have weight 0")
        if any(message.role == "tool" and not message.content for message in messages):
            chat.notes.add(f"an empty tool result is written as {EMPTY_RESULT}, since OpenAI needs some text")
        return Row(data, messages)


def _message(message: Message) -> Json:
    row = wire_message(message) | {"content": with_think_tags(message)}
    if message.images:
        if message.role != "user":
            raise SkipEpisode("it has an image outside a user's turn, which OpenAI refuses")
        row["content"] = content_parts(message, wire_image)
    if message.role == "tool":
        row["content"] = row["content"] or EMPTY_RESULT
    if not row["content"]:
        if not message.tool_calls:
            raise SkipEpisode("a message is empty, which OpenAI refuses")
        del row["content"]
    if message.role == "assistant":
        row["weight"] = int(not message.masked)
    return row


def _need_matching_results(messages: list[Message]) -> None:
    open_calls: list[str] = []
    for message in messages:
        if message.role == "tool":
            if message.tool_call_id not in open_calls:
                raise SkipEpisode("a tool result answers no call")
            open_calls.remove(message.tool_call_id)
        elif open_calls:
            raise SkipEpisode("a tool call has no result")
        else:
            open_calls = [call.id for call in message.tool_calls]
