"""What one test of a program may use."""

from dataclasses import dataclass

MB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    cpu_seconds: int = 2
    wall_seconds: float = 10  # Only for sleepers: wide enough that a busy machine does not reach it.
    memory_bytes: int = 256 * MB
    output_bytes: int = 8 * MB
    scratch_bytes: int = 16 * MB
    threads: int = 32
    files: int = 1000
    stderr_tail_bytes: int = 1000


LIMITS = Limits()
