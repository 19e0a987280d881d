"""A process that runs the user's Python, as Rollbook sees it. `python_child` is the other side.

Requests go over a socket as pickles. Replies come back as lines of JSON, since the user's code could write them.
Whoever started the process adds a last line with its exit status.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from rollbook.backend.core.job_options import ToolOptions
from rollbook.backend.core.options import named
from rollbook.backend.system import keeper
from rollbook.backend.tools.base import ToolFault
from rollbook.db.jsontext import decode_own, encode
from rollbook.db.records import Json

START_SECONDS = 60
"""For Rollbook's own part of starting a process, whatever the time limit of the tools."""
GRACE_SECONDS = 5
"""For the user's exit handlers."""
_CHILD = "rollbook.backend.tools.python_child"


def send_reply(link: socket.socket, reply: Json) -> None:
    # The first line break ends any reply that a crash has cut short.
    link.sendall(b"\n" + encode(reply) + b"\n")


def report_end(link: socket.socket, pid: int, status: int) -> None:
    """Kills what an ended process has left in its group, and tells Rollbook how it ended."""
    kill_group(pid)
    with link, suppress(OSError):
        link.settimeout(1)
        send_reply(link, {"ended": status})


def kill_group(pid: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


class Process:
    """It leads a process group. After a hang or a crash it is gone, and every later request fails at once."""

    def __init__(self, link: socket.socket, reaper: threading.Thread | None = None) -> None:
        """Waits until the process says who it is. Raises `ToolFault`."""
        self._link, self._reaper = link, reaper
        self._unread = bytearray()
        self._busy = threading.Lock()
        self._has_ended = False
        self._pid, self._mark = 0, ""
        self.fault = ""
        try:
            hello = self.ask(None, "A new process for Python code", START_SECONDS, way_out="")
        except ToolFault:
            link.close()
            raise
        self._pid, self._mark = hello["pid"], hello["mark"]

    @classmethod
    def start(cls, folder: str, variables: dict[str, str]) -> "Process":
        """Starts a new interpreter. In a session of its own, Ctrl-C does not reach it."""
        ours, theirs = socket.socketpair()
        # -P keeps the user's folder, which may hold a `random.py`, from hiding the standard library.
        command = [sys.executable, "-P", "-m", _CHILD, str(theirs.fileno())]
        try:
            child = subprocess.Popen(
                command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, **_handing_over(theirs)
            )
        except BaseException:
            ours.close()
            theirs.close()
            raise
        reaper = threading.Thread(target=_reap, args=(child, theirs), daemon=True)
        reaper.start()
        return cls(ours, reaper)

    def order_fork(self) -> socket.socket:
        """Has a host fork, and returns the fork's socket without waiting. Several threads may call this."""
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # If the host is gone, this socket is found closed.
            socket.send_fds(self._link, [b"f"], [theirs.fileno()])
        return ours

    def is_waiting(self, seconds: float = 0) -> bool:
        """Whether an idle process is still there, and stays for this long. It sends nothing unless it ends."""
        if self.fault or self._unread:
            return False
        self._link.settimeout(seconds)
        try:
            self._link.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError | TimeoutError)
        return False

    def ask(
        self,
        request: tuple[Any, ...] | None,
        who: str,
        seconds: float,
        way_out: str | None = None,
    ) -> Any:
        """`request` is the name of a method of the child, and its arguments. `who` begins a fault's message."""
        if self.fault:
            raise ToolFault(f"{who} could not run, since the attempt's process has ended. {self.fault}")
        data = pickle.dumps(request) if request else b""
        with self._busy:
            try:
                reply = self._exchange(data, seconds)
            except TimeoutError:
                if way_out is None:
                    way_out = f"{named(ToolOptions, 'tool_timeout')} allows longer."
                self._kill(f"{who} gave no answer in {seconds:g} s. {way_out}".strip())
                raise ToolFault(self.fault) from None
            except BaseException:
                self._kill(f"{who} was interrupted.")
                raise
            if "ended" in reply:
                self._kill(f"{who} crashed{_cause(reply['ended'])}.")
                raise ToolFault(self.fault)
        if "fault" in reply:
            raise ToolFault(reply["fault"])
        return reply["value"]

    def close(self) -> None:
        """Lets it write out its files and run its exit handlers. It may be called twice."""
        if not self._busy.acquire(blocking=False):
            # Rollbook is exiting while a thread waits for a tool. The keeper sees to the rest.
            kill_group(self._pid)
            return
        is_alone = False
        try:
            if not self.fault:
                with suppress(OSError):
                    self._link.shutdown(socket.SHUT_WR)
                    is_alone = self._receive(time.monotonic() + GRACE_SECONDS).get("is_alone", False)
        finally:
            if is_alone and not self._reaper:
                # It kills itself next. Its host reaps it, which takes long where it has much memory.
                self.fault = "It was closed."
                self._link.close()
            elif not self.fault:
                self._kill("It was closed.", is_alone)
            self._busy.release()

    def _exchange(self, data: bytes, seconds: float) -> Json:
        deadline = time.monotonic() + seconds
        if data:
            self._link.settimeout(seconds)
            with suppress(ConnectionError):  # The last line says why it is gone.
                self._link.sendall(data)
        return self._receive(deadline)

    def _receive(self, deadline: float) -> Json:
        while True:
            line = self._next_line(deadline)
            reply: Json = {"ended": None}
            if line is not None:
                try:
                    reply = decode_own(line)
                except ValueError:
                    continue
            self._has_ended = "ended" in reply
            return reply

    def _next_line(self, deadline: float) -> bytes | None:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) <= 0:
            if end == 0:
                del self._unread[0]
                continue
            searched = len(self._unread)
            self._link.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                chunk = self._link.recv(65_536)
            except ConnectionError:
                chunk = b""
            if not chunk:
                return None
            self._unread += chunk
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    def _kill(self, fault: str, is_alone: bool = False) -> None:
        self.fault = fault
        with self._link, suppress(OSError):
            # Once it has been reaped, its number may be another's.
            if self._pid and not self._has_ended:
                kill_group(self._pid)
                deadline = time.monotonic() + GRACE_SECONDS
                while not self._has_ended:
                    self._receive(deadline)
        if self._mark and not is_alone:
            keeper.kill_started_by(self._mark)


def _handing_over(link: socket.socket) -> dict[str, Any]:
    if sys.platform == "win32":
        link.set_inheritable(True)
        handles = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [link.fileno()]})
        return {"startupinfo": handles, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"pass_fds": [link.fileno()], "start_new_session": True}


def _reap(child: subprocess.Popen[bytes], link: socket.socket) -> None:
    report_end(link, child.pid, child.wait())


def _cause(status: int | None) -> str:
    if status is None:
        return ""
    if status >= 0:
        return f": its process exited with status {status}"
    try:
        name = signal.Signals(-status).name
    except ValueError:
        name = f"signal {-status}"
    hint = ", as happens when memory runs out" if name == "SIGKILL" else ""
    return f": its process was ended by {name}{hint}"
