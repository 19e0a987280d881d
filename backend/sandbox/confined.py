"""Runs all the tests of one program in one bubblewrap sandbox."""

import marshal
import platform
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import cast

from rollbook.backend.sandbox import runtime, syscalls
from rollbook.backend.sandbox.inside.supervisor import HEADER_BYTES, SCRATCH, frame
from rollbook.backend.sandbox.limits import Limits
from rollbook.backend.sandbox.outcome import Outcome, SandboxError, Status, decode_outcome, encode

_SPARE_SECONDS = 30


def run_confined(bwrap: str, source: str, inputs: Sequence[str], limits: Limits) -> list[Outcome]:
    """The outcomes up to the first timeout."""
    settings = marshal.dumps(_settings(source, len(inputs), limits))
    request = b"".join(map(frame, [settings, encode(source), *map(encode, inputs)]))
    try:
        done = subprocess.run(
            _command(bwrap, limits),
            input=request,
            capture_output=True,
            env={},
            start_new_session=True,
            timeout=len(inputs) * (limits.wall_seconds + 1) + _SPARE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(
            "The sandbox stopped answering. Try again when the machine is less busy."
        ) from None
    except OSError as error:
        raise SandboxError(f"The sandbox could not start: {error}") from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SandboxError(f"The sandbox failed: {reason or f'exit code {done.returncode}'}")
    return _read_report(done.stdout, len(inputs))


def _settings(source: str, tests: int, limits: Limits) -> dict[str, object]:
    machine = platform.machine()
    return asdict(limits) | {
        "tests": tests,
        "preload": runtime.common_imports(source),
        "seccomp_call": syscalls.call_number(machine, "seccomp"),
        "thread_call": syscalls.call_number(machine, "clone"),
        "counting_filter": syscalls.counting_filter(machine),
        "program_filter": syscalls.program_filter(machine),
    }


def _command(bwrap: str, limits: Limits) -> list[str]:
    prefix = runtime.PREFIX
    variables = runtime.VARIABLES | {"PYTHONHOME": prefix, "LD_LIBRARY_PATH": f"{prefix}/lib"}
    return [
        bwrap,
        *("--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"),
        *("--hostname", "sandbox", "--clearenv"),
        *(word for name, value in variables.items() for word in ("--setenv", name, value)),
        *("--size", str(limits.scratch_bytes), "--tmpfs", SCRATCH),
        *runtime.mounts(),
        *("--dev-bind", "/dev/null", "/dev/null", "--remount-ro", "/"),
        *(f"{prefix}/bin/python", *runtime.FLAGS, "-c", runtime.entry_code(prefix, "supervisor")),
    ]


def _read_report(report: bytes, tests: int) -> list[Outcome]:
    frames = _frames(report)
    outcomes = [
        decode_outcome(cast(Status, status.decode(errors="replace")), stdout, stderr)
        for status, stdout, stderr in zip(frames, frames, frames, strict=False)
    ]
    if len(outcomes) != tests and not (outcomes and outcomes[-1].status == "timeout"):
        raise SandboxError(f"The sandbox reported on {len(outcomes)} of {tests} tests.")
    return outcomes


def _frames(report: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(report):
        start = end + HEADER_BYTES
        end = start + int.from_bytes(report[end:start])
        yield report[start:end]
