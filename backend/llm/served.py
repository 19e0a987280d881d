"""What to start for a model that has no endpoint of its own."""

import operator
from pathlib import PurePath

from pydantic import BaseModel, ConfigDict, Field

TRANSFORMERS = "transformers"
"""In the place of a command, this means `transformers serve`."""


class Served(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    command: str
    weights: str
    """A folder, or a model on the Hugging Face Hub."""
    has_template: bool
    """Whether Rollbook writes its prompts and reads its replies, by the chat template of the weights."""
    chat_template: str | None = Field(default=None, exclude_if=operator.not_)
    """The text of a template that takes the place of that one."""
    seed: int | None = None
    """The seed that these weights were trained with."""
    seeds: list[int] = Field(default_factory=list, exclude_if=operator.not_)
    """Those of all the weights that were trained together."""

    def of_seed(self, seed: int) -> "Served":
        weights = PurePath(self.weights).with_name(seed_folder(seed))
        return self.model_copy(update={"weights": str(weights), "seed": seed, "seeds": []})


def seed_folder(seed: int) -> str:
    return f"seed-{seed}"
