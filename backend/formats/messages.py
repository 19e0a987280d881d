"""`messages`: conversational SFT rows for TRL and Axolotl."""

from collections.abc import Sequence

from rollbook.backend.formats.base import (
    Chat,
    Row,
    Unfit,
    Writer,
    need_answers,
    need_object_arguments,
    starts_with_user,
)
from rollbook.backend.models.wire import wire_tool
from rollbook.db.records import Json, Message

TRL_USAGE = """```python
from datasets import load_dataset
from trl import {trainer}

data = load_dataset("json", data_files="{{file}}", split="train")
{trainer}(model="HuggingFaceTB/SmolLM2-135M-Instruct", train_dataset=data).train()
```"""


def message_row(message: Message) -> Json:
    row: Json = {"role": message.role, "content": message.content}
    if message.reasoning:
        row["reasoning_content"] = message.reasoning
    if message.tool_calls:
        row["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        row["tool_call_id"] = message.tool_call_id
    if message.name:
        row["name"] = message.name
    return row


def trl_row(chat: Chat, **columns: Sequence[Message]) -> Row:
    """A row of TRL's conversational kind. The first column starts the conversation."""
    messages = [message for column in columns.values() for message in column]
    if not all(columns.values()):
        raise Unfit("nothing comes before the first answer")
    if not starts_with_user(messages):
        chat.notes.add(
            "no user turn comes before the first answer, which Gemma's and Mistral's templates refuse"
        )
    need_answers(messages)
    need_object_arguments(messages)
    data: Json = {name: [message_row(message) for message in column] for name, column in columns.items()}
    if chat.tools:
        data["tools"] = [wire_tool(tool) for tool in chat.tools]
    return Row(data, messages)


def note_template_traps(chat: Chat, messages: Sequence[Message]) -> None:
    """For rows in which several turns are trained on."""
    asked_again = False
    for message in reversed(messages):
        asked_again = asked_again or message.role == "user"
        if asked_again and message.reasoning and not message.masked:
            chat.notes.add(
                "Qwen3 templates delete all but the last turn's reasoning; prompt-completion keeps it"
            )
        if len(message.tool_calls) > 1:
            chat.notes.add("a turn has several tool calls, which Llama 3.1's template refuses")


class Trl(Writer):
    trainer_length = 1024
    spare_key: str | None = "name"


class Messages(Trl):
    description = "Whole conversations, for TRL and Axolotl"
    usage = TRL_USAGE.format(trainer="SFTTrainer")

    def rows(self, chat: Chat) -> list[Row]:
        messages = chat.until_masked()
        note_template_traps(chat, messages)
        return [trl_row(chat, messages=messages)]
