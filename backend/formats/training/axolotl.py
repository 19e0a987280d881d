"""`axolotl`: whole conversations, in which each message says whether it is trained on."""

from rollbook.backend.formats.base import Chat, Row, Writer, need_sound_turns, unmasked_answers
from rollbook.backend.formats.chats.messages import note_template_traps
from rollbook.backend.formats.training import snippets
from rollbook.backend.llm.chat_api import wire_message, wire_tool
from rollbook.backend.llm.template_rows import message_row
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json, Message


class Axolotl(Writer):
    description = "Axolotl, with masks anywhere"
    uses_chat_template = True
    spare_key = "name"
    snippet = staticmethod(snippets.axolotl)

    def rows(self, chat: Chat) -> list[Row]:
        chat = chat.without_greeting()
        messages = chat.messages[: chat.targets()[-1] + 1]
        need_sound_turns(messages)
        note_template_traps(chat, messages)
        parts = [part for part in chat.stretches(messages) if unmasked_answers(part)]
        # As JSON text, since its version of `datasets` would pad objects of different shapes with nulls.
        tools = {"tools": as_text([wire_tool(tool) for tool in chat.tools])} if chat.tools else {}
        return [Row({"messages": [_message(message) for message in part], **tools}, part) for part in parts]


def _message(message: Message) -> Json:
    is_trained = message.role == "assistant" and not message.masked
    return message_row(message) | wire_message(message) | {"train": is_trained}
