"""A copy of one request and its reply, as they passed, and the calls that the codecs read in it."""

import hashlib
import re
import time
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.calls.requests import only_adds_tools
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.responses import split_tools
from rollbook.backend.formats.shapes.unread import from_codec, name_missing_end
from rollbook.backend.llm.codec import REFUSED, Api, Reply
from rollbook.backend.llm.registry import CODECS
from rollbook.backend.llm.responses_api import PENDING
from rollbook.backend.llm.streams import Events, whole_reply
from rollbook.backend.recording.proxy.routes import Route, session_of
from rollbook.backend.stitching.history import BILLING_HEADER, History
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
        tools, unread = _take_tools(body)
        request = CODECS[self.api].read_request(body)
        messages, prefill = _with_one_system(request.messages), ""
        last = messages[-1] if messages else None
        if (
            self.api == "messages"
            and last
            and last.role == "assistant"
            and not (last.tool_calls or last.provider_state)
        ):
            prefill = messages.pop().content
            notes.append("a reply was joined to the start that its request gave it")
        session = session_of(self.route, self.headers, body)
        session = session and self.without_secrets(session)
        unread += from_codec(request.unread)
        if self.api == "responses" and body.get("prompt"):
            unread.append(Unread(what="a prompt that the provider keeps", needed=True))
        fields = request.fields
        if self.api == "responses":
            fields = fields | {"instructions": bool(body.get("instructions"))}
        remover = Remover()
        fields, unread = remover.clean(fields), remover.unread(unread)
        if remover.names:
            notes.append(remover.note())
        return Prompt(
            History(messages, session), tools, request.model, fields, session, unread, prefill, notes
        )

    @cached_property
    def _reply_body(self) -> Json | None:
        if self.events:
            self.events.close()
            return whole_reply(self.api, self.events)
        return as_object(_json(b"".join(self.chunks), "reply")) if self.is_whole else None

    @property
    def is_pending(self) -> bool:
        """Whether the provider only took the request, to answer it in the background. That is no failure."""
        if self.api != "responses" or self.status != 200 or self.unreadable:
            return False
        body = self._reply_body or {}
        # A stream that broke off has such a status too. Its response goes on only in the background.
        return body.get("status") in PENDING and bool(body.get("background") or not self.events)

    def replies(self) -> list[Reply]:
        """One for each choice. None where the call broke off before the model had said anything."""
        if self.unreadable:
            raise RollbookError(self.unreadable)
        body = self._reply_body
        if body is None or self.is_pending:
            return []
        notes = list(self.prompt.notes)
        body = self._redacted(body, notes)
        choices = as_list(body.get("choices")) if self.api == "chat" else []
        bodies = [body | {"choices": [choice]} for choice in choices] or [body]
        for other in bodies[1:]:
            other["usage"] = other["id"] = None  # They are those of all the choices together.
        replies = [self._finished(CODECS[self.api].read_reply(each), notes) for each in bodies]
        if was_prompt_cut(self.prompt.history.messages, replies[0].message.meta.get("prompt_tokens"), body):
            for reply in replies:
                mark_cut_prompt(reply.message)
        return [reply for reply in replies if not reply.fault or _says_anything(reply.message)]

    def _finished(self, reply: Reply, notes: list[str]) -> Reply:
        message = reply.message
        message.content = self.prompt.prefill + message.content
        message.masked = message.meta.get("unusable", REFUSED) != REFUSED
        message.unread = from_codec(reply.unread)
        name_missing_end(message)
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


def _take_tools(body: Json) -> tuple[list[Tool], list[Unread]]:
    """Codex has them in namespaces, and among its input."""
    given = list(as_list(body.pop("tools", None)))
    if items := as_list(body.get("input")):
        given += [tool for item in items if only_adds_tools(item) for tool in item["tools"]]
        body["input"] = [item for item in items if not only_adds_tools(item)]
    functions, built_in = split_tools(given)
    return list({tool.name: tool for tool in read_tools(functions)}.values()), built_in


def _with_one_system(messages: list[Message]) -> list[Message]:
    """Chat templates take one system prompt. Claude Code's billing header is not shown to the model."""
    system = list(takewhile(lambda message: message.role == "system" and not message.images, messages))
    texts = [BILLING_HEADER.sub("", message.content) for message in system]
    text = "\n\n".join(filter(None, texts))
    return [*([Message(role="system", content=text)] if text else []), *messages[len(system) :]]


def _says_anything(message: Message) -> bool:
    return bool(message.content or message.reasoning or message.tool_calls)
