"""The Linux calls that `os` lacks."""

import ctypes
import errno
import os
import struct

_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_PIDFD_OPEN, _MEMFD_CLOEXEC = 434, 1

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> int:
    words = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, name)(*words)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def forbid_tracing() -> None:
    _call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def memory_file() -> int:
    return _call("memfd_create", b"stream", _MEMFD_CLOEXEC)


def watch_process(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    return _call("syscall", _PIDFD_OPEN, pid, 0)


def install_filter(seccomp_call: int, instructions: bytes, *, listen: bool = False) -> int:
    """With `listen`, gives the descriptor on which the calls that the filter holds back arrive."""
    buffer = ctypes.create_string_buffer(instructions)
    header = struct.pack("HP", len(instructions) // 8, ctypes.addressof(buffer))
    return _call("syscall", seccomp_call, _SET_MODE_FILTER, _NEW_LISTENER if listen else 0, header)


def answer_request(listener: int, thread_call: int, allowance: dict[str, int]) -> None:
    """Let one held call for a thread or a file go ahead, while the allowance lasts."""
    request = ctypes.create_string_buffer(80)
    try:
        _call("ioctl", listener, _RECEIVE, request)
        ticket, _, _, call = struct.unpack_from("QIIi", request)
        kind, refusal = ("threads", errno.EAGAIN) if call == thread_call else ("files", errno.ENOSPC)
        allowance[kind] -= 1
        error, flags = (0, _CONTINUE) if allowance[kind] >= 0 else (-refusal, 0)
        _call("ioctl", listener, _SEND, struct.pack("QqiI", ticket, 0, error, flags))
    except FileNotFoundError:
        pass  # The caller died or was interrupted.
