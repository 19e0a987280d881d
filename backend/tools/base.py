"""The protocol of tools. Each attempt calls them in a world of its own."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from rollbook.backend.core.environment import EnvError
from rollbook.db.errors import suggest
from rollbook.db.records import Json, Tool

NO_RESULT = "(no result)"
EMPTY_TEXT = "(empty text)"


class World(Protocol):
    """The tools as one attempt has them. One thread uses it at a time, though not always the same one."""

    def call(self, name: str, arguments: Json) -> Json:
        """Returns the observation: `tool_name`, then `result` or `error`, and any `images` as data URLs.

        Bad arguments and the tool's own failure are its `error`. Raises `Refused` for a tool that there is not, and
        `ToolFault` where the model is not to blame.
        """

    def state(self) -> Any:
        """Returns the state as plain JSON, or None if the tools do not tell it. Raises `ToolFault`."""

    def close(self) -> None:
        """Ends its processes and deletes its folder. It may be called twice."""


class Toolset(Protocol):
    """Makes a world for each attempt, and serves several threads. What it holds ends with its last reference."""

    @property
    def tools(self) -> Sequence[Tool]: ...

    @property
    def notices(self) -> Sequence[str]:
        """What a run says once, such as what its attempts share."""

    @property
    def shared(self) -> Sequence[str]:
        """The tools whose state outlives an attempt, and may be written. No call of theirs is sent twice."""

    @property
    def has_state(self) -> bool:
        """Whether its worlds tell their state."""

    @property
    def opens_slowly(self) -> bool:
        """Whether a world takes a new process, so that a check should open only a few."""

    def open(self, task: Json) -> World:
        """`task` has the task's `id`, its `prompt` and its other columns. Raises `ToolFault`."""


class ToolFault(EnvError):
    """A tool hung or crashed, or its world could not be made. The message names the tool, and not the task."""


def no_such_tool(name: str, names: Iterable[str]) -> str:
    return f"There is no tool '{name}'. {suggest(name, names)}"
