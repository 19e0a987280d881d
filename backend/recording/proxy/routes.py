"""What a request's path and headers say: where it goes, which API it is, and whose session it belongs to."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from rollbook.backend.core.json_values import as_object
from rollbook.backend.llm.codec import Api, as_string
from rollbook.backend.llm.settings import normal_url
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode, scrub
from rollbook.db.records import Json

SCORE_PATH = "/rollbook/score"
MAX_SESSION_LENGTH = 500
_PREFIXES = re.compile(r"(?:/t/([^/]+))?(?:/s/(.+?(?=(?:/openai)?/v1(?:/|$)|/rollbook/)|[^/]+))?(/.*)?", re.S)
_ONE_RESPONSE = re.compile(r"/responses/([^/]+)/?$")
_UNDER_THE_VERSION = re.compile(r"/(chat/completions|responses|conversations|messages)(/|$)")
_VERSION = re.compile(r"/v\d\w*$")
_VENDORS_SESSION = re.compile(r"x-(?!parent-)[a-z0-9-]+-session-id")
_CODEX_SESSIONS = ("session-id", "session_id", "thread-id", "conversation_id")


class Route(NamedTuple):
    token: str
    session: str
    path: str
    """Without those two, and as it was sent."""

    @property
    def api(self) -> Api | None:
        """Of a POST that is a turn of a conversation."""
        path = self.path.rstrip("/")
        if path.endswith("/chat/completions"):
            return "chat"
        if path.endswith("/responses"):
            return "responses"
        return "messages" if path.endswith("/v1/messages") or path == "/messages" else None

    @property
    def response_id(self) -> str:
        """The id of the stored response that a GET of this path fetches, or ""."""
        found = _ONE_RESPONSE.search(self.path)
        return unquote(found[1]) if found else ""


def read_route(raw_path: str) -> Route:
    found = _PREFIXES.fullmatch(raw_path)
    if not found or ".." in re.split(r"[/\\]", unquote(raw_path)):
        raise RollbookError(
            "That is no path of a model's API. Use /v1/…, or /s/SESSION/v1/… to name the episode."
        )
    return Route(unquote(found[1] or ""), unquote(found[2] or ""), found[3] or "/")


class Upstream:
    """A provider's base URL, as its own client takes it: with /v1 for OpenAI's, and without for Anthropic's."""

    def __init__(self, url: str) -> None:
        self.url, _, self._query = normal_url(url).partition("?")
        self.host = urlsplit(self.url).hostname or ""

    def url_for(self, route: Route, query: str, is_anthropics: bool) -> str:
        path = re.sub(r"^(/v1)+(?=/|$)", "", route.path)
        if path == route.path and not _UNDER_THE_VERSION.match(path):
            base = self._root_for(path)
        elif (is_anthropics or route.api == "messages") and not _VERSION.search(self.url):
            base = f"{self.url}/v1"
        else:
            base = self.url
        query = "&".join(filter(None, [query, "" if "api-version=" in query else self._query]))
        return f"{base}{path}?{query}" if query else base + path

    def _root_for(self, path: str) -> str:
        """Returns the base of a path that starts at the provider's root, such as /health or Azure's /openai/….

        The upstream's URL may hold the start of that path already, as in https://NAME.openai.azure.com/openai/v1.
        """
        parts = urlsplit(self.url)
        before, shared, _ = f"{parts.path}/".rpartition(f"/{path.split('/')[1]}/")
        return f"{parts.scheme}://{parts.netloc}{before if shared else _VERSION.sub('', parts.path)}"


def session_of(route: Route, headers: Mapping[str, str], body: Json) -> str | None:
    """The first of the ids that agents send."""
    is_codex = "codex" in (headers.get("originator", "") + headers.get("user-agent", "")).lower()
    given = [
        route.session,
        headers.get("x-rollbook-session"),
        headers.get("x-parent-session-id"),
        *(value for name, value in headers.items() if _VENDORS_SESSION.fullmatch(name)),
        *(headers.get(name) for name in _CODEX_SESSIONS if is_codex),
        headers.get("x-session-id"),
        _in_user_id(as_string(as_object(body.get("metadata")).get("user_id"))),
        _in_baggage(headers.get("baggage", "")),
        conversation_id(body),
    ]
    return next((session_name(name) for name in given if name and name.strip()), None)


def conversation_id(body: Json) -> str:
    """Returns the id of the stored conversation that a Responses request names, or ""."""
    given = body.get("conversation")
    return as_string(given.get("id") if isinstance(given, dict) else given or None)


def session_name(given: str) -> str:
    return scrub(given.strip()[:MAX_SESSION_LENGTH])


def _in_user_id(user_id: str) -> str:
    if not user_id.startswith("{"):
        return user_id.partition("_session_")[2]
    try:
        return as_string(as_object(decode(user_id)).get("session_id"))
    except ValueError:
        return ""


def _in_baggage(baggage: str) -> str:
    found = re.search(r"(?:^|,)\s*session[._]id=([^,;]+)", baggage)
    return unquote(found[1]) if found else ""
