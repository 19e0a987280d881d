"""Takes the fields that hold credentials out of what is stored beside a conversation.

It goes by a field's name and place, and reads no free text. What a model saw or said stays as it is.
"""

import re
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel

from rollbook.db.jsontext import as_text, decode, encode, map_strings
from rollbook.db.records import Episode, Json, Message, Unread

REMOVED = "[removed]"
RAW_INPUT = "a model call's input, which has no known shape"
"""The `Unread` of a trace whose first message is a whole request, with its settings."""

# Names are compared in lower case, with their letters alone.
_CREDENTIAL = re.compile(
    r"(apikey|(access|refresh|auth|bearer|session|ad|api|credit)token|(client|api)secret|secret(access)?key)$"
)
_ACCESS_HOLDER = re.compile(r"headers?$|^authentication$")
_IN_ACCESS_HOLDER = re.compile(
    r"(authorization|auth|(?<!idempotency)key|token|secret|password|cookie|string)$"
)
_URL = re.compile(r"(url|uri|urlfull|apibase|endpoint)$")
_SAID = frozenset(("arguments", "args", "toolcalls", "properties", "content", "parts"))
_OF_A_SERVER = frozenset(("server_url", "connector_id", "authorization_token"))
_SIGNS = (b"auth", b"key", b"secret", b'token"', b"token\\", b"token'", b"header", b"mcp", b"://")

_SCHEME = re.compile(r"(bearer|basic|token) ", re.I)
_NO_SECRET = re.compile(r"\$?\{?[A-Z]+(_[A-Z0-9]+)+\}?|.*(\*\*\*|(?i:redacted)).*|.{0,7}", re.S)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w=+~.%-]{16,}")
_USER_IN_URL = re.compile(r"(?<=://)[^/?#\s]+(?=@)")
_QUERY_ITEM = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")
_PATH_PART = re.compile(r"(?<=[^/]/)[^/]+")
_QUOTED_FIELD = re.compile(r"""(["'])([\w.-]{1,60})\1\s*:\s*["']([^"']+)""")
_DEEPEST = 100
Holder = TypeVar("Holder", bound=BaseModel)


def without_credentials(value: Json) -> Json:
    """Settings as they may be stored."""
    cleaned: Json = Remover().clean(value)
    return cleaned


def were_removed(settings: Json) -> bool:
    """Whether a credential is missing from stored settings. Elsewhere, the mark is a user's own text."""
    filled = map_strings(settings, lambda text: text.replace(REMOVED, "a1" * 10))
    return bool(filled != settings and without_credentials(filled) != filled)


def may_hold_credentials(text: bytes) -> bool:
    """A quick test of JSON, which most episodes fail."""
    lower = text.lower()
    return any(sign in lower for sign in _SIGNS)


