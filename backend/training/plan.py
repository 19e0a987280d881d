"""What a training is asked to do, and the base that it starts from."""

import os
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from rollbook.backend.core.job_options import SeedOptions
from rollbook.backend.core.json_values import without_nulls
from rollbook.backend.formats.training.trl_script import TrlSettings
from rollbook.backend.models.saved import SavedModel, all_models, find_model
from rollbook.backend.models.templates import read_template
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

TOKENS = "tokens"


class TrainingPlan(SeedOptions):
    dataset: str
    base: str = Field(min_length=1)
    """A model on the Hugging Face Hub, a folder, or a saved model that Rollbook serves."""
    name: str
    settings: TrlSettings = Field(default_factory=TrlSettings)
    chat_template: str | None = None
    """The text of one that takes the place of the base's own."""
    command: str | None = None
    """The user's own trainer."""
    format: str = TOKENS
    serve: str | None = None
    sampling: Json | None = None
    """Without these two, the model is served and samples as its last trained version does."""
    output: Path | None = None
    """Where the model's own folder is made."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command is not None and self.settings.model_fields_set:
            raise RollbookError(
                "--full, --epochs, --learning-rate and --batch-size are for TRL. Give your --command its own."
            )
        if self.command is None and self.format != TOKENS:
            raise RollbookError("TRL is given tokens. --format chooses the rows for a --command of your own.")
        return self

    @property
    def all_seeds(self) -> list[int]:
        return list(range(self.seed, self.seed + self.seeds))


def plan_of(dataset: str, base: str, name: str, **options: Any) -> TrainingPlan:
    """Takes the flags of `rollbook train`, in which a chat template is named by its file. None keeps a default."""
    given = without_nulls(options)
    settings = {key: given.pop(key) for key in TrlSettings.model_fields if key in given}
    if settings.get("full") is False:
        del settings["full"]
    if "chat_template" in given:
        given["chat_template"] = read_template(given["chat_template"])
    return TrainingPlan(dataset=dataset, base=base, name=name, settings=TrlSettings(**settings), **given)


class Base(NamedTuple):
    weights: str
    chat_template: str | None
    saved: SavedModel | None
    """The saved model whose weights these are, if any."""

    def weights_for(self, place: int) -> str:
        """The seeds of a training go on from those of their base, in turn."""
        served = self.saved.served if self.saved else None
        if served and served.seeds and self.weights == served.weights:
            return served.of_seed(served.seeds[place % len(served.seeds)]).weights
        return self.weights


def find_base(db: Database, plan: TrainingPlan) -> Base:
    if os.path.isdir(plan.base):
        folder = Path(plan.base).resolve()
        # What a trained model has seen stays seen, also where it is named by its folder.
        trained = [
            each for each in all_models(db) if each.training and Path(each.model).parent == folder.parent
        ]
        return Base(str(folder), plan.chat_template, next(iter(trained), None))
    saved = find_model(db, plan.base.removeprefix("llm:"))
    if saved is None:
        return Base(plan.base, plan.chat_template, None)
    if not saved.serve:
        raise RollbookError(
            f"{saved.title} is a model at an endpoint, whose weights Rollbook does not have. "
            "Name a model on the Hugging Face Hub, or a folder."
        )
    return Base(saved.model, plan.chat_template or saved.chat_template, saved)
