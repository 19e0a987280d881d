"""The two ways to hold one environment on a server: a socket, or the HTTP routes of OpenEnv 0.1."""

import threading
from contextlib import suppress
from typing import ClassVar
from urllib.parse import urlsplit
from weakref import WeakValueDictionary, finalize

from rollbook.backend.core.environment import EnvError, Refused, ServerFull, SessionLost, Unreachable
from rollbook.backend.core.json_values import as_object
from rollbook.backend.openenv import frames
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.backend.openenv.websocket import Closed, NotUpgraded, WebSocket
from rollbook.db.jsontext import decode, encode
from rollbook.db.records import Json

_CLOSE_SECONDS = 2


class Dropped(SessionLost):
    """The server, or the network, closed the socket before the reply came."""


def open_connection(endpoint: Endpoint, ping_interval: float | None) -> "Connection":
    try:
        connection = SocketConnection(endpoint, ping_interval)
    except NotUpgraded as error:
        status = error.status
    else:
        connection.prove_slot()
        return connection
    _require_version_0_1(endpoint, status)
    return SharedConnection(endpoint)


def _require_version_0_1(endpoint: Endpoint, socket_status: int) -> None:
    """Later versions answer the same HTTP routes but keep no state, so they must never be played there."""
    schema = endpoint.request("/schema")
    if "action" in as_object(schema.body):
        raise Unreachable(
            f"{endpoint.url} refused a WebSocket on /ws (HTTP {socket_status}), and its version cannot be "
            "played without one. Check that the server, and any proxy before it, allows WebSockets. "
            "To go round a proxy of your own, set NO_PROXY."
        )
    if not (
        socket_status in (403, 404)
        and schema.status == 404
        and "status" in as_object(endpoint.optional("/health"))
        and isinstance(endpoint.optional("/state"), dict)
    ):
        raise endpoint.not_an_env_server(f"/ws answered HTTP {socket_status}")


class SocketConnection:
    def __init__(self, endpoint: Endpoint, ping_interval: float | None) -> None:
        self._endpoint = endpoint
        self._waiting = False
        self._interrupted = False
        self._socket = WebSocket(endpoint, ping_interval)
        # The socket's own thread keeps it alive, so a client that is dropped unclosed would hold its slot.
        finalize(self, self._socket.interrupt)

    @property
    def is_open(self) -> bool:
        return self._socket.is_open

    def prove_slot(self) -> None:
        """A full server completes the handshake too, so only an answer shows that we have a slot."""
        try:
            self.call("state")
        except Unreachable:
            raise
        except EnvError as error:
            # An environment may have no state before its first reset.
            if not self.is_open:
                self.close()
                raise Unreachable(f"{self._endpoint.url} opened no session. {error}") from None

    def call(self, kind: str, data: Json | None = None) -> Json:
        """Sends one request, and returns the data of its reply."""
        request = encode({"type": kind} if data is None else {"type": kind, "data": data}, strict=True)
        if len(request) > frames.MAX_REQUEST_BYTES:
            raise Refused("The request is over 16 MiB, which servers do not take. Send less.")
        try:
            self._waiting = True
            reply = self._exchange(request, kind)
            self._waiting = False
        except BaseException:
            # Messages have no ids, so the next call would be handed this one's late reply.
            self.close()
            raise
        if reply["type"] != "error":
            return as_object(reply["data"])
        if reply["data"].get("code") in frames.FATAL_CODES:
            self.close()
        raise self._endpoint.redact(frames.read_error(reply["data"]))

    def interrupt(self) -> None:
        """Ends the connection without waiting. Any thread may call it."""
        self._interrupted = True
        self._socket.interrupt()

    def close(self) -> None:
        if self.is_open and not self._waiting:
            # The server frees the slot before it closes, so waiting for that lets the next client in.
            with suppress(Closed, TimeoutError):
                self._socket.exchange(b'{"type":"close"}', _CLOSE_SECONDS)
        self._socket.close()

    def _exchange(self, request: bytes, kind: str) -> Json:
        try:
            text = self._socket.exchange(request, self._endpoint.timeout)
        except TimeoutError:
            raise SessionLost(
                f"The server did not answer a {kind} within {self._endpoint.timeout:g} s. "
                "If the environment is that slow, raise the timeout."
            ) from None
        except Closed as error:
            if self._interrupted:
                raise EnvError(f"The {kind} was interrupted. Reset to go on.") from None
            if error.too_large:
                raise EnvError("The server's reply is over 100 MiB. Make it send less.") from None
            message = f"The connection to the server was lost ({error}). See its log, and reset to go on."
            raise self._endpoint.redact(Dropped(message)) from None
        return _read_reply(text, kind)


def _read_reply(text: str | bytes, kind: str) -> Json:
    try:
        reply = as_object(decode(text))
    except ValueError:
        reply = {}
    expected = "observation" if kind in ("reset", "step") else kind
    if reply.get("type") not in (expected, "error") or not isinstance(reply.get("data"), dict):
        raise EnvError(f"The reply to a {kind} is not an OpenEnv message. Check that the URL is right.")
    return reply


class SharedConnection:
    """OpenEnv 0.1 has one environment for all its clients, so this process lets in one at a time."""

    _holders: ClassVar[WeakValueDictionary[object, "SharedConnection"]] = WeakValueDictionary()
    _lock = threading.Lock()

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.is_open = True
        parts = urlsplit(endpoint.url)
        self._key = ("localhost" if endpoint.local else endpoint.host, parts.port, parts.path)
        with self._lock:
            if self._holders.setdefault(self._key, self) is not self:
                raise ServerFull(
                    f"{endpoint.url} runs OpenEnv 0.1, whose one environment is in use. "
                    "Wait, or close the other client."
                )

    def call(self, kind: str, data: Json | None = None) -> Json:
        try:
            reply = self._endpoint.request(f"/{kind}", {"action": data} if kind == "step" else data)
        except BaseException as error:
            self.close()
            # A session was open, so this is a broken episode. The next reset finds out if the server is down.
            if isinstance(error, Unreachable):
                raise SessionLost(str(error)) from None
            raise
        if reply.status in (400, 422):
            raise self._endpoint.redact(frames.refusal(as_object(reply.body).get("detail")))
        if reply.status != 200 or not isinstance(reply.body, dict):
            raise EnvError(
                f"The environment failed on a {kind} (HTTP {reply.status}). OpenEnv 0.1 answers a "
                "malformed action in the same way, so check the action and the server's log."
            )
        return reply.body

    def interrupt(self) -> None:
        self.is_open = False

    def close(self) -> None:
        self.is_open = False
        with self._lock:
            if self._holders.get(self._key) is self:
                del self._holders[self._key]


Connection = SocketConnection | SharedConnection
