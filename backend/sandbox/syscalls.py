"""The seccomp filters: which system calls a program may make, and which the supervisor counts."""

import errno
import struct
from functools import cache

# For each machine: its audit number, and its column in the table of calls.
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

# fmt: off
_FREE: dict[str, tuple[int, int | None]] = {
    "read": (0, 63), "write": (1, 64), "readv": (19, 65), "writev": (20, 66), "pread64": (17, 67),
    "pwrite64": (18, 68), "open": (2, None), "openat": (257, 56), "close": (3, 57), "lseek": (8, 62),
    "dup": (32, 23), "dup2": (33, None), "dup3": (292, 24), "pipe": (22, None), "pipe2": (293, 59),
    "fsync": (74, 82), "fdatasync": (75, 83), "ftruncate": (77, 46),

    "stat": (4, None), "fstat": (5, 80), "lstat": (6, None), "newfstatat": (262, 79), "statx": (332, 291),
    "access": (21, None), "faccessat": (269, 48), "readlink": (89, None), "readlinkat": (267, 78),
    "getdents64": (217, 61), "getcwd": (79, 17), "chdir": (80, 49), "fchdir": (81, 50), "umask": (95, 166),
    "mkdir": (83, None), "mkdirat": (258, 34), "rmdir": (84, None), "unlink": (87, None),
    "unlinkat": (263, 35), "rename": (82, None), "renameat": (264, 38),

    "mprotect": (10, 226), "munmap": (11, 215), "brk": (12, 214), "mremap": (25, 216),
    "madvise": (28, 233),

    "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132), "restart_syscall": (219, 128), "pause": (34, None), "alarm": (37, None),
    "getitimer": (36, 102), "setitimer": (38, 103),

    "poll": (7, None), "ppoll": (271, 73), "select": (23, None), "pselect6": (270, 72),
    "epoll_create1": (291, 20), "epoll_ctl": (233, 21), "epoll_wait": (232, None), "epoll_pwait": (281, 22),
    "socketpair": (53, 199), "getsockname": (51, 204), "sendto": (44, 206), "recvfrom": (45, 207),

    "nanosleep": (35, 101), "clock_nanosleep": (230, 115), "clock_gettime": (228, 113),
    "clock_getres": (229, 114), "gettimeofday": (96, 169), "times": (100, 153), "getrusage": (98, 165),

    "futex": (202, 98), "set_robust_list": (273, 99), "rseq": (334, 293), "sched_yield": (24, 124),
    "sched_getaffinity": (204, 123), "exit": (60, 93), "exit_group": (231, 94),

    "getpid": (39, 172), "getppid": (110, 173), "gettid": (186, 178), "getuid": (102, 174),
    "geteuid": (107, 175), "getgid": (104, 176), "getegid": (108, 177), "uname": (63, 160),
    "getrandom": (318, 278), "getrlimit": (97, 163), "setrlimit": (160, 164),
}
_CALLS = _FREE | {
    "clone": (56, 220), "fcntl": (72, 25), "ioctl": (16, 29), "prlimit64": (302, 261), "tgkill": (234, 131),
    "mmap": (9, 222), "seccomp": (317, 277),
}
# fmt: on

_LOAD, _EQUALS, _HAS_BITS, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _ASK, _KILL, _FAIL = 0x7FFF0000, 0x7FC00000, 0x80000000, 0x00050000
_DENY = _FAIL | errno.EPERM
_UNKNOWN = _FAIL | 38  # Linux's ENOSYS, on which the C library falls back to an older call.
_CALL_OFFSET, _MACHINE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16

_CLONE_THREAD, _O_CREAT, _SUPERVISOR = 0x10000, 0o100, 1
_MAP_SHARED, _MAP_ANONYMOUS = 0x1, 0x20
_FCNTLS = (0, 1, 2, 3, 4, 5, 6, 7, 1030)  # Copies, flags and locks, but no signals to another process.
_IOCTLS = (0x5401, 0x5421, 0x5450, 0x5451)  # TCGETS, FIONBIO, FIONCLEX and FIOCLEX


def call_number(machine: str, name: str) -> int | None:
    return _CALLS[name][MACHINES[machine][1]]


@cache
def program_filter(machine: str) -> bytes:
    """Allows computing, scratch files and threads. Nothing in it makes or touches another process."""
    rules = {name: _return(_ALLOW) for name in _FREE} | {
        "clone": _by_argument(0, _HAS_BITS, (_CLONE_THREAD,), _ALLOW, _DENY),
        "fcntl": _by_argument(1, _EQUALS, _FCNTLS, _ALLOW, _DENY),
        "ioctl": _by_argument(1, _EQUALS, _IOCTLS, _ALLOW, _DENY),
        # Shared anonymous pages outlive their mapping, and so would escape the limit on address space.
        "mmap": _deny_both_bits(3, _MAP_SHARED, _MAP_ANONYMOUS),
        "prlimit64": _by_argument(0, _EQUALS, (0,), _ALLOW, _DENY),
        "tgkill": _by_argument(0, _EQUALS, (_SUPERVISOR,), _DENY, _ALLOW),
    }
    return _assemble(machine, rules, _UNKNOWN)


@cache
def counting_filter(machine: str) -> bytes:
    """Asks the supervisor before each new thread or file. No rlimit bounds root's threads, or any inodes."""
    rules = {
        "clone": _by_argument(0, _HAS_BITS, (_CLONE_THREAD,), _ASK, _ALLOW),
        "open": _by_argument(1, _HAS_BITS, (_O_CREAT,), _ASK, _ALLOW),
        "openat": _by_argument(2, _HAS_BITS, (_O_CREAT,), _ASK, _ALLOW),
        "mkdir": _return(_ASK),
        "mkdirat": _return(_ASK),
    }
    return _assemble(machine, rules, _ALLOW)


def _assemble(machine: str, rules: dict[str, list[bytes]], otherwise: int) -> bytes:
    code = [
        _instruction(_LOAD, _MACHINE_OFFSET),
        _instruction(_EQUALS, MACHINES[machine][0], skip_if_true=1),
        *_return(_KILL),
        _instruction(_LOAD, _CALL_OFFSET),
    ]
    for name, rule in rules.items():
        if (number := call_number(machine, name)) is not None:
            code += [_instruction(_EQUALS, number, skip_if_false=len(rule)), *rule]
    return b"".join(code + _return(otherwise))


def _by_argument(index: int, test: int, values: tuple[int, ...], if_any: int, if_none: int) -> list[bytes]:
    tests = [_instruction(test, value, skip_if_true=len(values) - n) for n, value in enumerate(values)]
    return [_instruction(_LOAD, _ARGUMENTS_OFFSET + 8 * index), *tests, *_return(if_none), *_return(if_any)]


def _deny_both_bits(index: int, first: int, second: int) -> list[bytes]:
    return [
        _instruction(_LOAD, _ARGUMENTS_OFFSET + 8 * index),
        _instruction(_HAS_BITS, first, skip_if_false=2),
        _instruction(_HAS_BITS, second, skip_if_false=1),
        *_return(_DENY),
        *_return(_ALLOW),
    ]


def _return(action: int) -> list[bytes]:
    return [_instruction(_RETURN, action)]


def _instruction(operation: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)
