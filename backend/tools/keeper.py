"""Sees to it that no process or folder of an attempt outlives Rollbook, even if that is killed."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from rollbook.backend.system import processes

if TYPE_CHECKING:
    import psutil

ATTEMPT_DIR = "ATTEMPT_DIR"
_MARK = "ROLLBOOK_ATTEMPTS"
_STARTER = "ROLLBOOK_STARTED_BY"
_GRACE_SECONDS = 1
_starting = threading.Lock()


def marks() -> dict[str, str]:
    """Returns the variables to start a tool's process with. By them the keeper knows it, and all that it starts."""
    return {_MARK: _root()}


def new_folder() -> Path:
    """Returns an empty folder for one attempt."""
    return Path(tempfile.mkdtemp(dir=_root()))


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def mark_what_starts() -> str:
    """In a tool's process: marks every process that it starts from now on, and returns the mark."""
    mark = os.environ[_STARTER] = f"{os.getpid()}-{time.time_ns()}"
    return mark


def kill_started_by(mark: str) -> None:
    """This also finds a process that has left its starter's group, as a browser does."""
    import psutil

    for process in _marked(_STARTER, mark):
        with suppress(psutil.Error):
            process.kill()


def _marked(variable: str, value: str) -> "list[psutil.Process]":
    """Returns the processes that have this variable, and their descendants, which may have been given none."""
    import psutil

    everyone = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            everyone.append((process, process.as_dict(["environ", "ppid"])))
    found = [process for process, facts in everyone if (facts["environ"] or {}).get(variable) == value]
    for parent in found:  # The list grows as it is read.
        found += [each for each, facts in everyone if facts["ppid"] == parent.pid and each not in found]
    return found


def _root() -> str:
    with _starting:
        return _start_keeper()


@cache
def _start_keeper() -> str:
    root = os.path.realpath(tempfile.mkdtemp(prefix="rollbook-attempts-"))
    keeper = processes.spawn(__name__, root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    atexit.register(processes.dismiss, keeper)
    return root


def _keep(root: str) -> None:
    """Waits until Rollbook has ended, which closes our stdin, and then clears up after it."""
    import psutil

    sys.stdin.buffer.read()
    # A process may start another while it is being ended.
    for _ in range(3):
        left = _marked(_MARK, root)
        if not left:
            break
        for process in left:
            with suppress(psutil.Error):
                process.terminate()
        for process in psutil.wait_procs(left, _GRACE_SECONDS)[1]:
            with suppress(psutil.Error):
                process.kill()
    remove_folder(Path(root))


if __name__ == "__main__":
    _keep(sys.argv[1])
