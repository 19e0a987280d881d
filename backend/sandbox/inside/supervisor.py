"""Process 1 of the sandbox: forks once for each test, and reports how the fork ended.

Stdin holds frames: the settings, the source, then the inputs. Stdout gets three frames a test: status,
output and the tail of the errors. Inputs are read one at a time, so a fork holds no later one.
"""

import gc
import marshal
import os
import select
import sys
import time

from . import kernel, program

SCRATCH = "/tmp"
HEADER_BYTES = 8
_CHUNK_BYTES = 1 << 16
_SIGKILL = 9


class Supervisor:
    # The settings, which `confined.py` sends.
    cpu_seconds: int
    wall_seconds: float
    memory_bytes: int
    output_bytes: int
    stderr_tail_bytes: int
    threads: int
    files: int
    tests: int
    preload: list[str]
    seccomp_call: int
    thread_call: int
    counting_filter: bytes
    program_filter: bytes

    def __init__(self) -> None:
        vars(self).update(marshal.loads(b"".join(_read_frame())))
        self.source = b"".join(_read_frame())
        for name in self.preload:
            __import__(name)
        compile(
            "", "", "exec"
        )  # The first call builds the syntax tree's types, which each fork would repeat.
        kernel.forbid_tracing()
        self.listener = kernel.install_filter(self.seccomp_call, self.counting_filter, listen=True)

    def serve(self) -> None:
        gc.freeze()  # Or each fork's collector would touch, and so copy, every page.
        for _ in range(self.tests):
            if self._test() == "timeout":
                break
            _empty_scratch()
        os._exit(0)

    def _test(self) -> str:
        streams = stdin, stdout, stderr = [kernel.memory_file() for _ in range(3)]
        for chunk in _read_frame():
            _write(stdin, chunk)
        os.lseek(stdin, 0, os.SEEK_SET)
        exit_code, late = self._wait(self._start(streams))
        written, complained = os.fstat(stdout).st_size, os.fstat(stderr).st_size
        flooded = max(written, complained) > self.output_bytes
        status = program.status_of(exit_code, late=late, flooded=flooded)
        _write_frames(
            status.encode(),
            b"" if flooded else os.pread(stdout, written, 0),
            os.pread(stderr, self.stderr_tail_bytes, max(0, complained - self.stderr_tail_bytes)),
        )
        for stream in streams:
            os.close(stream)
        return status

    def _start(self, streams: list[int]) -> int:
        """Only a fork that has yet to run the program can report a fault: it closes the pipe first."""
        faults, report = os.pipe()
        pid = os.fork()
        if pid == 0:
            try:
                self._confine(streams, report)
                os.close(report)
            except BaseException as error:
                os.write(report, repr(error).encode())
            else:
                program.become(self.source)
            finally:
                os._exit(1)
        os.close(report)
        if fault := os.read(faults, 1000):
            sys.exit(f"could not confine the program: {fault.decode()}")
        os.close(faults)
        return pid

    def _confine(self, streams: list[int], report: int) -> None:
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
        for descriptor in range(3, max(report, self.listener, *streams) + 1):
            if descriptor != report:
                os.closerange(descriptor, descriptor + 1)
        program.restrict(self.cpu_seconds, self.memory_bytes, self.output_bytes)
        kernel.install_filter(self.seccomp_call, self.program_filter)

    def _wait(self, pid: int) -> tuple[int, bool]:
        """The exit code, and whether the process ran out of time."""
        ended = kernel.watch_process(pid)
        allowance = {"threads": self.threads, "files": self.files}
        deadline = time.monotonic() + self.wall_seconds
        while (left := deadline - time.monotonic()) > 0:
            ready = select.select([ended, self.listener], [], [], left)[0]
            if ended in ready:
                break
            if ready:
                kernel.answer_request(self.listener, self.thread_call, allowance)
        else:
            os.kill(pid, _SIGKILL)
        os.close(ended)
        _, status, usage = os.wait4(pid, 0)
        late = left <= 0 or usage.ru_utime + usage.ru_stime > self.cpu_seconds
        return os.waitstatus_to_exitcode(status), late


def _empty_scratch() -> None:
    """By relative steps and without recursion, since a program chooses the depth and the modes."""
    trail = [("", os.listdir())]
    while trail:
        folder, names = trail[-1]
        if not names:
            trail.pop()
            if trail:
                os.chdir("..")
                os.rmdir(folder)
        elif os.path.isdir(name := names.pop()):  # A program cannot make links.
            os.chmod(name, 0o700)
            os.chdir(name)
            trail.append((name, os.listdir()))
        else:
            os.unlink(name)


def _read_frame() -> list[bytes]:
    return _read(int.from_bytes(b"".join(_read(HEADER_BYTES))))


def _read(size: int) -> list[bytes]:
    chunks = []
    while size:
        chunks.append(os.read(0, min(size, _CHUNK_BYTES)))
        if not chunks[-1]:
            sys.exit("the request was cut short")
        size -= len(chunks[-1])
    return chunks


def frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(HEADER_BYTES) + payload


def _write_frames(*payloads: bytes) -> None:
    _write(1, b"".join(map(frame, payloads)))


def _write(descriptor: int, payload: bytes) -> None:
    rest = memoryview(payload)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def main() -> None:
    import _signal  # type: ignore[import-not-found]

    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
    os.chdir(SCRATCH)
    Supervisor().serve()
