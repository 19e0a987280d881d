"""What a run stores about its tasks, their tools and their graders."""

from rollbook.backend.scoring.grading import Grading

SERVER_KEYS = {"seed": "server_seed", "task_id": "server_task_id"}
"""An episode's own seed and task_id name its row, so the server's are stored under other names."""


class TaskPlan(Grading):
    key: str
    """Of the stored tasks."""
    name: str
    size: int
    tools: str = ""
    """A Python module, or the URL of the server that the tasks are played on."""
    max_steps: int | None = None
