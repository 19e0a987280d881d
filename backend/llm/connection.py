"""One HTTP exchange with a model's endpoint. Only this module sees the key."""

import os
import re
import threading
import time
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx
from socksio import SOCKSError

from rollbook.backend.core.policy import CannotPlay, PolicyError
from rollbook.backend.llm import messages_api
from rollbook.backend.llm.direct import CONNECT_SECONDS, DirectClient, Response
from rollbook.backend.llm.refusals import NoConnection, Refusal, RetryableError, TimedOut
from rollbook.backend.llm.settings import ModelSettings, is_anthropic
from rollbook.backend.system.http import BodyTooLarge, is_local, read_response, tls_context
from rollbook.backend.system.outbound import check_allowed
from rollbook.db.jsontext import decode, encode, map_strings
from rollbook.db.records import Json
from rollbook.db.records.credentials import Remover

MAX_REPLY_BYTES = 32 * 2**20
_SHORTEST_SECRET = 8  # Local servers are given keys such as "none", which also occur in ordinary text.


class Connection:
    """Safe to share between threads."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._root, _, self._query = settings.base_url.partition("?")
        if not settings.served:
            check_allowed(self._root)
        # Anthropic's own clients take a base URL without its version.
        if settings.api == "messages" and not re.search(r"/v\d\w*$", self._root):
            self._root += "/v1"
        variable = settings.key_to_send()
        self._key = os.environ.get(variable or "", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise CannotPlay(f"{variable} holds a character that no key has. Copy the key again.")
        self._in_sampling = Remover()
        self._in_sampling.clean(settings.sampling)
        self.reached = False
        """Before the server has been reached once, a failed connection means a wrong address, not an outage."""
        self._per_thread = threading.local()

    def request(self, path: str, body: Json | None) -> Json:
        """A GET, or a POST when there is a body. Raises `Refusal` for an answer that is an error."""
        try:
            status, headers, content = self._fetch(path, body)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, SOCKSError) as error:
            raise NoConnection("no connection", self._redact(str(error))) from None
        except (httpx.InvalidURL, UnicodeError) as error:
            raise CannotPlay(f"{self._settings.base_url} is no usable URL ({error}). Check it.") from None
        except BodyTooLarge:
            raise PolicyError(f"The endpoint's reply is over {MAX_REPLY_BYTES >> 20} MB.") from None
        except httpx.TimeoutException:
            self.reached = True
            raise TimedOut(self._settings.timeout) from None
        except httpx.HTTPError as error:
            detail = self._redact(str(error) or type(error).__name__)
            raise RetryableError("a broken connection", detail) from None
        self.reached = True
        try:
            answer = decode(content)
        except ValueError:
            answer = content.decode(errors="replace")
        if self._key or self._in_sampling.count:
            answer = map_strings(answer, self._redact)
        if status == 200 and isinstance(answer, dict) and not answer.get("error"):
            return answer
        raise Refusal(status, headers, answer)

    def _fetch(self, path: str, body: Json | None) -> Response:
        # One a thread: a shared pool searches all of its connections for every request.
        client: DirectClient | httpx.Client | None = getattr(self._per_thread, "client", None)
        if client is None:
            client = self._per_thread.client = self._new_client()
        sent = None if body is None else encode(body, strict=True)
        url = f"{self._root}{path}?{self._query}" if self._query else self._root + path
        if isinstance(client, DirectClient):
            return client.request(url, sent)
        deadline = time.monotonic() + self._settings.timeout
        with client.stream("GET" if sent is None else "POST", url, content=sent) as response:
            content = read_response(response, MAX_REPLY_BYTES, deadline)
            return Response(response.status_code, dict(response.headers), content)

    def _new_client(self) -> DirectClient | httpx.Client:
        """Wherever a proxy may apply, httpx decides whether it does."""
        proxies = getproxies().keys() & {"http", "https", "all"}
        if not proxies or is_local(urlsplit(self._root).hostname or ""):
            return DirectClient(self._headers(), self._settings.timeout, MAX_REPLY_BYTES)
        try:
            return httpx.Client(
                headers=self._headers(),
                timeout=httpx.Timeout(self._settings.timeout, connect=CONNECT_SECONDS),
                verify=tls_context(),
            )
        except (ValueError, httpx.InvalidURL):
            # The message must not repeat the URL, which may hold a password.
            raise CannotPlay(
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
                "Write it as http://HOST:PORT or socks5://HOST:PORT, and check NO_PROXY."
            ) from None

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        is_messages = self._settings.api == "messages"
        if is_messages:
            headers["anthropic-version"] = messages_api.VERSION
        if not self._key:
            return headers
        if is_messages:
            headers["x-api-key"] = self._key
        elif self._query:
            headers["api-key"] = self._key  # Azure's classic URLs.
        # Some other servers of Anthropic's API read only this one.
        if not (is_messages and is_anthropic(self._root)):
            headers["Authorization"] = f"Bearer {self._key}"
        return headers

    def _redact(self, text: str) -> str:
        text = self._in_sampling.without_echo(text)
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text
