"""Runs the real command, and reports its time and its peak memory."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from support.tools import ROLLBOOK, free_port, wait_until


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(*arguments: object, meanwhile: Callable[[], None] | None = None) -> Cost:
    """`meanwhile` is called again and again while the command runs."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [*ROLLBOOK, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while not (ended := os.wait4(process.pid, os.WNOHANG if meanwhile else 0))[0]:
        assert meanwhile
        meanwhile()
    process.returncode = ended[1]
    if ended[1]:
        raise SystemExit(f"rollbook {' '.join(map(str, arguments))} failed")
    return Cost(time.perf_counter() - start, ended[2].ru_maxrss / 1024)


@contextmanager
def serving(*command: object) -> Iterator[str]:
    """Run a server whose command lacks only the port, and give its URL."""
    port = free_port()

    def answers() -> bool:
        with socket.socket() as probe:
            return server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*map(str, command), str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(answers, 300)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
