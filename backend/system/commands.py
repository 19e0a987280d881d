"""A user's own command: how its gaps are filled, and what it last printed."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rollbook.backend.system import keeper
from rollbook.db.errors import RollbookError

LAST_LINES = 8
_LAST_BYTES = 8000
_GAP = re.compile(r"(?<!\$)\{([a-z_]+)\}")


def arguments_of(command: str, values: Mapping[str, object]) -> list[str]:
    """Splits a command as a shell would, and then fills gaps such as {model}, so that a value stays one argument."""
    try:
        words = shlex.split(command, posix=os.name == "posix")
    except ValueError as error:
        raise RollbookError(f"The command cannot be read ({error}). Check its quotes.") from None
    if not words:
        raise RollbookError("The command is empty.")
    return [_GAP.sub(lambda gap: str(values.get(gap[1], gap[0])), word) for word in words]


def variables_of(values: Mapping[str, object]) -> dict[str, str]:
    """Returns the same values as variables, such as ROLLBOOK_MODEL, for a script that takes no arguments."""
    return {f"ROLLBOOK_{name.upper()}": str(value) for name, value in values.items()}


@contextmanager
def logged(
    arguments: Sequence[str], variables: Mapping[str, str], log: Path, cwd: Path | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program for the length of the block, with all that it prints in a file. Nothing of it outlives Rollbook."""
    # Threads that spin while they wait make torch some ten times slower once another program takes one core.
    env = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "PYTHONUNBUFFERED": "1", **variables}
    with log.open("wb") as output, ExitStack() as stack:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        try:
            child = stack.enter_context(
                keeper.kept(arguments, env, cwd=cwd, start_new_session=True, **streams)
            )
        except OSError as error:
            raise RollbookError(
                f"Cannot run {arguments[0][:200]} ({error.strerror}). Check that it is installed. "
                "No shell reads the command, so for variables or pipes write sh -c '…'."
            ) from None
        yield child


def last_words(log: Path) -> str:
    """Returns the last lines of a log, without the frames of a Python traceback."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LAST_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    said, is_in_frames = [], False
    for line in lines:
        starts_frames = line.startswith(("Traceback (most recent", '  File "'))
        is_in_frames = starts_frames or (is_in_frames and line.startswith(" "))
        if line.strip() and not is_in_frames:
            said.append(line[:400])
    return "\n".join(said[-LAST_LINES:])


def ran_out_of_memory(status: int, said: str) -> bool:
    """The kernel kills such a process without a word, which a shell reports as 137."""
    return status in (-9, 137) or bool(
        re.search(r"out of memory|OutOfMemory|MemoryError|can(no|')t allocate memory|bad_alloc", said, re.I)
    )
