"""One run of a command on one task, with a time limit and with its output kept."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from rollbook.backend.agents.answers import as_seen
from rollbook.backend.agents.command import PLACEHOLDER, Command
from rollbook.backend.jobs.waiting import Waiter, notify
from rollbook.backend.system import keeper
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import encode, scrub
from rollbook.db.library.tasks import Task
from rollbook.db.records import Json, Message

POLL_SECONDS = 0.02
STDOUT_BYTES = 2**18
STDERR_BYTES = 2**12
LONGEST_WORD = 2**17 - 64 if os.name == "posix" else 2**15 - 64
"""The system's limit on one argument or variable, in bytes, less the variable's name."""
_TASK_VARIABLE = "ROLLBOOK_TASK"


class CannotStart(RollbookError):
    pass


class Exit(NamedTuple):
    code: int | None
    """None if the command was still running at its time limit."""
    stdout: str
    stderr: str
    dropped: int
    """How many bytes came before the end of stdout, which alone is kept."""


def run_on(
    command: Command,
    task: Task,
    variables: dict[str, str],
    time_limit: float,
    waiter: Waiter,
    before_ending: Callable[[], object],
) -> Exit:
    """Raises `CannotStart` or `Stopped`. It calls `before_ending` while what the command left is still running."""
    prompt = scrub(prompt_of(task))
    with ExitStack() as stack:
        folder = keeper.new_folder()
        stack.callback(keeper.remove_folder, folder)
        variables = _with_task(command, task, prompt, variables, folder)
        # From a file, a command may read as much or as little as it likes, and nobody waits for the other.
        (folder / "stdin").write_bytes(prompt.encode())
        stdin = stack.enter_context((folder / "stdin").open("rb"))
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with ExitStack() as running:
            try:
                started = keeper.kept(command.arguments(prompt), variables, start_new_session=True, **pipes)
                child = running.enter_context(started)
            except OSError as error:
                raise CannotStart(f"The command could not be started: {error.strerror}.") from None
            except UnicodeEncodeError:
                raise CannotStart(
                    "This system's encoding cannot hold the prompt. Set PYTHONUTF8=1."
                ) from None
            assert child.stdout and child.stderr
            stdout, stderr = _Tail(child.stdout, STDOUT_BYTES), _Tail(child.stderr, STDERR_BYTES)
            deadline = time.monotonic() + time_limit
            while child.poll() is None and time.monotonic() < deadline:
                waiter.check_stop()
                time.sleep(POLL_SECONDS)
            code = child.poll()
            before_ending()
        printed = command.without_secrets(as_seen(stdout.text()))
        logged = command.without_secrets(as_seen(stderr.text()), is_log=True)
        return Exit(code, printed, logged.strip(), stdout.dropped)


def prompt_of(task: Task) -> str:
    """Returns a task as one text. Turns are named by their roles only where there are earlier answers."""
    messages = task.messages
    if any(message.role not in ("system", "user") for message in messages):
        return "\n\n".join(f"{message.role.title()}: {message.content}" for message in messages)
    return "\n\n".join(message.content for message in messages)


def _with_task(
    command: Command, task: Task, prompt: str, variables: dict[str, str], folder: Path
) -> dict[str, str]:
    """Adds what a model would be sent, and nothing of the task's other columns."""
    work, file = folder / "work", folder / "task.json"
    work.mkdir()
    file.write_bytes(encode({"id": task.id, "messages": list(map(_as_sent, task.messages))}))
    if any(message.images for message in task.messages):
        notify("Some tasks have images. The command finds those only in the file $ROLLBOOK_TASK_FILE.")
    variables = variables | {"ROLLBOOK_TASK_FILE": str(file), keeper.ATTEMPT_DIR: str(work)}
    # Where Python's output waits in a buffer, none is left of an attempt that runs out of time.
    variables = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"} | variables
    if "\0" not in prompt and len(prompt.encode()) <= LONGEST_WORD:
        return variables | {_TASK_VARIABLE: prompt}
    why = "holds a NUL character" if "\0" in prompt else f"is over {LONGEST_WORD:,} bytes long"
    if any(PLACEHOLDER in word for word in command.words):
        raise CannotStart(f"The prompt {why}, so it cannot be an argument. Have the command read its stdin.")
    notify(f"A prompt {why}, so ${_TASK_VARIABLE} is not set for it. It is whole on the command's stdin.")
    variables.pop(_TASK_VARIABLE, None)
    return variables


def _as_sent(message: Message) -> Json:
    sent = message.model_dump(
        include={"role", "content", "tool_calls", "tool_call_id"}, exclude_defaults=True
    )
    images = [image.url for image in message.images]
    return {"content": ""} | sent | ({"images": images} if images else {})


class _Tail:
    """Reads a pipe as it fills, so that its writer never waits, and keeps only the end."""

    def __init__(self, pipe: IO[bytes], most: int) -> None:
        self._kept, self.dropped = bytearray(), 0
        self._reader = threading.Thread(target=self._read, args=(pipe, most), daemon=True)
        self._reader.start()

    def text(self) -> str:
        self._reader.join(5)  # A process that could not be found may still hold the pipe open.
        text = bytes(self._kept).decode(errors="replace")
        # The cut may have left half of a key, which nothing would recognise.
        return text.split(maxsplit=1)[-1] if self.dropped and text.strip() else text

    def _read(self, pipe: IO[bytes], most: int) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 2**16):
                self._kept += chunk
                self.dropped += max(0, len(self._kept) - most)
                del self._kept[:-most]
