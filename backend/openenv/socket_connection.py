"""Holds one environment on a server, over its socket."""

from contextlib import suppress
from weakref import finalize

from rollbook.backend.core.environment import EnvError, Refused, SessionLost, StepResult, Unreachable
from rollbook.backend.core.json_values import as_object
from rollbook.backend.openenv import frames
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.backend.openenv.websocket import Closed, NotUpgraded, WebSocket
from rollbook.db.jsontext import decode, encode
from rollbook.db.records import Json

_CLOSE_SECONDS = 2
IF_BY_HAND = 'If it is hand-written and keeps its game over HTTP, say so in a profile: under [dialect], protocol = "http".'


class Dropped(SessionLost):
    """The server, or the network, closed the socket before the reply came."""


def open_socket(endpoint: Endpoint, ping_interval: float | None) -> "SocketConnection":
    try:
        connection = SocketConnection(endpoint, ping_interval)
    except NotUpgraded as error:
        raise _no_socket(endpoint, error.status) from None
    connection.prove_slot()
    return connection


def _no_socket(endpoint: Endpoint, status: int) -> EnvError:
    """The package answers the HTTP routes too, but keeps no state there, so it must never be played on them."""
    if "action" not in as_object(endpoint.optional("/schema")) and not endpoint.optional("/openapi.json"):
        return endpoint.not_an_env_server(f"/ws answered HTTP {status}")
    return Unreachable(
        f"{endpoint.url} refused a WebSocket on /ws (HTTP {status}), and a server of the openenv package cannot "
        "be played without one. Check that the server, and any proxy before it, allows WebSockets. "
        f"To go round a proxy of your own, set NO_PROXY. {IF_BY_HAND}"
    )


class SocketConnection:
    refuses_unknown_tasks = False
    """Rollbook's own server does, which its replies show."""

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
                raise Unreachable(f"{self._endpoint.url} opened no session. {error} {IF_BY_HAND}") from None

    def reset(self, arguments: Json) -> StepResult[Json]:
        reply = self.call("reset", arguments)
        self.refuses_unknown_tasks = frames.OURS in as_object(reply.get("metadata"))
        return frames.read_result(reply)

    def step(self, action: Json) -> StepResult[Json]:
        return frames.read_result(self.call("step", action))

    def state(self) -> Json:
        return self.call("state")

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
