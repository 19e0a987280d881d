"""What importing the user's code has left in a process, and whether a fork of it would work as the original does."""

import gc
import io
import os
import stat
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_HARMLESS_THREADS = ("jemalloc_bg_thd",)
"""PyArrow, and so pandas, starts this one. It only tidies memory."""


def open_descriptors() -> set[int]:
    found = set()
    with suppress(OSError):
        for name in os.listdir("/dev/fd"):
            with suppress(OSError):  # The listing's own is closed by now.
                os.fstat(int(name))
                found.add(int(name))
    return found


def file_objects() -> list[Any]:
    """Returns the buffered files that were made since the last `gc.freeze`."""
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    return [each for each in gc.get_objects() if type(each) in kinds]


def flush(files: list[Any]) -> None:
    for file in (*files, sys.stdout, sys.stderr):
        with suppress(Exception):
            file.flush()


def has_children() -> bool:
    return bool(psutil.Process().children())


class Leftovers:
    def __init__(self, before: set[int]) -> None:
        """`before` has the descriptors that were open before the import."""
        gc.collect()
        self.files = file_objects()
        flush(self.files)
        self.written: list[str] = []
        """The paths that are open for writing."""
        self._read: list[tuple[int, str, int, int]] = []
        self.obstacle = "this system cannot copy a process"
        """Why a fork will not do, if it will not."""
        if hasattr(os, "fork"):
            descriptors = self._look_at(open_descriptors() - before)
            left = _child() or _thread() or descriptors
            self.obstacle = f"the import leaves {left}" if left else ""

    def _look_at(self, descriptors: set[int]) -> str:
        """Notes the files, and names anything else that copies would share."""
        import fcntl

        paths = {file.fd: file.path for file in psutil.Process().open_files()}
        shared = ""
        for descriptor in sorted(descriptors):
            status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
            access = flags & os.O_ACCMODE
            if descriptor in paths and status.st_nlink:
                if access != os.O_RDONLY and paths[descriptor] not in self.written:
                    self.written.append(paths[descriptor])
                # Writers keep one offset, so that they do not overwrite each other's lines in a log.
                if access != os.O_WRONLY:
                    offset = os.lseek(descriptor, 0, os.SEEK_CUR)
                    self._read.append((descriptor, paths[descriptor], flags & (access | os.O_APPEND), offset))
            elif stat.S_ISREG(status.st_mode):
                shared = shared or "a temporary file or shared memory open"
            elif stat.S_ISSOCK(status.st_mode):
                shared = "a connection or an event loop open"
            elif not (stat.S_ISCHR(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                shared = shared or "a pipe or an event loop open"
        return shared

    def reopen_files(self) -> None:
        """In a fork: gives each file that is read an offset of its own."""
        for descriptor, path, flags, offset in self._read:
            # This way reaches the very file, even if it was moved since.
            same_file = f"/proc/self/fd/{descriptor}"
            own = os.open(same_file if os.path.exists(same_file) else path, flags)
            os.lseek(own, offset, os.SEEK_SET)
            os.dup2(own, descriptor, os.get_inheritable(descriptor))
            os.close(own)


def _child() -> str:
    return "another process running" if has_children() else ""


def _thread() -> str:
    """A fork has only the thread that made it, and would wait for the others for ever."""
    for thread in threading.enumerate():
        if thread is not threading.main_thread():
            return f"the thread '{thread.name}' running"
    count = psutil.Process().num_threads()
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            count -= name.read_text().strip() in _HARMLESS_THREADS
    return "threads of a library running" if count > 1 else ""
