"""Runs the real command, and reports its time and its peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

ROLLBOOK = [sys.executable, "-P", "-m", "rollbook"]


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
