"""A copy of one request and its reply, as they passed, and the calls that the codecs read in it."""

import hashlib
import re
import time
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.calls.requests import JOINED_PREFILL, as_prompt, take_prefill, with_added_tools
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.responses import split_tools
from rollbook.backend.formats.shapes.unread import note_ending
from rollbook.backend.llm.chat_api import each_choice
from rollbook.backend.llm.codec import Api, Reply, without
from rollbook.backend.llm.registry import CODECS
from rollbook.backend.llm.responses_api import PENDING
from rollbook.backend.llm.streams import Events, whole_reply
from rollbook.backend.recording.proxy.routes import Route, session_of
from rollbook.backend.stitching.history import History
from rollbook.db.episodes.bodies import zstd
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode, map_strings
from rollbook.db.recorded.endings import NOTES
from rollbook.db.records import Json, Message, Tool, Unread
from rollbook.db.records.credentials import Remover
from rollbook.db.records.cut_prompts import mark_cut_prompt, was_prompt_cut

MAX_BODY_BYTES = 64 * 2**20
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-rollbook-token")
_SUBAGENT_HEADERS = ("x-claude-code-agent-id", "x-parent-session-id", "x-openai-subagent")
_KEY_IN_QUERY = re.compile(r"(?:^|&)(?:api[-_]?)?key=([^&]+)")
# Local servers are given keys such as "not-needed", which also occur in ordinary text.
_SECRET = re.compile(r"(?=.*\d).{8,}|.{20,}|sk-.{5,}")


@dataclass
class Prompt:
    """What a request asks."""

    history: History
    tools: list[Tool]
    model: str
    fields: Json
    session: str | None
    unread: list[Unread]
    prefill: str = ""
    """The start that it gives its reply."""
    notes: list[str] = field(default_factory=list)
    reply_schema: Json | None = None


@dataclass
class Exchange:
    api: Api
    route: Route
    query: str
    headers: dict[str, str]
    body: bytes
    started_at: float = field(default_factory=time.time)
    status: int = 0
    """0 while there is no answer."""
    chunks: list[bytes] = field(default_factory=list)
    events: Events | None = None
    size: int = 0
    is_whole: bool = False
    """Whether the reply came to its end."""
    unreadable: str = ""
    """Why there is no copy of the reply."""

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > MAX_BODY_BYTES:
            self.unreadable = f"a reply was over {MAX_BODY_BYTES >> 20} MiB"
        if self.unreadable:
            self.chunks, self.events = [], None
        elif self.events:
            self.events.feed(chunk)
        else:
            self.chunks.append(chunk)

    @cached_property
    def secrets(self) -> list[str]:
        given = [self.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS]
        return [
            key
            for key in (*given, self.route.token, *_KEY_IN_QUERY.findall(self.query))
            if _SECRET.fullmatch(key)
        ]

    @cached_property
    def request_key(self) -> str:
        same = self.headers.get("idempotency-key", "").encode(), self.route.session.encode(errors="replace")
        return hashlib.blake2b(b"\n".join([*same, self.body]), digest_size=16).hexdigest()

    @property
    def is_marked_as_retry(self) -> bool:
        is_counted = self.headers.get("x-stainless-retry-count", "0") != "0"
        return is_counted or bool(self.headers.get("idempotency-key"))

    @property
    def is_subagent(self) -> bool:
        return any(self.headers.get(name) for name in _SUBAGENT_HEADERS)

    def without_secrets(self, text: str) -> str:
        for key in self.secrets:
            text = text.replace(key, "[key]")
        return text

    @cached_property
    def prompt(self) -> Prompt:
        notes: list[str] = []
        data = _unpacked(self.body, self.headers.get("content-encoding", "identity").lower())
        body = as_object(_json(data, "request"))
        if any(key.encode() in data for key in self.secrets):
            body = self._redacted(body, notes)
        body = with_added_tools(body)
        functions, unread = split_tools(as_list(body.get("tools") or body.pop("functions", None)))
        tools = list({tool.name: tool for tool in read_tools(functions)}.values())
        request = CODECS[self.api].read_request(body)
        # The stitcher may have recorded the turns that these two name.
        asked = as_prompt(request.messages, without(request.fields, "previous_response_id", "conversation"))
        prefill = take_prefill(asked.messages, self.api, request.fields)
        if prefill:
            notes.append(JOINED_PREFILL)
        session = session_of(self.route, self.headers, body)
        session = session and self.without_secrets(session)
        fields = request.fields
        if self.api == "responses":
            fields = fields | {"instructions": bool(body.get("instructions"))}
        remover = Remover()
        fields, unread = remover.clean(fields), remover.unread(unread + asked.unread)
        for message in asked.messages:
            message.unread = message.unread and remover.unread(message.unread)
        if remover.names:
            notes.append(remover.note())
        history = History(asked.messages, session)
        return Prompt(history, tools, request.model, fields, session, unread, prefill, notes, asked.schema)

    @cached_property
    def reply_body(self) -> Json | None:
        if self.events:
            self.events.close()
            return whole_reply(self.api, self.events)
        return as_object(_json(b"".join(self.chunks), "reply")) if self.is_whole else None

    @property
    def is_pending(self) -> bool:
        """Whether the provider only took the request, to answer it in the background. That is no failure."""
        if self.api != "responses" or self.status != 200 or self.unreadable:
            return False
        body = self.reply_body or {}
        # A stream that broke off has such a status too. Its response goes on only in the background.
        return body.get("status") in PENDING and bool(body.get("background") or not self.events)

    def replies(self) -> list[Reply]:
        """One for each choice. None where the call broke off before the model had said anything."""
        if self.unreadable:
            raise RollbookError(self.unreadable)
        body = self.reply_body
        if body is None or self.is_pending:
            return []
        notes = list(self.prompt.notes)
        body = self._redacted(body, notes)
        replies = [self._finished(CODECS[self.api].read_reply(each), notes) for each in each_choice(body)]
        if was_prompt_cut(self.prompt.history.messages, replies[0].message.meta.get("prompt_tokens"), body):
            for reply in replies:
                mark_cut_prompt(reply.message)
        return [reply for reply in replies if not reply.fault or _says_anything(reply.message)]

    def _finished(self, reply: Reply, notes: list[str]) -> Reply:
        message = reply.message
        message.content = self.prompt.prefill + message.content
        message.reply_schema = self.prompt.reply_schema
        note_ending(message)
        facts = {"response_id": reply.id, "cut_off": reply.fault, NOTES: list(notes)}
        message.meta |= {key: value for key, value in facts.items() if value}
        message.meta["seconds"] = round(time.time() - self.started_at, 3)
        return reply

    def _redacted(self, body: Json, notes: list[str]) -> Json:
        clean: Json = map_strings(body, self.without_secrets) if self.secrets else body
        if clean != body:
            notes.append("the client's key was in the conversation, and is stored as [key]")
        return clean


def _unpacked(data: bytes, encoding: str) -> bytes:
    """What is past the limit is left out, and the rest is then no JSON."""
    if encoding in ("gzip", "deflate"):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, MAX_BODY_BYTES)
    return bytes(zstd().ZstdDecompressor().decompress(data, MAX_BODY_BYTES)) if encoding == "zstd" else data


def _json(data: bytes, what: str) -> Any:
    try:
        return decode(data)
    except ValueError as error:
        raise RollbookError(f"a {what} was not JSON ({error})") from None


def _says_anything(message: Message) -> bool:
    return bool(message.content or message.reasoning or message.tool_calls)
