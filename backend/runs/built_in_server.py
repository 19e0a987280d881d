"""The server on which a dashboard plays the built-in environments."""

import subprocess
import threading
from contextlib import suppress
from urllib.parse import quote

from rollbook.backend.core.environment import Unreachable
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.system.outbound import note_built_in_server
from rollbook.backend.system.ports import LOOPBACK
from rollbook.backend.system.processes import dismiss, hear, spawn
from rollbook.db.errors import RollbookError, suggest

_START_SECONDS = 60


class BuiltInServer:
    """One child process that serves every registered environment, each under `/<name>`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._child: subprocess.Popen[bytes] | None = None
        self._ready = False
        self._port = 0

    def start(self) -> None:
        """Start the child, unless it is running. Does not wait for it."""
        with self._lock:
            self._running_child()

    def stop(self) -> None:
        with self._lock:
            child, self._child, self._ready = self._child, None, False
            if child is not None:
                dismiss(child)
                assert child.stdout is not None
                child.stdout.close()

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
            self.stop()
            # It tries its last port first, so that URLs already handed out go on working.
            self._child = spawn(
                "rollbook.backend.runs.built_in_process", str(self._port), stdout=subprocess.PIPE
            )
        return self._child

    def _await_port(self, child: subprocess.Popen[bytes]) -> int:
        with suppress(TimeoutError):
            if port := hear(child, _START_SECONDS):
                return int(port)
        self.stop()
        raise Unreachable("The built-in environment server did not start. The terminal shows why.")
