"""One attempt's world, with the state that it began in. A run and the check before it both grade through this."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.expectation import Expectation, expectation_of
from rollbook.backend.scoring.grading import fields_of
from rollbook.backend.tools.base import ToolFault, Toolset, no_such_tool
from rollbook.db.errors import suggest
from rollbook.db.jsontext import as_written
from rollbook.db.library.tasks import Task
from rollbook.db.records import Change, Json, Tool
from rollbook.db.records.calls import call_failed, seems_to_read
from rollbook.db.records.states import changes_between, patch_between, value_at

TASKS_WATCHED, CHANGES_WATCHED = 256, 5
_changes_made: WeakKeyDictionary[Toolset, dict[str, list[Change]]] = WeakKeyDictionary()
"""For each task, some of what its last attempt changed."""


class TaskWorld:
    """Raises `ToolFault`."""

    def __init__(self, toolset: Toolset, task: Task) -> None:
        self._toolset, self._task_id, self.tools = toolset, task.id, toolset.open(fields_of(task))
        try:
            self.first_state = self.state()
            self._need_fresh_state()
        except BaseException:
            self.close()
            raise

    def state(self) -> Any:
        return self.tools.state() if self._toolset.has_state else None

    def with_state(self, attempt: Attempt) -> Attempt:
        state = self.state()
        return replace(attempt, state=state, changes=self.changes(state))

    def changes(self, state: Any) -> list[Change]:
        """Returns how a state differs from the first, and notes that for the task's later attempts."""
        changes = list(changes_between(self.first_state, state))
        if changes:
            made = _changes_made.setdefault(self._toolset, {})
            if len(made) >= TASKS_WATCHED:
                made.clear()
            made[self._task_id] = changes[:CHANGES_WATCHED]
        return changes

    def _need_fresh_state(self) -> None:
        """A state that is kept in a file or a service would make the model lose by another attempt's work."""
        for change in _changes_made.get(self._toolset, {}).get(self._task_id, []):
            if value_at(self.first_state, tuple(change.path)) == change.after:
                place = ".".join(change.path) or "it"
                raise ToolFault(
                    f"The tools' state is shared between attempts: {place} is already as another one left it. "
                    "Keep it in variables, or have setup(task) copy its file to $ATTEMPT_DIR."
                )

    def make_calls(self, actions: Sequence[Json]) -> list[str]:
        """Makes a task's expected calls, and describes the writes that failed. A solution may try a wrong id first."""
        failures = []
        for action in actions:
            if action["name"] in self._toolset.shared:
                raise GraderError(f"The expected call of {action['name']} would write to a shared server.")
            if why := misfit(action, self._toolset.tools, is_whole=True):
                raise GraderError(why)
            seen = self.tools.call(action["name"], action["arguments"])
            if call_failed(seen) and not seems_to_read(action["name"]):
                error = as_written(seen.get("error"))[:200]
                failures.append(
                    f"The expected call of {action['name']} fails ({error}), and should change nothing."
                )
        return failures

    def close(self) -> None:
        self.tools.close()


def misfit(action: Json, tools: Sequence[Tool], is_whole: bool) -> str:
    """Returns why no agent could make an expected call. One that is to be made, and not only matched, `is_whole`."""
    name, given = action["name"], action["arguments"]
    schema = next((tool.parameters for tool in tools if tool.name == name), None)
    if schema is None:
        return no_such_tool(name, [tool.name for tool in tools])
    known = schema.get("properties", {})
    for argument in () if schema.get("additionalProperties") else given:
        if argument not in known:
            return f"The tool {name} has no parameter '{argument}'. {suggest(argument, known)}"
    lacking = [argument for argument in schema.get("required", []) if argument not in given]
    return f"The expected call of {name} lacks '{lacking[0]}'." if lacking and is_whole else ""


def expected_with_state(toolset: Toolset, task: Task) -> Expectation:
    """A task that lists only calls expects the state that they leave, in a world of their own."""
    expected = expectation_of(task.columns, task.reference)
    if expected.state is not None or expected.actions is None or not toolset.has_state:
        return expected
    with closing(TaskWorld(toolset, task)) as world:
        failures = world.make_calls(expected.actions)
        state = world.state()
        world.changes(state)
        patch = patch_between(world.first_state, state)
        return expected._replace(state=patch, assertions=[*expected.assertions, *failures])
