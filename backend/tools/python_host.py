"""Forks a process that has imported the user's code, once for each attempt, and reaps the forks."""

import atexit
import gc
import os
import select
import signal
import socket
import weakref
from contextlib import suppress

from rollbook.backend.tools.python_process import kill_group, report_end, send_reply


def serve_forks(control: socket.socket) -> socket.socket | None:
    """Returns in each fork, with its socket. In the host it returns None, once Rollbook is done or dead."""
    # Otherwise a fork's first collection would copy every page of the host's memory.
    gc.freeze()
    links: dict[int, socket.socket] = {}
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    users_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    while True:
        ready = select.select([control, woken], [], [])[0]
        if woken in ready:
            woken.recv(4096)
            _reap(links)
        if control not in ready:
            continue
        link = _next_link(control)
        if link is None:
            break
        try:
            pid = os.fork()
        except OSError as error:
            with link, suppress(OSError):
                send_reply(link, {"fault": f"No process can be made for the attempt ({error.strerror})."})
            continue
        if pid:
            links[pid] = link
            continue
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, users_handler or signal.SIG_DFL)
        for inherited in (control, woken, waker, *links.values()):
            inherited.close()
        _forget_exit_handlers()
        return link
    signal.set_wakeup_fd(-1)
    for pid in links:
        kill_group(pid)
        os.kill(pid, signal.SIGKILL)  # It may be too young to have its group.
        os.waitpid(pid, 0)
    return None


def _next_link(control: socket.socket) -> socket.socket | None:
    try:
        descriptors = socket.recv_fds(control, 1, 1)[1]
    except ConnectionError:
        return None
    if not descriptors:
        return None
    link = socket.socket(fileno=descriptors[0])
    link.set_inheritable(False)
    link.setblocking(True)
    return link


def _reap(links: dict[int, socket.socket]) -> None:
    while links:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return
        if pid in links:
            report_end(links.pop(pid), pid, os.waitstatus_to_exitcode(status))


def _forget_exit_handlers() -> None:
    """What the import made, such as a temporary folder, is for the host to clear away. Python has no public way."""
    atexit._clear()
    weakref.finalize._registry.clear()  # type: ignore[attr-defined]
    atexit.register(weakref.finalize._exitfunc)  # type: ignore[attr-defined]
