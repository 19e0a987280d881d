"""One server's address and token, and its HTTP routes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
from socksio import SOCKSError

from rollbook.backend.core.environment import EnvError, Unreachable
from rollbook.backend.core.json_values import as_object
from rollbook.backend.jobs.waiting import GaveUp, current_waiter
from rollbook.backend.openenv.frames import MAX_REPLY_BYTES
from rollbook.backend.system.http import BodyTooLarge, is_local, read_response, retry_after, tls_context
from rollbook.backend.system.outbound import check_allowed, how_to_pair_token
from rollbook.backend.system.urls import base_url
from rollbook.db.jsontext import decode, encode

_NO_ANSWER = (httpx.HTTPError, httpx.InvalidURL, SOCKSError, OSError, ValueError)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL, httpx.ProxyError, SOCKSError)


@dataclass(slots=True)
class Reply:
    status: int
    body: Any
    """None when it is not JSON."""
    text: str = ""
    """The start of a body that is not JSON."""
    retry_after: float | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Request(NamedTuple):
    method: str
    path: str
    body: Any = None
    headers: dict[str, str] | None = None


class NoAnswer(Unreachable):
    cause: str
    may_have_arrived: bool


def within_rate_limit(send: Callable[[], Reply]) -> Reply:
    """Waits for as long as the server answers 429, which says that it has not taken the request."""
    with current_waiter().backoff("the environment") as backoff:
        while True:
            reply = send()
            if reply.status != 429:
                return reply
            backoff.pause("its rate limit was reached (HTTP 429)", retry_after=reply.retry_after)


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
        self._remembered: dict[str, Any] = {}

    def twin(self, token_header: str = "") -> "Endpoint":
        """Returns one with connections of its own, which also sends the token under that header."""
        twin = Endpoint(self.url, self._token, self.timeout, self.connect_timeout)
        if token_header and self._token:
            twin.headers[token_header] = self._token
        return twin

    def redact(self, error: EnvError) -> EnvError:
        """The error without the token, which a server may have repeated in its answer."""
        error.args = (self._without_token(str(error)),)
        return error

    def unreachable(self, cause: object) -> EnvError:
        advice = "Check the URL, and that the server is running."
        return self.redact(Unreachable(f"Cannot reach {self.url} ({cause}). {advice}"))

    def not_an_env_server(self, sign: str, more_advice: str = "") -> EnvError:
        advice = f"Check the scheme, the port and the path.{more_advice}"
        if not self._token and self.host.endswith(".hf.space"):
            advice += f" A private Space also needs a token, and none was sent. {how_to_pair_token(self.url)}"
        return self.redact(Unreachable(f"{self.url} is not an OpenEnv server: {sign}. {advice}"))

    def optional(self, path: str, body: Any = None) -> Any:
        """The JSON of a route that a server may lack, or None."""
        reply = self.request(path, body)
        return reply.body if reply.status == 200 else None

    def remembered(self, path: str) -> Any:
        """Returns what `optional` gave the first time, since some servers allow few requests."""
        if path not in self._remembered:
            self._remembered[path] = self.optional(path)
        return self._remembered[path]

    def request(self, path: str, body: Any = None, *, timeout: float | None = None) -> Reply:
        """A GET, or a POST when there is a body. Raises when the server is down or turns us away."""
        request = Request("GET" if body is None else "POST", path, body)
        try:
            reply = within_rate_limit(lambda: self.send(request, timeout or self.timeout))
        except GaveUp as error:
            raise self.redact(Unreachable(f"Cannot reach {self.url}. {error}")) from None
        self.need_available(reply)
        return reply

    def send(self, request: Request, timeout: float) -> Reply:
        """Sends it once, and returns the reply whatever its status. Raises `NoAnswer`."""
        try:
            return self._fetch(request, timeout)
        except BodyTooLarge:
            raise EnvError(
                f"The answer to {request.path} is over 100 MiB. Make the server send less."
            ) from None
        except _NO_ANSWER as error:
            cause = str(error) or type(error).__name__
            if isinstance(error, httpx.ReadTimeout):
                cause = f"no answer to {request.path} within {timeout:g} s"
            fault = NoAnswer(str(self.unreachable(cause)))
            fault.cause, fault.may_have_arrived = self._without_token(cause), not isinstance(error, _NOT_SENT)
            raise fault from None

    def need_available(self, reply: Reply) -> None:
        if reply.status in (401, 403):
            advice = (
                "Check the token." if self._token else f"No token was sent. {how_to_pair_token(self.url)}"
            )
            raise Unreachable(f"{self.url} refused access (HTTP {reply.status}). {advice}")
        if reply.status in (502, 503, 504):
            detail = as_object(reply.body).get("detail") or "it may be starting, asleep or overloaded"
            raise self.unreachable(f"HTTP {reply.status}: {str(detail)[:2000]}")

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

    def _fetch(self, request: Request, timeout: float) -> Reply:
        deadline = time.monotonic() + timeout
        with self._client().stream(
            request.method,
            self.url + request.path,
            content=None if request.body is None else encode(request.body, strict=True),
            headers=request.headers,
            timeout=httpx.Timeout(timeout, connect=self.connect_timeout),
        ) as response:
            content = read_response(response, MAX_REPLY_BYTES, deadline)
            if response.status_code == 500:
                # After a crash, uvicorn drops the connection without saying so, and the next request would meet that.
                response.extensions["network_stream"].close()
        reply = Reply(
            response.status_code, None, retry_after=retry_after(response.headers.get("retry-after"))
        )
        try:
            reply.body = decode(content)
        except ValueError:
            reply.text = self._without_token(content[:4000].decode(errors="replace"))
        return reply

    def _without_token(self, text: str) -> str:
        return text.replace(self._token, "[token]") if self._token else text

    def _client(self) -> httpx.Client:
        if self._http is None:
            self._http = httpx.Client(
                # Uncompressed, so that the limit on a body's size is also a limit on memory.
                headers={**self.headers, "Accept-Encoding": "identity", "Content-Type": "application/json"},
                verify=tls_context(),
                trust_env=not self.local,
                # Under gunicorn's 2 s and uvicorn's 5 s, so that no request meets a connection as it closes.
                limits=httpx.Limits(keepalive_expiry=1),
            )
        return self._http
