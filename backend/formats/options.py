"""What to export, and how."""

import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from rollbook.backend.formats.ragen.prompt import RagenSettings

Mask = Literal["failed-calls", "loops"]
AUTO = "auto"


def _option(default: Any, label: str, help: str | None = None, **limits: Any) -> Any:
    """Makes a field, with its label on the Export page and the help of its flag."""
    return Field(default, title=label, description=help, **limits)


class ExportOptions(BaseModel):
    # Every command imports this class for its flags, and few use it.
    model_config = ConfigDict(extra="forbid", defer_build=True)

    where: str | None = _option(
        None, "Filter", '"" is everything. [default: label:good; for dpo and kto also bad]'
    )
    format: str = _option(
        AUTO,
        "Format",
        "The trainer's format. auto: messages, or prompt-completion if that would lose replies.",
    )
    steps: Literal["all", "sound"] = _option(
        "all", "Only sound steps", "sound: only steps estimated to be best."
    )
    dedupe: bool = _option(False, "Drop exact duplicates", "Drop repeated rows.")
    per_instance: int | None = _option(None, "Best tries of each task", "Keep a task's best K.", ge=1)
    top: int | None = _option(None, "Best episodes in all", "Keep the best N, spread over tasks.", ge=1)
    include_held_out: bool = _option(False, "Include held-out tasks", "Write held-out tasks too.")
    exclude: list[str] = _option([], "Leave out the questions of", "Leave out its questions.")
    system_prompt: str | None = _option(None, "System prompt", 'Replace it. "" removes it.')
    merge_system: bool = _option(
        False, "Move the system prompt into the first user turn", "Move it into the first user turn."
    )
    """For templates that know no other roles."""
    reasoning: Literal["keep", "strip"] = _option("keep", "Strip reasoning")
    tokenizer: str | None = _option(None, "Model", "The model to train: a Hub name or a folder.")
    max_tokens: int | None = _option(None, "Longest row, in tokens", "Leave out longer rows.", ge=1)
    allow_incomplete: bool = _option(
        False, "Keep incomplete episodes", "Keep episodes that lack a part, or were cut off."
    )
    mask: list[Mask] = Field(default_factory=list)
    """Steps that are kept as context, and not trained on."""
    hindsight: bool = _option(False, "Use lucky repairs", "Use repairs that may have won by luck.")
    keep_secrets: bool = _option(False, "Keep credentials", "Leave keys and passwords in the rows.")
    redact: bool = _option(False, "Redact personal data", "Replace personal data too.")
    dedupe_near: bool = _option(False, "Drop near-copies", "Drop episodes that nearly repeat.")
    unlike: list[str] = _option(
        [], "Leave out tasks that overlap", "Leave out tasks that overlap this evaluation."
    )
    balance: bool = _option(False, "Balance easy and hard tasks", "Cap the episodes of easy tasks.")
    tools: str | None = _option(None, "Tools' definitions", "Definitions for tools that have none.")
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
