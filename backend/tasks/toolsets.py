"""From what `--tools` names to the tools themselves."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from rollbook.backend.scoring.grading import is_users_own, split_name
from rollbook.backend.system.urls import MCP_URL, is_url
from rollbook.backend.tasks.built_in import SHOP_TOOLS
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tools.base import Toolset
from rollbook.backend.tools.functions import InProcessTools
from rollbook.backend.tools.mcp_tools import McpTools, is_mcp, resolve_url
from rollbook.backend.tools.python import PythonTools
from rollbook.db.records.profile import Profile


class Loaded(NamedTuple):
    toolset: Toolset | None
    """None where there are no tools, or they are an environment server's."""
    code: PythonTools | None
    """Where the user's own graders run. With Python tools it is the toolset, so that a grader sees their state."""


_kept: ContextVar[dict[object, Loaded] | None] = ContextVar("kept", default=None)


def resolve_tools(given: str, timeout: float, profile: Profile | None = None) -> str:
    """Returns the tools as a plan stores them: a file by its whole path, and a URL with what it speaks."""
    if is_url(given) or given.startswith(MCP_URL):
        return resolve_url(given, timeout, profile)
    is_file = given.endswith(".py") or is_mcp(given)
    return os.path.abspath(os.path.expanduser(given)) if is_file else given


def load_tools(plan: TaskPlan) -> Loaded:
    own_graders = tuple(split_name(grader)[1] for grader in plan.graders if is_users_own(grader))
    key, kept = (plan.tools, own_graders, plan.tool_timeout), _kept.get()
    if kept is None:
        return _load(*key)
    if key not in kept:
        kept[key] = _load(*key)
    return kept[key]


@contextmanager
def loading_once() -> Iterator[None]:
    """Within this, a run's check, its preview and its play share one import of the user's code."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def _load(tools: str, graders: tuple[str, ...], timeout: float) -> Loaded:
    toolset: Toolset | None = None
    if is_mcp(tools):
        toolset = McpTools(tools, timeout)
    elif tools == SHOP_TOOLS:
        toolset = InProcessTools(tools)
    elif tools and not is_url(tools):
        code = PythonTools(tools, timeout, graders)
        return Loaded(code, code)
    return Loaded(toolset, PythonTools("", timeout, graders) if graders else None)