class Remover:
    """Gives copies without credentials, or the very object where it held none, and notes what it removed."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        """Of the fields, in order."""
        self._values: list[str] = []

    @property
    def count(self) -> int:
        return len(self._values)

    def note(self) -> str:
        return f"credentials were not stored ({', '.join(sorted(self.names))})"

    def clean(self, value: Any) -> Any:
        if not value or not may_hold_credentials(encode(value)):
            return value
        return self._walk(value, "", False, _DEEPEST)

    def episode(self, episode: Episode) -> Episode:
        beside = [(said.meta, said.unread, said.provider_state) for said in episode.messages]
        extras = [tool.model_extra for tool in episode.tools]
        infos = [step.info for step in episode.steps if step.info]
        if not (episode.meta or episode.unread or infos or any(map(any, beside)) or any(extras)):
            return episode
        if not self._is_raw(episode) and not may_hold_credentials(
            encode([episode.meta, episode.unread, beside, extras, infos])
        ):
            return episode
        before = self.count
        messages = [self._message(said) for said in episode.messages]
        if messages and self._is_raw(episode):
            messages[0] = self._copy(messages[0], content=self.clean(messages[0].content))
        cleaned: Json = {
            "messages": messages,
            "steps": [self._copy(step, info=self.clean(step.info)) for step in episode.steps],
            "tools": [self._copy(tool, **self.clean(tool.model_extra or {})) for tool in episode.tools],
            "unread": self.unread(episode.unread),
            # A played task's metadata is the user's own columns, which its graders read again.
            "meta": episode.meta if episode.env_spec.task_set else self.clean(episode.meta),
        }
        if self.count == before:
            return episode
        if "error" in episode.meta:
            cleaned["meta"] = {
                **cleaned["meta"],
                "error": map_strings(cleaned["meta"]["error"], self.without_echo),
            }
        return episode.model_copy(
            update=cleaned | {"error": episode.error and self.without_echo(episode.error)}
        )

    def unread(self, parts: list[Unread]) -> list[Unread]:
        return [self._copy(part, value=self.clean(part.value)) for part in parts]

    def _is_raw(self, episode: Episode) -> bool:
        return any(part.what == RAW_INPUT for part in episode.unread)

    def _message(self, said: Message) -> Message:
        state, unread = self.clean(said.provider_state), self.unread(said.unread)
        return self._copy(said, meta=self.clean(said.meta), provider_state=state, unread=unread)

    def _copy(self, holder: Holder, **fields: Any) -> Holder:
        return holder.model_copy(update=fields) if self._values else holder

    def without_echo(self, text: str) -> str:
        """A refusal may repeat the credential that it refuses."""
        for word in (word for given in self._values for word in given.split()):
            if _RANDOM.fullmatch(word):
                text = text.replace(word, REMOVED)
        return text

    def _walk(self, value: Any, holder: str, in_server: bool, depth: int) -> Any:
        """`holder` names the field that the value is in. `in_server`: it is part of an MCP server's definition."""
        before = self.count
        cleaned = value
        if depth and isinstance(value, list):
            cleaned = [self._walk(item, holder, in_server, depth - 1) for item in value]
        elif depth and isinstance(value, dict):
            in_server = in_server or value.get("type") == "mcp" or not _OF_A_SERVER.isdisjoint(value)
            cleaned = {
                key: item if _was_said(key, value) else self._field(str(key), item, holder, in_server, depth)
                for key, item in value.items()
            }
        elif depth and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            cleaned = self._in_json_text(value, holder, in_server, depth - 1)
        return value if self.count == before else cleaned

    def _field(self, key: str, value: Any, holder: str, in_server: bool, depth: int) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        # A tracer flattens its fields, as in http.request.header.authorization.
        *above, name = [_plain(part) for part in key.split(".")]
        holder = above[-1] if above else holder
        in_server = in_server or "mcpservers" in (*above, name)
        if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            return [self._field(key, item, holder, in_server, depth) for item in value]
        if isinstance(value, str) and _is_credential(name, value, holder, in_server):
            return self._remove(key, value)
        if isinstance(value, str) and _URL.search(_plain(key)) and "://" in value[:20]:
            return self._in_url(key, value, in_server)
        return self._walk(value, name, in_server, depth - 1)

    def _remove(self, name: str, value: str) -> str:
        if value != REMOVED:
            self.names[name.rpartition(".")[2][:60]] = None
            self._values.append(value)
        return REMOVED

    def _in_json_text(self, text: str, holder: str, in_server: bool, depth: int) -> str:
        if not may_hold_credentials(text.encode(errors="replace")):
            return text
        try:
            return as_text(self._walk(decode(text), holder, in_server, depth))
        except ValueError:
            # It is Python's own notation, or a tracer has cut it short.
            return _QUOTED_FIELD.sub(lambda field: self._quoted_field(field, "mcp" in text), text)

    def _quoted_field(self, field: re.Match[str], in_server: bool) -> str:
        if not _is_credential(_plain(field[2]), field[3], "", in_server):
            return field[0]
        return field[0].removesuffix(field[3]) + self._remove(field[2], field[3])

    def _in_url(self, key: str, url: str, in_server: bool) -> str:
        """Some MCP servers have their secret anywhere in the path or the query."""

        def in_query(item: re.Match[str]) -> str:
            is_named = _IN_ACCESS_HOLDER.search(_plain(item[1])) and not _NO_SECRET.fullmatch(item[2])
            is_secret = is_named or (in_server and _RANDOM.fullmatch(item[2]))
            return f"{item[1]}={self._remove(key, item[2])}" if is_secret else item[0]

        def in_path(part: re.Match[str]) -> str:
            return self._remove(key, part[0]) if in_server and _RANDOM.fullmatch(part[0]) else part[0]

        start, mark, query = _USER_IN_URL.sub(lambda user: self._remove(key, user[0]), url).partition("?")
        return _PATH_PART.sub(in_path, start) + _QUERY_ITEM.sub(in_query, mark + query)


@lru_cache(4096)
def _plain(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _was_said(key: object, holder: Json) -> bool:
    """Whether a field is a copy of what a model saw or said, such as a call's arguments or a tool's schema."""
    if key in ("input", "output"):
        return str(holder.get("type")).endswith(("_use", "_call", "_call_output", "_result"))
    return _plain(str(key)) in _SAID


def _is_credential(name: str, value: str, holder: str, in_server: bool) -> bool:
    if not value:
        return False
    if name == "authorizationtoken" or (holder, name) == ("domainsecrets", "value"):
        return True
    if in_server and (name == "authorization" or holder == "headers"):
        return True
    if _NO_SECRET.fullmatch(value):
        return False
    if _ACCESS_HOLDER.search(holder) or (in_server and holder == "env"):
        return bool(_IN_ACCESS_HOLDER.search(name))
    # A data set may well have a column of this name.
    if name == "authorization":
        return holder == "tools" or bool(_SCHEME.match(value))
    return bool(_CREDENTIAL.search(name))
