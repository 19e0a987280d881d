"""What to export, and how."""

import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from rollbook.backend.core.options import option
from rollbook.backend.formats.ragen.prompt import RagenSettings

Mask = Literal["failed-calls", "loops"]
AUTO = "auto"
CLEANING, MORE = "Cleaning", "More options"


class ExportOptions(BaseModel):
    """Each field is a flag of `rollbook export`, a control of the Export page, and a key of a recipe."""

    # Every command imports this class for its flags, and few use it.
    model_config = ConfigDict(extra="forbid", defer_build=True)

    where: str | None = option(
        None,
        "Filter",
        "By default label:good, and for dpo and kto also bad. An empty filter is everything.",
        metavar="FILTER",
    )
    format: str = option(
        AUTO,
        "Format",
        "The trainer's format. auto: messages, or prompt-completion if that would lose replies.",
    )
    tokenizer: str | None = option(
        None, "Model", "The model that you will train. Its template then checks the rows.", unset="OWNER/NAME"
    )
    steps: Literal["all", "sound"] = option(
        "all",
        "Only sound steps",
        "Sound steps are those estimated to be best, in won and lost episodes alike. For dpo: pairs from mistakes.",
    )
    dedupe: bool = option(False, "Drop exact duplicates", "Drop repeated rows.")
    top: int | None = option(
        None,
        "Best episodes in all",
        "Keep so many, by label, success and return. Every task gets a place before any gets a second.",
        ge=1,
        metavar="N",
        unset="All",
    )
    mask: list[Mask] = option(
        [],
        "Mask",
        "Keep such steps as context, and do not train on them. A format with no masks ends its row there.",
        group=CLEANING,
    )
    redact: bool = option(
        False,
        "Redact personal data",
        "Replace e-mail addresses, card and identity numbers and home paths, as credentials are.",
        group=CLEANING,
        negatable=True,
    )
    keep_secrets: bool = option(
        False,
        "Keep credentials",
        "Leave keys, tokens and passwords in the rows. Otherwise they get stand-ins.",
        group=CLEANING,
        negatable=True,
    )
    dedupe_near: bool = option(
        False,
        "Drop near-copies",
        "Drop episodes whose questions and answers are both nearly an earlier one's.",
        group=CLEANING,
        negatable=True,
    )
    balance: bool = option(
        False,
        "Balance easy and hard tasks",
        "A task with many episodes keeps as many as those with few have.",
        group=CLEANING,
        negatable=True,
    )
    unlike: list[str] = option(
        [],
        "Leave out tasks that overlap",
        "Leave out tasks that overlap this evaluation.",
        group=CLEANING,
        metavar="FILE",
    )
    tools: str | None = option(
        None, "Definitions of tools", "Definitions for tools that have none.", group=CLEANING, metavar="FILE"
    )
    per_instance: int | None = option(
        None, "Best tries of each task", "Keep so many of a task.", ge=1, group=MORE, metavar="K", unset="All"
    )
    max_tokens: int | None = option(
        None, "Longest row, in tokens", "Leave out longer rows.", ge=1, group=MORE, unset="Any"
    )
    system_prompt: str | None = option(
        None, "System prompt", "Replace it. An empty one removes it.", group=MORE, unset="None"
    )
    merge_system: bool = option(
        False,
        "Move the system prompt into the first user turn",
        "For a template that has no system turn.",
        group=MORE,
    )
    reasoning: Literal["keep", "strip"] = option(
        "keep", "Strip reasoning", "Whether replies keep their reasoning.", group=MORE
    )
    allow_incomplete: bool = option(
        False,
        "Keep incomplete episodes",
        "Keep episodes that lost a part on import, such as an image, and replies that were cut off.",
        group=MORE,
    )
    hindsight: bool = option(
        False,
        "Use lucky repairs",
        "Where chance is hidden, a repair meets the same luck as its episode, and may win by hindsight.",
        group=MORE,
    )
    include_held_out: bool = option(
        False,
        "Include held-out tasks",
        "Write held-out tasks too. A model that is trained on them can no longer be tested on them.",
        group=MORE,
    )
    exclude: list[str] = option(
        [], "Leave out the questions of", "Leave out a dataset's questions.", group=MORE, metavar="DATASET"
    )
    ragen: RagenSettings = Field(default_factory=RagenSettings)

    @field_validator("mask", "unlike", "tools", "tokenizer", mode="before")
    @classmethod
    def _coerce_paths_and_lists(cls, given: Any, about: ValidationInfo) -> Any:
        """A path may be a `Path`, and a list of one may be that one."""
        if about.field_name in ("tools", "tokenizer"):
            return os.fspath(given) if isinstance(given, os.PathLike) else given
        if about.field_name == "mask" and isinstance(given, str):
            return [name.strip() for name in given.split(",") if name.strip()]
        several = given if isinstance(given, list | tuple) else [given]
        return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in several]
