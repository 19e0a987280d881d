"""The tools that a dashboard may use. Its command names them, and a browser only chooses among them."""

import json
import os
import uuid
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from typing import TypeVar

from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.toolsets import load_tools, loading_once, resolve_tools
from rollbook.db.errors import RollbookError

OFFERED = "_ROLLBOOK_TOOLS"
Result = TypeVar("Result")


def offer_tools(given: Sequence[str]) -> None:
    """Loads each once, so that a fault is told where the dashboard is started."""
    files = []
    for name in given:
        if is_url(name):
            raise RollbookError(
                "--tools takes a Python file or an MCP config. Type a server's URL on the page."
            )
        plan = TaskPlan(key="", name="", size=0)
        plan.tools = resolve_tools(name, plan.tool_timeout)
        if load_tools(plan).toolset is None:
            raise RollbookError("--tools needs the name of a Python file or an MCP config.")
        files.append(plan.tools)
    os.environ[OFFERED] = json.dumps(list(dict.fromkeys(files)))


def offered_tools() -> dict[str, str]:
    """Returns each file under its name, or under its whole path where two have the same name."""
    files: list[str] = json.loads(os.environ.get(OFFERED, "[]"))
    names = [os.path.basename(file) for file in files]
    return {name if names.count(name) == 1 else file: file for name, file in zip(names, files, strict=True)}


class KeptTools:
    """A plan's tools, loaded once for all the checks, previews and games that pages ask for."""

    def __init__(self, plan: TaskPlan) -> None:
        self.version = uuid.uuid4().hex
        """Tells this loading from a later one, for what is cached about the tools."""
        self._context = Context().run(_context_that_keeps_tools)
        self.toolset = self.serve(lambda: load_tools(plan).toolset)

    def serve(self, work: Callable[[], Result]) -> Result:
        """Does `work`, in which these tools are not loaded again. Several threads may call this at once."""
        return self._context.copy().run(work)


def _context_that_keeps_tools() -> Context:
    with loading_once():
        return copy_context()
