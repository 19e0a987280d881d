"""One server's address and token, and its HTTP routes."""

import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx
from socksio import SOCKSError

from rollbook.backend.core.environment import EnvError, Unreachable
from rollbook.backend.core.json_values import as_object
from rollbook.backend.openenv.frames import MAX_REPLY_BYTES
from rollbook.backend.system.http import BodyTooLarge, is_local, read_response, tls_context
from rollbook.backend.system.outbound import check_allowed, how_to_pair_token
from rollbook.backend.system.urls import base_url
from rollbook.db.jsontext import decode, encode

_NO_ANSWER = (httpx.HTTPError, httpx.InvalidURL, SOCKSError, OSError, ValueError)


@dataclass(slots=True)
class Reply:
    status: int
    body: Any
    """None when it is not JSON."""


class Endpoint:
    def __init__(self, url: str, token: str | None, timeout: float, connect_timeout: float) -> None:
        self.url = base_url(url)
        check_allowed(self.url)
        self.host = urlsplit(self.url).hostname or ""
        self.local = is_local(self.host)
        self.timeout = timeout
        self.connect_timeout = connect_timeout
        self._token = (token or "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise Unreachable("The token holds a line break or a character outside ASCII. Copy it again.")
        self.headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        self._http: httpx.Client | None = None

    def redact(self, error: EnvError) -> EnvError:
        """The error without the token, which a server may have repeated in its answer."""
        if self._token:
            error.args = (str(error).replace(self._token, "[token]"),)
        return error

    def unreachable(self, cause: object) -> EnvError:
        advice = "Check the URL, and that the server is running."
        return self.redact(Unreachable(f"Cannot reach {self.url} ({cause}). {advice}"))

    def not_an_env_server(self, sign: str) -> EnvError:
        advice = "Check the scheme, the port and the path."
        if not self._token and self.host.endswith(".hf.space"):
            advice += f" A private Space also needs a token, and none was sent. {how_to_pair_token(self.url)}"
        return self.redact(Unreachable(f"{self.url} is not an OpenEnv server: {sign}. {advice}"))

    def optional(self, path: str, body: Any = None) -> Any:
        """The JSON of a route that a server may lack, or None."""
        reply = self.request(path, body)
        return reply.body if reply.status == 200 else None

    def request(self, path: str, body: Any = None, *, timeout: float | None = None) -> Reply:
        """A GET, or a POST when there is a body. Raises when the server is down or turns us away."""
        try:
            reply = self._fetch(path, body, timeout or self.timeout)
        except BodyTooLarge:
            raise EnvError(f"The answer to {path} is over 100 MiB. Make the server send less.") from None
        except httpx.ReadTimeout:
            raise self.unreachable(f"no answer to {path} within {timeout or self.timeout:g} s") from None
        except _NO_ANSWER as error:
            raise self.unreachable(str(error) or type(error).__name__) from None
        if reply.status in (401, 403):
            advice = (
                "Check the token." if self._token else f"No token was sent. {how_to_pair_token(self.url)}"
            )
            raise Unreachable(f"{self.url} refused access (HTTP {reply.status}). {advice}")
        if reply.status in (429, 502, 503, 504):
            detail = as_object(reply.body).get("detail") or "it may be starting, asleep or overloaded"
            raise self.unreachable(f"HTTP {reply.status}: {str(detail)[:2000]}")
        return reply

    def upgrade(self, path: str, headers: dict[str, str]) -> httpx.Response:
        """A GET whose body is left unread. After a 101, the response holds the connection."""
        try:
            request = self._client().build_request(
                "GET", self.url + path, headers=headers, timeout=self.connect_timeout
            )
            return self._client().send(request, stream=True)
        except _NO_ANSWER as error:
            raise self.unreachable(str(error) or type(error).__name__) from None

    def close(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            http.close()

    def _fetch(self, path: str, body: Any, timeout: float) -> Reply:
        deadline = time.monotonic() + timeout
        with self._client().stream(
            "GET" if body is None else "POST",
            self.url + path,
            content=None if body is None else encode(body, strict=True),
            timeout=httpx.Timeout(timeout, connect=self.connect_timeout),
        ) as response:
            content = read_response(response, MAX_REPLY_BYTES, deadline)
        try:
            return Reply(response.status_code, decode(content))
        except ValueError:
            return Reply(response.status_code, None)

    def _client(self) -> httpx.Client:
        if self._http is None:
            self._http = httpx.Client(
                # Uncompressed, so that the limit on a body's size is also a limit on memory.
                headers={**self.headers, "Accept-Encoding": "identity", "Content-Type": "application/json"},
                verify=tls_context(),
                trust_env=not self.local,
                # Well under uvicorn's 5 s, so that no request meets a connection as it closes.
                limits=httpx.Limits(keepalive_expiry=2),
            )
        return self._http
