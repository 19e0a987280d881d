"""A user's grader that runs in a child process, under a time limit."""

from contextlib import closing
from typing import Any

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.scoring.graders.base import Attempt, Grade, GraderError
from rollbook.backend.tools.base import ToolFault, World
from rollbook.backend.tools.python import PythonTools, PythonWorld


class IsolatedGrader:
    """Each grading gets a fresh world, unless it is given one."""

    def __init__(self, code: PythonTools, scorer: str, world: PythonWorld | None = None) -> None:
        self._code, self._scorer, self._world = code, scorer, world
        traits = code.graders[scorer]
        self.is_paid: bool = traits["is_paid"]
        self.is_demonstrable: bool = traits["is_demonstrable"]
        self.judges_deeds: bool = traits["judges_deeds"]

    def inside(self, world: World | None) -> "IsolatedGrader":
        if isinstance(world, PythonWorld) and self._scorer in world.toolset.graders:
            return IsolatedGrader(self._code, self._scorer, world)
        return self

    def grade(self, attempt: Attempt) -> Grade:
        return Grade(**self._ask("grade", attempt))

    def right_answer(self, attempt: Attempt) -> str | None:
        answer: str | None = self._ask("right_answer", attempt)
        return answer

    def _ask(self, method: str, attempt: Attempt) -> Any:
        try:
            if self._world:
                reply = self._world.ask_grader(self._scorer, method, attempt)
            else:
                with closing(self._code.open(attempt.task)) as world:
                    apart = "grade_apart" if method == "grade" else method
                    reply = world.ask_grader(self._scorer, apart, attempt)
        except ToolFault as fault:
            raise GraderError(str(fault)) from None
        if "error" in reply:
            raise (CannotPlay if reply["stops_the_run"] else GraderError)(reply["error"])
        return reply["result"]
