"""What a run stores about its tasks, their tools, their user and their graders."""

import operator

from pydantic import Field

from rollbook.backend.core.job_options import UserOptions
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.scoring.grading import Grading

SERVER_KEYS = {"seed": "server_seed", "task_id": "server_task_id"}
"""An episode's own seed and task_id name its row, so the server's are stored under other names."""


class TaskPlan(Grading, UserOptions):
    key: str
    """Of the stored tasks."""
    name: str
    size: int
    tools: str = ""
    """A Python module, MCP servers, or the URL of the server that the tasks are played on."""
    max_steps: int | None = None
    user: str = Field(default="", exclude_if=operator.not_)
    """The simulated user, as `llm:MODEL`."""
    user_model: ModelSettings | None = Field(default=None, exclude_if=operator.not_)
