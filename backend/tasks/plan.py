"""What a run stores about its tasks, their tools and their graders."""

from rollbook.backend.scoring.grading import Grading


class TaskPlan(Grading):
    key: str
    """Of the stored tasks."""
    name: str
    size: int
    tools: str = ""
    """A Python module, or the URL of the server that the tasks are played on."""
    max_steps: int | None = None
