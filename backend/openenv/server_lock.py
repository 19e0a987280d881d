"""Lets one client at a time use a server that has one game for everybody.

It is a lock on a file, so it holds between threads, processes and databases, and ends with its process.
"""

import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from filelock import BaseFileLock, FileLock, Timeout

from rollbook.backend.core.environment import ServerFull, Unreachable
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.db.jsontext import digest


def take_server(endpoint: Endpoint) -> BaseFileLock:
    """Returns the lock, held. Raises `ServerFull` if another client has it."""
    parts = urlsplit(endpoint.url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    address = ["localhost" if endpoint.local else endpoint.host, port, parts.path]
    path = Path(tempfile.gettempdir(), f"rollbook-server-{digest(address)}.lock")
    # Every user of this machine must be able to open it.
    lock = FileLock(path, mode=0o666, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ServerFull(
            f"{endpoint.url} has one game for all its clients, and another run, a preview, a player or an "
            "unanswered step has it. Wait, or end that one."
        ) from None
    except OSError as error:
        raise Unreachable(f"Cannot lock {path} ({error.strerror}). Delete it, or set TMPDIR.") from None
    return lock
