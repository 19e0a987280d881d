"""The process that imports the user's Python and answers Rollbook's requests, all on its main thread."""

import atexit
import gc
import os
import pickle
import pkgutil
import random
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rollbook.backend.system import keeper
from rollbook.backend.tools.awaiting import awaited, keep_one_loop
from rollbook.backend.tools.base import ToolFault
from rollbook.backend.tools.functions import Toolbox
from rollbook.backend.tools.python_host import serve_forks
from rollbook.backend.tools.python_imports import Leftovers, file_objects, flush, open_descriptors
from rollbook.backend.tools.python_loading import load_module
from rollbook.backend.tools.python_process import kill_group, send_reply
from rollbook.backend.tools.python_values import Unfit, error_text, observed, plain_state
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

_SERVED_GRADER = "rollbook.backend.scoring.graders.served:ServedGrader"
"""It is named and not imported, since graders are a layer above tools."""


class UsersCode:
    """Each public method answers a request."""

    def __init__(self) -> None:
        self.leftovers: Leftovers | None = None
        self.is_host = False
        self._toolbox: Toolbox | None = None
        self._graders: dict[str, Any] = {}
        self._random_state: Any = None

    def load(self, module: str, graders: list[str], path: list[str]) -> Json:
        served_grader = pkgutil.resolve_name(_SERVED_GRADER) if graders else None
        sys.path[:], sys.argv[:] = path, [module or "rollbook"]
        if graders and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())  # Now, so that the tools' folder hides no module of a grader.
        descriptors = open_descriptors()
        gc.freeze()
        random.seed("rollbook")
        unused = random.getstate()
        try:
            if module:
                load_module(module)
            if served_grader:
                self._graders = {scorer: served_grader(scorer) for scorer in graders}
            if module:
                self._toolbox = Toolbox(module, [grader.found for grader in self._graders.values()])
        except (Exception, SystemExit) as error:
            return {"refusal": error_text(error)}
        if random.getstate() != unused:
            self._random_state = random.getstate()
        self.leftovers = Leftovers(descriptors)
        box = self._toolbox
        return {
            "tools": box.tools if box else [],
            "has_setup": bool(box and box.setup),
            "has_state": bool(box and box.state),
            "graders": {scorer: grader.traits for scorer, grader in self._graders.items()},
            "obstacle": self.leftovers.obstacle,
            "written": self.leftovers.written,
        }

    def host(self) -> None:
        self.is_host = True
        # Python caches which kinds these are. Every fork would otherwise work that out anew.
        observed({"": [(), set()]})

    def open(self, task: Json, folder: str) -> None:
        os.environ[keeper.ATTEMPT_DIR] = folder
        keep_one_loop()
        # Python seeds it anew in every fork.
        if self._random_state:
            random.setstate(self._random_state)
        else:
            random.seed(ascii(task.get("id")))
        if self._toolbox and self._toolbox.setup:
            _hook("setup", self._toolbox.setup, task)

    def call(self, name: str, arguments: Json) -> Json:
        assert self._toolbox
        return self._toolbox.call(name, arguments, caught=BaseException)

    def state(self) -> Any:
        assert self._toolbox and self._toolbox.state
        return _hook("state", plain_state, _hook("state", self._toolbox.state))

    def grader(self, scorer: str, method: str, attempt: Any) -> Any:
        return self._graders[scorer].answer(method, attempt)


def _hook(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return awaited(function(*arguments))
    except Unfit as error:
        raise ToolFault(f"The tools' {name}() returned {error}") from None
    except BaseException as error:
        raise ToolFault(f"The tools' {name}() failed ({error_text(error)}).") from None


def _serve(link: socket.socket, code: UsersCode) -> None:
    """Answers until Rollbook is done or dead, or this process is to be a host."""
    pid = os.getpid()
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError), link.makefile("rb") as requests:
        send_reply(link, {"value": {"pid": pid, "mark": keeper.mark_what_starts()}})
        while not code.is_host:
            method, *arguments = pickle.load(requests)
            try:
                reply = {"value": getattr(code, method)(*arguments)}
            except RollbookError as error:
                reply = {"fault": str(error)}
            if os.getpid() != pid:
                os._exit(0)  # The user's code has forked, and only one of us may answer.
            flush(code.leftovers.files if code.leftovers else [])
            send_reply(link, reply)


def _finish(link: socket.socket, code: UsersCode) -> None:
    """Does what the end of a script does, but waits for no thread and frees no memory."""
    atexit._run_exitfuncs()
    flush(file_objects() + (code.leftovers.files if code.leftovers else []))
    with suppress(OSError):
        send_reply(link, {"is_alone": _is_alone()})
    kill_group(os.getpid())


def _is_alone() -> bool:
    """Whether it has no child process. This is far quicker than to list them."""
    if sys.platform != "win32":
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return True
    return False


def main(descriptor: int) -> None:
    os.dup2(2, 1)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    # The copy is not inherited, and has a number that is low enough for `select`.
    with socket.socket(fileno=descriptor) as given:
        link = given.dup()
    code = UsersCode()
    _serve(link, code)
    if code.is_host and (own_link := serve_forks(link)):
        link, code.is_host = own_link, False
        assert code.leftovers
        code.leftovers.reopen_files()
        _serve(link, code)
    _finish(link, code)


if __name__ == "__main__":
    main(int(sys.argv[1]))
