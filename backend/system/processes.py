"""Child processes that end when their parent does, however the parent ends."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_MARK = b"rollbook: "
"""It sets a child's messages apart from whatever else the child prints."""


def spawn(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run one of Rollbook's modules. It shares our stderr, so no pipe can fill up and block it.

    The child has its own session: Ctrl-C reaches only the parent, which then stops it in good order.
    """
    # -P keeps the user's folder, which may hold a `random.py`, from hiding the standard library.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


def tell_parent(message: Any) -> None:
    """In a child whose stdout is a pipe: send a JSON value to `hear`."""
    print(f"\n{_MARK.decode()}{json.dumps(message)}", flush=True)


def hear(child: subprocess.Popen[bytes], seconds: float | None = None) -> Any:
    """Returns the child's next message, or None if it has ended. One that is late is killed, with `TimeoutError`."""
    lines = (line.removeprefix(_MARK) for line in child.stdout or () if line.startswith(_MARK))
    with ThreadPoolExecutor(1) as reader:
        try:
            return json.loads(reader.submit(next, lines, b"null").result(seconds))
        except BaseException:
            child.kill()
            raise


def dismiss(*children: subprocess.Popen[bytes], grace: float = 10) -> None:
    """Ask the children to end, and kill any that does not."""
    for child in children:
        assert child.stdin is not None
        child.stdin.close()
    for child in children:
        try:
            child.wait(grace)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def when_dismissed(action: Callable[[], None]) -> None:
    """In a child: call `action` once the parent dismisses it or dies, both of which close its stdin."""
    # On Windows, loading NumPy hangs while another thread waits on stdin, so the pipe is moved off it.
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        while os.read(pipe, 1024):
            pass
        action()

    threading.Thread(target=wait, daemon=True).start()
