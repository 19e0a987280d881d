"""`messages`: chat rows, which are written for TRL's SFT and read in any tool's shape."""

from collections.abc import Iterator, Sequence

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.base import Chat, Row, SkipEpisode, Writer, need_sound_turns, starts_with_user
from rollbook.backend.formats.chats.chat_row import ChatRow, is_messages, is_turns
from rollbook.backend.formats.fields import inside
from rollbook.backend.formats.reader import BadRecord, LogReader, Reader, ReadResult
from rollbook.backend.formats.shapes.messages import read_message, read_messages
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.formats.training import snippets
from rollbook.backend.llm.chat_api import wire_tool
from rollbook.backend.llm.structured import read_constraints
from rollbook.backend.llm.template_rows import message_row, row_in_parts
from rollbook.backend.system.reading.results import Document
from rollbook.db.records import Json, Message

TEMPLATE_TRAPS = {
    "greeting": "no user turn comes before the first answer, which Gemma's and Mistral's templates refuse",
    "reasoning": "Qwen3 templates delete all but the last turn's reasoning; tokens and prompt-completion keep it",
    "calls": "a turn has several tool calls, which Llama 3.1's template refuses",
}
"""Warnings about common models, for when none is named."""

_OTHER_NAMES = ("conversation", "chat", "dialog", "dialogue", "turns", "trajectory")
_CONSTRAINTS = ("response_format", "output_config", "output_format", "structured_outputs", "guided_json")
"""The Responses API's `text` is not among them, since beside `messages` that is a dataset's own column."""
_CONVERSATION_IDS = ("conversation_id", "session_id", "thread_id", "chat_id")
_ANSWERS = ("response", "completion", "output")


def trl_row(chat: Chat, **columns: Sequence[Message]) -> Row:
    """A row of TRL's conversational kind. The first column starts the conversation."""
    messages = [message for column in columns.values() for message in column]
    if not all(columns.values()):
        raise SkipEpisode("nothing comes before the first answer")
    if not starts_with_user(messages):
        chat.notes.add(TEMPLATE_TRAPS["greeting"])
    need_sound_turns(messages)
    images = [image.url for message in messages for image in message.images]
    # In a row with images, TRL wants every content as parts.
    write = row_in_parts if images else message_row
    data: Json = {name: [write(message) for message in column] for name, column in columns.items()}
    if images:
        data["images"] = images
    if not all(url.startswith("data:image/") for url in images):
        chat.notes.add("an image is a link, which the trainer will fetch")
    if chat.tools:
        data["tools"] = [wire_tool(tool) for tool in chat.tools]
    return Row(data, messages)


def note_template_traps(chat: Chat, messages: Sequence[Message]) -> None:
    """For rows in which several turns are trained on."""
    asked_again = False
    for message in reversed(messages):
        asked_again = asked_again or message.role == "user"
        if asked_again and message.reasoning and not message.masked:
            chat.notes.add(TEMPLATE_TRAPS["reasoning"])
        if len(message.tool_calls) > 1:
            chat.notes.add(TEMPLATE_TRAPS["calls"])


class Trl(Writer):
    trainer_length = 1024
    writes_images = True
    uses_chat_template = True
    spare_key: str | None = "name"
    trainer = "SFT"

    def snippet(self, dataset: snippets.Dataset) -> str:
        return snippets.trl(dataset, self.trainer)


class MessagesWriter(Trl):
    description = "Whole conversations, for TRL"

    def snippet(self, dataset: snippets.Dataset) -> str:
        advice = "If TRL does not know where the answers are in this model's template, it refuses. Then export as `tokens`."
        return f"{snippets.trl(dataset, 'SFT', 'assistant_only_loss=True')}\n\n{advice}"

    def rows(self, chat: Chat) -> list[Row]:
        messages = chat.without_greeting().until_masked()
        note_template_traps(chat, messages)
        return [trl_row(chat, messages=part) for part in chat.stretches(messages)]


class MessagesReader(Reader):
    description = "Chat messages of OpenAI, Anthropic or LangChain"

    def fits(self, document: Json) -> bool:
        row = ChatRow(document)
        return "messages" in map(str.lower, document) or is_messages(literal(row.take(*_OTHER_NAMES)))

    def read(self, document: Json, source: object) -> list[ReadResult]:
        row = ChatRow(document)
        if not (name := row.name_of("messages", *_OTHER_NAMES)):
            raise BadRecord("'messages' is missing or empty")
        messages = read_messages(row.take(name.lower()), name)
        answer = document.get(row.name_of(*_ANSWERS))
        if is_turns(answer) and messages and messages[-1].role != "assistant":
            messages += row.take_turns("assistant", *_ANSWERS)
        if messages and messages[-1].role == "assistant":  # A row may be a request with its reply appended.
            schema, unread = read_constraints({key: as_object(document.get(key)) for key in _CONSTRAINTS})
            messages[-1].reply_schema = schema
            messages[-1].unread += unread
        return [row.result(row.episode(messages))]


class MessageList(LogReader):
    description = "A bare list of messages"

    def fits(self, document: Json) -> bool:
        keys = {key.lower() for key in document}
        return is_messages([document]) and bool(keys & {"content", "parts", "value", "data", "kwargs"})

    def read_log(self, records: list[Document], source: object) -> Iterator[ReadResult]:
        """Where each line names its conversation, the file may hold many."""
        key = next((key for key in _CONVERSATION_IDS if key in records[0].value), None)
        conversations: dict[str, list[Document]] = {}
        for record in records:
            conversations.setdefault(str(record.value.get(key)), []).append(record)
        for lines in conversations.values():
            given = [line.value for line in lines]
            row = ChatRow({"messages": given})
            try:
                messages = read_messages(row.take("messages"), known=_CONVERSATION_IDS)
            except BadRecord:
                for line in lines:  # To name the line.
                    with inside(line.place):
                        read_message(line.value)
                raise
            yield row.result(row.episode(messages))
