"""Sends a plain-HTTP server the requests of one game, and keeps other clients out for as long as one may change it."""

import threading
from concurrent.futures import Future
from urllib.parse import quote, urlencode

from rollbook.backend.core.environment import EnvError, Refused, SessionLost
from rollbook.backend.core.fields import key_text
from rollbook.backend.openenv.endpoint import Endpoint, NoAnswer, Reply, Request, within_rate_limit
from rollbook.backend.openenv.server_lock import take_server
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect, Route

LATE_SECONDS = 300
"""A request may change the game after its timeout. No other game begins for ten timeouts more, or at most this."""
IN_QUERY = "?"
"""Begins the name of an argument that goes into the query, though its route does not say so."""
_NOT_AGAIN = "It may have arrived, so it is not sent again."


def place_arguments(route: Route, given: Json) -> Request:
    """Puts each argument where the route declares it, and the others into the body."""
    rest, path = dict(given), route.path
    for name in route.in_path:
        if rest.get(name) is None:
            raise Refused(
                f"The server's {route.path} needs '{name}'. Choose a task, or give that to its reset."
            )
        # An escaped dot cannot climb out of the path.
        path = path.replace(f"{{{name}}}", quote(key_text(rest.pop(name)), safe="").replace(".", "%2E"))
    headers = {name: quote(key_text(rest.pop(name))) for name in route.headers if name in rest}
    in_query = [
        name for name in rest if route.method == "GET" or name in route.query or name.startswith(IN_QUERY)
    ]
    query = {name.removeprefix(IN_QUERY): key_text(rest[name]) for name in in_query}
    body = {name: rest[name] for name in rest if name not in in_query or name in (route.body or ())}
    target = f"{path}?{urlencode(query)}" if query else path
    return Request(route.method, target, None if route.method == "GET" else body, headers)


class Sender:
    """A rollout sends a step again after `SessionLost`, so one that may have arrived never raises that."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect) -> None:
        # An endpoint of its own, since a late request must outlive the client.
        self.endpoint = endpoint.twin(dialect.token_header)
        self._lock = None if dialect.shared is False else take_server(endpoint)
        self._pending: Future[Reply] | None = None
        self._woken = threading.Event()
        self.is_open = True

    def send(self, request: Request, kind: str) -> Reply:
        """`kind` names the request. Only a reset may be repeated after any fault."""
        try:
            return within_rate_limit(lambda: self._await(request, kind))
        except NoAnswer as fault:
            self.close()
            if kind == "reset" and not fault.may_have_arrived:
                raise
            if kind == "reset" or (kind == "step" and not fault.may_have_arrived):
                raise SessionLost(str(fault)) from None
            raise EnvError(f"The connection was lost during a {kind} ({fault.cause}). {_NOT_AGAIN}") from None
        except BaseException:
            self.close()
            raise

    def interrupt(self) -> None:
        """Ends a wait at once. Any thread may call it."""
        self.is_open = False
        self._woken.set()

    def close(self) -> None:
        self.is_open = False
        if self._pending is None:
            self._let_go()
        else:
            self._pending.add_done_callback(lambda _: self._let_go())

    def _let_go(self) -> None:
        self.endpoint.close()
        if self._lock:
            self._lock.release(force=True)

    def _await(self, request: Request, kind: str) -> Reply:
        """The request goes on after the timeout, in a thread of its own."""
        endpoint, timeout = self.endpoint, self.endpoint.timeout
        pending: Future[Reply] = Future()
        woken = self._woken = threading.Event()

        def send() -> None:
            try:
                pending.set_result(endpoint.send(request, timeout + min(10 * timeout, LATE_SECONDS)))
            except Exception as error:
                pending.set_exception(error)
            woken.set()

        if self.is_open:
            self._pending = pending
            threading.Thread(target=send, daemon=True).start()
            woken.wait(timeout)
        if not self.is_open:
            raise EnvError(f"The {kind} was interrupted. Reset to go on.")
        if pending.done():
            return pending.result()
        said = f"The server did not answer a {kind} within {timeout:g} s."
        advice = "If the environment is that slow, raise the timeout."
        if kind == "reset":
            raise SessionLost(f"{said} {advice}")
        raise EnvError(f"{said} {_NOT_AGAIN} {advice}")
