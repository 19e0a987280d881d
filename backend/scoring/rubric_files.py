"""A rubric as TOML."""

from pathlib import Path

from pydantic import ValidationError

from rollbook.backend.envs.profiles.files import as_toml, read_toml
from rollbook.backend.scoring.rubrics import Rubric
from rollbook.db.errors import RollbookError, describe


def read_rubric(path: Path) -> Rubric:
    """It takes the file's name, unless it gives its own."""
    settings = read_toml(path)
    questions = settings.get("questions")
    if not questions or not isinstance(questions, list):
        raise RollbookError(
            f"{path} has no questions. Start each with [[questions]], and give its name and text."
        )
    for number, question in enumerate(questions, 1):
        if isinstance(question, dict) and not (question.get("name") and question.get("text")):
            raise RollbookError(f"{path}: question {number} needs a name and a text.")
    try:
        return Rubric.model_validate({"name": path.stem} | settings | {"version": 0})
    except (RollbookError, ValidationError) as error:
        raise RollbookError(f"{path}: {describe(error)}") from None


def rubric_text(rubric: Rubric) -> str:
    return as_toml(rubric.model_dump(exclude={"version"}, exclude_defaults=True))
