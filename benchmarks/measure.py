"""Measures callables and real commands. Cases take turns, so that a change in load falls on all alike."""

import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from support.tools import ROLLBOOK, free_port, wait_until


def compare(
    cases: Mapping[str, Callable[[], object]], *, rounds: int = 30, warm_up: bool = True
) -> dict[str, float]:
    """Print each case's median, quartiles and ratio to the first case. Gives the ratios."""
    for case in cases.values() if warm_up else ():
        case()
    return report(_interleave(cases, rounds))


def report(seconds: Mapping[str, list[float]]) -> dict[str, float]:
    rounds = len(next(iter(seconds.values())))
    baseline = statistics.median(next(iter(seconds.values())))
    width = max(map(len, seconds))
    print(f"{'':{width}}  {'median':>12}  {'middle half':>22}  {'ratio':>7}  ({rounds} rounds)")
    ratios = {}
    for name, times in seconds.items():
        low, median, high = statistics.quantiles(times, n=4, method="inclusive")
        ratios[name] = median / baseline
        spread = f"{low * 1000:.1f} to {high * 1000:.1f} ms"
        print(f"{name:{width}}  {median * 1000:9.1f} ms  {spread:>22}  {ratios[name]:6.2f}x")
    return ratios


def _interleave(cases: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            start = time.perf_counter()
            case()
            seconds[name].append(time.perf_counter() - start)
    return seconds


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(*arguments: object, meanwhile: Callable[[], None] = lambda: time.sleep(0.02)) -> Cost:
    """`meanwhile` is called again and again while the command runs. The memory includes its children's."""
    start, peaks = time.perf_counter(), {}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*ROLLBOOK, *map(str, arguments)], **quiet) as process:
        while process.poll() is None:
            # Not `ru_maxrss`, which starts from the size of the process that forked it.
            with suppress(OSError, IndexError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                peaks |= {pid: peak_megabytes(pid) for pid in (process.pid, *map(int, children))}
            meanwhile()
    if process.returncode:
        raise SystemExit(f"rollbook {' '.join(map(str, arguments))} failed")
    return Cost(time.perf_counter() - start, sum(peaks.values()))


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
            with suppress(subprocess.TimeoutExpired):
                server.wait(20)
            server.kill()


def peak_megabytes(pid: int) -> float:
    """Of a process that is still running. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
