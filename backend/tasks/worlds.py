"""One attempt's world, with the state that it began in. A run and the check before it both grade through this."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from rollbook.backend.core.environment import Refused
from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.expectation import Expectation, expectation_of
from rollbook.backend.scoring.grading import fields_of
from rollbook.backend.tools.base import Toolset
from rollbook.db.library.tasks import Task
from rollbook.db.records import Json
from rollbook.db.records.states import changes_between, patch_between


class TaskWorld:
    """Raises `ToolFault`."""

    def __init__(self, toolset: Toolset, task: Task) -> None:
        self._toolset, self.tools = toolset, toolset.open(fields_of(task))
        try:
            self.first_state = self.state()
        except BaseException:
            self.close()
            raise

    def state(self) -> Any:
        return self.tools.state() if self._toolset.has_state else None

    def with_state(self, attempt: Attempt) -> Attempt:
        state = self.state()
        return replace(attempt, state=state, changes=list(changes_between(self.first_state, state)))

    def make_calls(self, actions: Sequence[Json]) -> None:
        """Makes a task's expected calls. One may fail, since a model solution may well try a wrong id first."""
        for action in actions:
            if action["name"] in self._toolset.shared:
                raise GraderError(f"The expected call of {action['name']} would write to a shared server.")
            try:
                self.tools.call(action["name"], action["arguments"])
            except Refused as refusal:
                raise GraderError(f"An expected call cannot be made. {refusal}") from None

    def close(self) -> None:
        self.tools.close()


def expected_with_state(toolset: Toolset, task: Task) -> Expectation:
    """A task that lists only calls expects the state that they leave, in a world of their own."""
    expected = expectation_of(task.columns, task.reference)
    if expected.state is not None or expected.actions is None or not toolset.has_state:
        return expected
    with closing(TaskWorld(toolset, task)) as world:
        world.make_calls(expected.actions)
        return expected._replace(state=patch_between(world.first_state, world.state()))
