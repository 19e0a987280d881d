"""The user's Python tools and graders, which run in child processes. Each attempt gets a process of its own."""

import atexit
import os
import socket
import sys
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbook.backend.system import keeper
from rollbook.backend.tools.base import ToolFault
from rollbook.backend.tools.functions import check_name
from rollbook.backend.tools.python_process import START_SECONDS, Process
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json, Tool

IMPORT_SECONDS = 600
NOT_SANDBOXED = (
    "These tools are not sandboxed: they can read and change whatever you can, "
    "so files and services are shared between attempts."
)
_DYING_SECONDS = 0.2
"""The news of a host's end may come a little after a fork has failed for it."""
_DEFAULT_VARIABLES = {
    "OMP_NUM_THREADS": "1",  # OpenMP's threads are lost in a fork.
    "PYTHONHASHSEED": "0",  # A set of texts then has the same order in a replay.
}


def runs_in_a_child(scorer: str) -> bool:
    """Whether this is a `python:` grader that another process can import, unlike one in a script or a notebook."""
    kind, _, path = scorer.partition(":")
    name = path.partition(":")[0].removesuffix(".py")
    if kind != "python" or name == "__main__":
        return False
    # A module that grades during its own import would start one child from another without end.
    if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
        return False
    package = name.partition(".")[0]
    return package not in sys.modules or any(finder.find_spec(package, None) for finder in sys.meta_path)


class PythonTools:
    """A `Toolset`. One host process imports the code, and each world is a fork of it wherever that is sound."""

    shared: Sequence[str] = ()

    def __init__(self, module: str, timeout: float, graders: Sequence[str] = ()) -> None:
        """`module` is a .py file, a module's name, or "" for no tools. `graders` are "python:module:function"."""
        self.timeout = timeout
        self._source = _Source(module, list(dict.fromkeys(filter(runs_in_a_child, graders))), timeout)
        close = weakref.finalize(self, self._source.close)
        # This comes before the keeper's own handler, which would leave the user's exit handlers no time.
        atexit.register(close)
        found = self._source.load()
        self.tools = [Tool.model_validate(tool) for tool in found["tools"]]
        self.has_setup: bool = found["has_setup"]
        self.has_state: bool = found["has_state"]
        self.graders: dict[str, Json] = found["graders"]
        """What each grader that runs here has said of itself."""
        self.opens_slowly = bool(module and found["obstacle"])
        self.notices = _notices(module, self.tools, found)

    def open(self, task: Json) -> "PythonWorld":
        return PythonWorld(self, self._source, task)


class PythonWorld:
    def __init__(self, toolset: PythonTools, source: "_Source", task: Json) -> None:
        self.toolset = toolset
        try:
            self._process = source.take()
            folder = keeper.new_folder()
        except OSError as error:
            raise ToolFault(f"No process can be made for the attempt ({error.strerror}).") from None
        self._close = weakref.finalize(self, source.release, self._process, folder)
        try:
            seconds = toolset.timeout if toolset.has_setup else START_SECONDS
            who = "The tools' setup()" if toolset.has_setup else "The attempt's new process"
            self._process.ask(("open", task, str(folder)), who, seconds)
        except BaseException:
            self.close()
            raise

    def call(self, name: str, arguments: Json) -> Json:
        check_name(name, self.toolset.tools)
        observation: Json = self._ask(f"The tool {name}", "call", name, arguments)
        return observation

    def state(self) -> Any:
        return self._ask("The tools' state()", "state") if self.toolset.has_state else None

    def ask_grader(self, scorer: str, method: str, attempt: Any) -> Any:
        return self._ask(f"The grader {scorer}", "grader", scorer, method, attempt)

    def close(self) -> None:
        self._close()

    def _ask(self, who: str, *request: Any) -> Any:
        if not self._close.alive:
            raise ToolFault(f"{who} could not run, since the attempt is over.")
        return self._process.ask(request, who, self.toolset.timeout)


