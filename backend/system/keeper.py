"""Sees to it that no process or folder of an attempt, a training or a server outlives Rollbook, even if that is killed."""

import atexit
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollbook.backend.system import processes

if TYPE_CHECKING:
    import psutil

ATTEMPT_DIR = "ATTEMPT_DIR"
_MARK = "ROLLBOOK_ATTEMPTS"
_STARTER = "ROLLBOOK_STARTED_BY"
_LEADER = ".pid"
_ELSEWHERE = ".folder"
_GRACE_SECONDS = 1
_CLOCK_SLACK_SECONDS = 2
_ROUNDS = 3
_starting = threading.Lock()


def marks() -> dict[str, str]:
    """Returns the variables to start a tool's process with. By them the keeper knows it, and all that it starts."""
    return {_MARK: _root()}


def new_folder() -> Path:
    """Returns an empty folder for one attempt."""
    return Path(tempfile.mkdtemp(dir=_root()))


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """Makes a folder in a place of the caller's choice. Unless it was renamed, it goes when the block or Rollbook ends."""
    note = Path(_root(), f"{secrets.token_hex(8)}{_ELSEWHERE}")
    note.write_bytes(os.fsencode(folder.absolute()))
    try:
        folder.mkdir(parents=True)
        yield folder
    finally:
        remove_folder(folder)
        note.unlink(missing_ok=True)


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


@contextmanager
def kept(arguments: Sequence[str], env: dict[str, str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a program. On the way out, it and all that it has started are asked to end, and then killed."""
    mark = secrets.token_hex(8)
    child = subprocess.Popen(arguments, env=env | marks() | {_STARTER: mark}, **options)
    # A program may clear its environment, and the marks with it.
    note = Path(_root(), f"{child.pid}{_LEADER}")
    try:
        note.touch()
        yield child
    finally:
        _end_all(lambda: _marked(_STARTER, mark, {child.pid: note}))
        child.wait()
        note.unlink(missing_ok=True)


def _end_all(find: "Callable[[], list[psutil.Process]]") -> None:
    import psutil

    # A process may start another while it is being ended.
    for _ in range(_ROUNDS):
        left = [process for process in find() if _is_alive(process)]
        if not left:
            break
        for process in left:
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_alive, left)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for process in left:
            with suppress(psutil.Error):
                process.kill()


def _is_alive(process: "psutil.Process") -> bool:
    """Where nothing reaps orphans, as in many containers, one that has ended stays as a zombie."""
    import psutil

    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _session_of(pid: int) -> int:
    try:
        return os.getsid(pid) if os.name == "posix" else pid
    except OSError:
        return pid


def _is_noted(leader: int, note: Path) -> bool:
    """A process that began after the note was made has only been given the same id."""
    import psutil

    try:
        return bool(psutil.Process(leader).create_time() < note.stat().st_mtime + _CLOCK_SLACK_SECONDS)
    except psutil.NoSuchProcess:
        return True  # Its id is not used again while its session has members.
    except (psutil.Error, OSError):
        return False


def _marked(variable: str, value: str, notes: dict[int, Path] | None = None) -> "list[psutil.Process]":
    """Returns the processes that have this variable, and their descendants, which may have been given none.

    `notes` has the ids of more processes, which are found with the members of their sessions.
    """
    import psutil

    leaders = {pid for pid, note in (notes or {}).items() if _is_noted(pid, note)}
    everyone = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            everyone.append((process, process.as_dict(["environ", "ppid"])))
    found = [
        process
        for process, facts in everyone
        if (facts["environ"] or {}).get(variable) == value
        or leaders & {process.pid, _session_of(process.pid)}
    ]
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
    sys.stdin.buffer.read()
    notes = {int(note.stem): note for note in Path(root).glob(f"*{_LEADER}")}
    _end_all(lambda: _marked(_MARK, root, notes))
    for note in Path(root).glob(f"*{_ELSEWHERE}"):
        if named := note.read_bytes():
            remove_folder(Path(os.fsdecode(named)))
    remove_folder(Path(root))


if __name__ == "__main__":
    _keep(sys.argv[1])
