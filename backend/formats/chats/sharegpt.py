"""`sharegpt`: rows for LLaMA-Factory, which skips any whose turns do not alternate."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from rollbook.backend.formats.base import (
    Chat,
    Row,
    SkipEpisode,
    Writer,
    need_no_media_tags,
    need_sound_turns,
    starts_with_user,
    with_image_tags,
    with_think_tags,
)
from rollbook.backend.formats.chats.chat_row import ChatRow
from rollbook.backend.formats.chats.messages import note_template_traps
from rollbook.backend.formats.chats.preference import read_pair
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, shown
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.values import parsed
from rollbook.backend.formats.training import snippets
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json, Message

_MEDIA_TAGS = ("<image>", "<video>", "<audio>")
_DATA_URL = re.compile(r"data:image/([a-z]{1,10})[\w.+-]*;base64,")


class ShareGptWriter(Writer):
    description = "LLaMA-Factory, with its dataset_info.json"
    trainer_length = 2048
    spare_key = "name"
    writes_images = True
    snippet = staticmethod(snippets.llama_factory)
    _has_images = False

    def rows(self, chat: Chat) -> list[Row]:
        messages = chat.without_greeting().until_masked()
        if not starts_with_user(messages):
            raise SkipEpisode("no user turn comes before the first answer")
        need_sound_turns(messages)
        note_template_traps(chat, messages)
        return [self._row(chat, part) for part in chat.stretches(messages)]

    def _row(self, chat: Chat, messages: list[Message]) -> Row:
        need_no_media_tags(messages, *_MEDIA_TAGS)
        files = [_image_file(image.url) for message in messages for image in message.images]
        if files:
            messages = [with_image_tags(message) for message in messages]
        start = next(at for at, message in enumerate(messages) if message.role != "system")
        turns = groupby(messages[start:], key=lambda message: message.role == "assistant")
        if any(message.images for message in messages[:start]):
            raise SkipEpisode("it has an image in its system prompt")
        data: Json = {
            "conversations": [
                (_answer if answers else _question)(chat, list(group)) for answers, group in turns
            ],
            "system": "\n\n".join(message.content for message in messages[:start]),
            "tools": as_text([tool.model_dump() for tool in chat.tools]) if chat.tools else "",
        }
        if files:
            data["images"] = [name for name, _ in files]
        return Row(data, messages, files)

    def package(self, lines: Callable[[], Iterator[bytes]], warn: Callable[[str], None]) -> Iterator[bytes]:
        # Every column that the index declares must exist, and a row that was made may not have been written.
        for line in lines():
            self._has_images = self._has_images or b'"images":["' in line
            yield line

    def index(self, files: Sequence[str]) -> Json:
        columns = {"messages": "conversations", "system": "system", "tools": "tools"}
        if self._has_images:
            columns["images"] = "images"
        return {
            PurePath(f).stem: {"file_name": f, "formatting": "sharegpt", "columns": columns} for f in files
        }


def _image_file(url: str) -> tuple[str, bytes]:
    """LLaMA-Factory opens an image only by its path."""
    if not (held := _DATA_URL.match(url)):
        raise SkipEpisode("an image is a link, and this format needs its file")
    try:
        data = base64.b64decode(url[held.end() :])
    except ValueError:
        raise SkipEpisode("an image is damaged") from None
    return f"images/{hashlib.blake2b(data, digest_size=12).hexdigest()}.{held[1]}", data


def _question(chat: Chat, messages: list[Message]) -> Json:
    if any(message.role == "system" for message in messages):
        raise SkipEpisode("a system message comes in mid-conversation")
    if len(messages) > 1:
        chat.notes.add("consecutive user turns or tool results merged")
    speaker = "observation" if messages[0].role == "tool" else "human"
    return {"from": speaker, "value": "\n".join(message.content for message in messages)}


def _answer(chat: Chat, messages: list[Message]) -> Json:
    if len(messages) > 1:
        raise SkipEpisode("two assistant turns follow each other")
    [message] = messages
    if not message.tool_calls:
        return {"from": "gpt", "value": with_think_tags(message)}
    # LLaMA-Factory reads only a thought before the calls, so any text beside them goes there.
    thought = "\n\n".join(filter(None, [message.reasoning, message.content]))
    if message.content:
        chat.notes.add("text beside a tool call written as its reasoning")
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    written = as_text(calls if len(calls) > 1 else calls[0])
    _need_readable_call(thought, written)
    said = Message(role="assistant", reasoning=thought, content=written)
    return {"from": "function_call", "value": with_think_tags(said)}


def _need_readable_call(thought: str, calls: str) -> None:
    """LLaMA-Factory finds the thought and the calls of a turn by their tags, wherever those stand."""
    advice = "which LLaMA-Factory misreads; tokens keeps it"
    for tag in _MEDIA_TAGS:
        if tag in calls:
            raise SkipEpisode(f"a call's arguments have {tag}, {advice}")
    if "</tool_call>" in (thought + calls).partition("<tool_call>")[2]:
        raise SkipEpisode(f"a call's arguments, or the text beside it, have <tool_call> tags, {advice}")
    if "</think>" in thought or "</think>" in calls.partition("<think>")[2]:
        raise SkipEpisode(f"a call's arguments, or the text beside it, have <think> tags, {advice}")


class ShareGptReader(Reader):
    description = "ShareGPT conversations"

    def fits(self, document: Json) -> bool:
        return "conversations" in document

    def read(self, document: Json, source: object) -> list[ReadResult]:
        row = ChatRow(document)
        given = parsed(row.take("conversations"), "conversations")
        if not isinstance(given, list):
            raise BadRecord(f"'conversations' must be a list of turns, not {shown(given)}")
        if row.name_of("chosen") and row.name_of("rejected"):
            return [read_pair(ChatRow(document))]
        turns = [{"role": "assistant", "content": turn} if isinstance(turn, str) else turn for turn in given]
        return [row.result(row.episode(read_messages(turns, "conversations")))]
