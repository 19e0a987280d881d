"""What is recorded of a model that Rollbook trained."""

from pydantic import BaseModel, ConfigDict, Field

from rollbook.backend.core.wording import plural
from rollbook.backend.formats.training.trl_script import TrlSettings
from rollbook.db.records import Json


class Curve(BaseModel):
    """The losses of one seed, each with its epoch."""

    train: list[tuple[float, float]] = Field(default_factory=list)
    validation: list[tuple[float, float]] = Field(default_factory=list)


class Training(BaseModel):
    """How `rollbook train` made a model's weights."""

    model_config = ConfigDict(extra="forbid")

    base: str
    base_model: str
    """The title under which the base is saved, so that it can be played too."""
    seeds: list[int]
    settings: Json | None
    """What TRL was given, unless a `command` trained it."""
    command: str | None
    rows: int
    trained_tokens: int
    seconds: float
    curves: list[Curve]

    def describe(self) -> str:
        how = (
            TrlSettings.model_validate(self.settings).describe()
            if self.settings
            else f"By the command {self.command}"
        )
        tokens = f", with {self.trained_tokens:,} trained tokens" if self.trained_tokens else ""
        seeds = f"{'Seeds' if len(self.seeds) > 1 else 'Seed'} {', '.join(map(str, self.seeds))}"
        return f"Trained from {self.base} on {plural(self.rows, 'row')}{tokens}. {how}. {seeds}."