class _Source:
    """Gives out processes that have imported the code: forks of a host, or else new ones."""

    def __init__(self, module: str, graders: list[str], timeout: float) -> None:
        self._module, self._seconds = module, max(IMPORT_SECONDS, timeout)
        self._name = module or ", ".join(graders)
        self._request = ("load", module, graders, [str(folder) for folder in sys.path])
        self._folder = os.getcwd()
        self._variables = _DEFAULT_VARIABLES | dict(os.environ) | keeper.marks()
        self._variables.pop(keeper.ATTEMPT_DIR, None)
        self._host: Process | None = None
        self._idle: list[Process] = []
        self._ordered: deque[socket.socket] = deque()
        """A fork is made ahead of need, since that takes some milliseconds for a large host."""
        self._restarting = threading.Lock()
        self._found: Json = {}
        self._is_closed = False

    def load(self) -> Json:
        """Imports the code for the first time, and returns what was found in it."""
        try:
            process, self._found = self._start()
        except ToolFault as fault:
            raise RollbookError(str(fault)) from None
        if self._found["obstacle"]:
            self._idle.append(process)
        else:
            self._host = _as_host(process)
            self._ordered.append(self._host.order_fork())
        return self._found

    def take(self) -> Process:
        host = self._host
        with suppress(IndexError):
            while host is None:
                if process := _if_waiting(self._idle.pop()):
                    return process
        if host is None:
            return self._start_again()
        with suppress(ToolFault):
            self._ordered.append(host.order_fork())
            if process := _if_waiting(Process(self._ordered.popleft())):
                return process
        return Process(self._living_host().order_fork())

    def _living_host(self) -> Process:
        with self._restarting:
            assert self._host
            if not self._host.is_waiting(_DYING_SECONDS):
                self._host.close()
                self._host = _as_host(self._start_again())
            return self._host

    def release(self, process: Process, folder: Path) -> None:
        # Graders seldom keep state, and an import for each grading would take far too long.
        if self._host or self._module or process.fault or self._is_closed:
            process.close()
        else:
            self._idle.append(process)
        keeper.remove_folder(folder)

    def close(self) -> None:
        self._is_closed = True
        if self._host:
            self._host.close()
        while self._ordered:
            self._ordered.pop().close()
        while self._idle:
            self._idle.pop().close()

    def _start(self) -> tuple[Process, Json]:
        process = Process.start(self._folder, self._variables)
        way_out = "An import should define functions, and wait for nothing."
        found = process.ask(self._request, f"The import of {self._name}", self._seconds, way_out)
        if "refusal" in found:
            process.close()
            raise ToolFault(found["refusal"])
        return process, found

    def _start_again(self) -> Process:
        process, found = self._start()
        is_still_sound = not (self._host and found["obstacle"])
        if is_still_sound and all(
            found[key] == self._found[key] for key in ("tools", "has_setup", "has_state")
        ):
            return process
        process.close()
        raise ToolFault(f"{self._name} has changed since the run began. Put it back, or start a new run.")


def _if_waiting(process: Process) -> Process | None:
    if process.is_waiting():
        return process
    process.close()
    return None


def _as_host(process: Process) -> Process:
    process.ask(("host",), "The host of the attempts' processes", START_SECONDS, way_out="")
    return process


def _notices(module: str, tools: list[Tool], found: Json) -> list[str]:
    is_own = module.startswith("rollbook.") and not module.endswith(".py")
    notices = [NOT_SANDBOXED] if module and not is_own else []
    if obstacle := found["obstacle"]:
        if module:
            effect, place = "Each attempt imports the tools anew, which is slower", "setup(task)"
        else:
            effect, place = "Gradings share processes, and what a grader keeps in them", "the grader"
        way_out = f" Start that in {place} instead." if hasattr(os, "fork") else ""
        notices.append(f"{effect}, since {obstacle}.{way_out}")
    written = [path for path in found["written"] if not path.endswith(("-wal", "-shm", "-journal"))]
    if module and written:
        notices.append(
            f"The import opens {', '.join(written)} for writing, so all attempts share it. To give each "
            f"its own, open a copy in setup(task), in the folder that ${keeper.ATTEMPT_DIR} names."
        )
    for tool in tools:
        if hook := {"setup": "setup(task)", "state": "state()"}.get(tool.name):
            notices.append(
                f"{tool.name} is a tool that the model may call, since it is not written as {hook}."
            )
    return notices
