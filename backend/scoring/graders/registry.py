"""Graders by name. Another package adds one under the entry-point group `rollbook.graders`."""

import re
from typing import TYPE_CHECKING

from rollbook.backend.core.registry import Registry
from rollbook.backend.scoring.graders.base import Grader
from rollbook.db.errors import RollbookError, suggest

if TYPE_CHECKING:
    from rollbook.backend.llm.settings import ModelSettings

GRADERS = Registry(
    "grader",
    "rollbook.graders",
    {
        "exact": "rollbook.backend.scoring.graders.exact:ExactGrader",
        "contains": "rollbook.backend.scoring.graders.contains:ContainsGrader",
        "number": "rollbook.backend.scoring.graders.number:NumberGrader",
        "choice": "rollbook.backend.scoring.graders.choice:ChoiceGrader",
        "yes-no": "rollbook.backend.scoring.graders.yes_no:YesNoGrader",
        "json": "rollbook.backend.scoring.graders.json_value:JsonGrader",
        "math": "rollbook.backend.scoring.graders.math_expression:MathGrader",
        "tests": "rollbook.backend.scoring.graders.program:ProgramGrader",
        "auto": "rollbook.backend.scoring.graders.auto:AutoGrader",
        "state": "rollbook.backend.scoring.graders.state:StateGrader",
        "calls": "rollbook.backend.scoring.graders.calls:CallsGrader",
    },
)


def make_grader(name: str, *, settings: "ModelSettings | None" = None, rubric: str = "") -> Grader:
    """Whatever would fail on every attempt, such as a missing extra, is refused here."""
    from rollbook.backend.scoring.graders.function import as_grader, load_function

    kind, _, argument = name.partition(":")
    if kind == "llm":
        from rollbook.backend.scoring.graders.model import ModelGrader

        return ModelGrader(argument.strip(), settings, rubric)
    if kind == "python":
        return as_grader(load_function(name), name)
    if name not in GRADERS:
        choices = [*GRADERS.names(), "llm:MODEL", "python:module:function"]
        raise RollbookError(f"There is no grader '{name}'. {suggest(name, choices)}")
    return as_grader(GRADERS.load(name), name)


def score_name(name: str) -> str:
    """What a grader's score is called, as in the filter `score.NAME`."""
    kind, _, argument = name.partition(":")
    short = re.split(r"[:.]", argument)[-1] if kind == "python" else kind
    return re.sub(r"\W", "_", short or kind)
