"""Runs a trusted program without a sandbox: a process a test, under such limits as the system has."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, cast

from rollbook.backend.sandbox import runtime
from rollbook.backend.sandbox.inside.program import FILENAME, status_of
from rollbook.backend.sandbox.limits import Limits
from rollbook.backend.sandbox.outcome import Outcome, SandboxError, Status, decode_outcome, encode

_POLL_SECONDS = 0.002
_SIGKILL = 9


def run_unconfined(source: str, inputs: Sequence[str], limits: Limits) -> list[Outcome]:
    """The outcomes up to the first timeout."""
    outcomes = []
    for text in inputs:
        try:
            with tempfile.TemporaryDirectory(prefix="rollbook-", ignore_cleanup_errors=True) as folder:
                outcomes.append(_run_test(source, text, folder, limits))
        except OSError as error:
            raise SandboxError(f"The program could not be started: {error}") from error
        if outcomes[-1].status == "timeout":
            break
    return outcomes


def _run_test(source: str, text: str, folder: str, limits: Limits) -> Outcome:
    Path(folder, FILENAME).write_bytes(encode(source))
    inherited = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin.write(encode(text))
        stdin.seek(0)
        process = subprocess.Popen(
            _command(source, limits),
            stdin=stdin,
            stdout=out,
            stderr=err,
            cwd=folder,
            env=inherited | runtime.VARIABLES | {"TMPDIR": folder},
            start_new_session=True,
        )
        try:
            late = _outlasts(process, (out, err), limits)
        finally:
            _end(process)
        flooded = max(_size(out), _size(err)) > limits.output_bytes
        status = cast(Status, status_of(process.returncode, late=late, flooded=flooded))
        errors = _without_host_paths(_tail(err, limits.output_bytes), folder)
        return decode_outcome(status, _tail(out, limits.output_bytes), errors[-limits.stderr_tail_bytes :])


def _without_host_paths(errors: bytes, folder: str) -> bytes:
    for path, shown in (
        (os.path.realpath(folder), "/tmp"),
        (folder, "/tmp"),
        (sys.base_prefix, runtime.PREFIX),
    ):
        errors = errors.replace(os.fsencode(path), shown.encode())
    return errors


def _command(source: str, limits: Limits) -> list[str]:
    return [
        *(runtime.INTERPRETER, *runtime.FLAGS, "-c", runtime.entry_code(str(runtime.INSIDE.parent), "alone")),
        *map(str, (FILENAME, limits.cpu_seconds, limits.memory_bytes, limits.output_bytes)),
        *runtime.common_imports(source),
    ]


def _outlasts(process: subprocess.Popen[bytes], outputs: Sequence[IO[bytes]], limits: Limits) -> bool:
    """Wait for the end. Windows has no rlimits, so there the clock and the sizes are all that stop it."""
    seconds = 2 * limits.cpu_seconds if sys.platform == "win32" else limits.wall_seconds
    deadline = time.monotonic() + seconds
    while process.poll() is None:
        if time.monotonic() > deadline or max(map(_size, outputs)) > limits.output_bytes:
            return True
        time.sleep(_POLL_SECONDS)
    return process.returncode == -_SIGKILL  # The hard limit on CPU time.


def _end(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, _SIGKILL)
    process.kill()
    process.wait()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _tail(file: IO[bytes], size: int) -> bytes:
    file.seek(max(0, _size(file) - size))
    return file.read(size)
