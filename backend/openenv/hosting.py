"""Putting environment servers on a port. The dashboard imports this, so FastAPI is imported late."""

import errno
import os
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote

from starlette.types import ASGIApp

from rollbook.backend.children import dismiss, spawn
from rollbook.backend.envs.base import Unreachable
from rollbook.backend.envs.registry import ENVIRONMENTS, EnvFactory
from rollbook.backend.openenv.frames import MAX_REQUEST_BYTES
from rollbook.backend.sharing.origin import is_loopback
from rollbook.backend.sharing.outbound import note_built_in_server
from rollbook.backend.sharing.token import guarded, token_for_serving
from rollbook.db.errors import RollbookError, suggest

if TYPE_CHECKING:
    import uvicorn

LOOPBACK = "127.0.0.1"
_START_SECONDS = 60


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free one."""
    host = host.strip("[]")
    if not 0 <= port <= 65535:
        raise RollbookError(f"There is no port {port}. Choose one up to 65535, or 0 for any free one.")
    # asyncio turns off Nagle's algorithm, which stalls replies by 40 ms, only if the protocol is named.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":  # On Windows this option would let two servers share a port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise RollbookError(f"Port {port} is in use. Choose another, or 0 for any free one.") from None
        raise RollbookError(f"Cannot listen on {host}:{port} ({error}). Check the host and port.") from None
    return listener


def url_of(listener: socket.socket) -> str:
    """Where a client on this machine finds the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def guarded_server(app: ASGIApp, host: str) -> "uvicorn.Server":
    import uvicorn

    config = uvicorn.Config(
        guarded(app, token_for_serving(host)),
        log_level="warning",
        access_log=False,
        ws="websockets-sansio",
        ws_max_size=MAX_REQUEST_BYTES,
        ws_per_message_deflate=not is_loopback(host),
        # A policy may keep its whole process busy, pongs included, for as long as it thinks.
        ws_ping_timeout=None,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def serve(factory: EnvFactory, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `on_ready` is given the URL once connections to it are taken."""
    from rollbook.backend.openenv.server import create_app

    server = guarded_server(create_app(factory), host)
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        on_ready(url_of(listener))
        server.run([listener])


class BuiltInServer:
    """One child process that serves every registered environment, each under `/<name>`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._ready = False
        self._port = 0

    def start(self) -> None:
        """Start the child, unless it is running. Does not wait for it."""
        with self._lock:
            self._running_child()

    def stop(self) -> None:
        with self._lock:
            self._stop()

    def url(self, env_name: str) -> str:
        """Waits until the child is ready, and starts it again if it died."""
        if env_name not in ENVIRONMENTS:
            hint = suggest(env_name, ENVIRONMENTS.names())
            raise RollbookError(f"There is no environment '{env_name}'. {hint}")
        with self._lock:
            child = self._running_child()
            if not self._ready:
                self._port = self._await_port(child)
                self._ready = True
                note_built_in_server(f"http://{LOOPBACK}:{self._port}")
            return f"http://{LOOPBACK}:{self._port}/{quote(env_name)}"

    def _running_child(self) -> subprocess.Popen[bytes]:
        if self._child is None or self._child.poll() is not None:
            self._stop()
            # It tries its last port first, so that URLs already handed out go on working.
            self._child = spawn("rollbook.backend.openenv.built_in", str(self._port), stdout=subprocess.PIPE)
        return self._child

    def _await_port(self, child: subprocess.Popen[bytes]) -> int:
        assert child.stdout is not None
        watchdog = threading.Timer(_START_SECONDS, child.kill)
        watchdog.start()
        try:
            for line in child.stdout:
                if line.startswith(b"port "):
                    return int(line.split()[1])
        finally:
            watchdog.cancel()
        self._stop()
        raise Unreachable("The built-in environment server did not start. The terminal shows why.")

    def _stop(self) -> None:
        child, self._child, self._ready = self._child, None, False
        if child is not None:
            dismiss(child)
            assert child.stdout is not None
            child.stdout.close()
