"""`messages`: conversational SFT rows for TRL and Axolotl."""

from rollbook.backend.formats.base import Chat, before_first_mask, up_to_last_answer
from rollbook.backend.models.wire import wire_tool
from rollbook.db.records import Json, Message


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


class Messages:
    description = "Chat rows for TRL and Axolotl"

    def rows(self, chat: Chat) -> list[Json]:
        row: Json = {
            "messages": [
                message_row(message) for message in up_to_last_answer(before_first_mask(chat.messages))
            ]
        }
        if chat.tools:
            row["tools"] = [wire_tool(tool) for tool in chat.tools]
        return [row]
