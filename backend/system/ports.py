"""Listening on a port."""

import errno
import os
import socket
from contextlib import suppress

from rollbook.db.errors import RollbookError

LOOPBACK = "127.0.0.1"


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


def is_listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def url_of(listener: socket.socket) -> str:
    """Where a client on this machine finds the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
