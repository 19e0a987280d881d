"""Sees to it that no process or folder of an attempt outlives Rollbook, even if that is killed."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from rollbook.backend.system import processes

ATTEMPT_DIR = "ATTEMPT_DIR"
_MARK = "ROLLBOOK_ATTEMPTS"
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
        everyone = psutil.process_iter(["environ"])
        left = [process for process in everyone if (process.info["environ"] or {}).get(_MARK) == root]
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
