"""What to export, and how."""

import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from rollbook.backend.formats.ragen.prompt import RagenSettings

Mask = Literal["failed-calls", "loops"]


class ExportOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    where: str | None = None
    """By default `label:good`, and for preference formats `label:good,bad`."""
    format: str = "messages"
    steps: Literal["all", "sound"] = "all"
    dedupe: bool = False
    per_instance: int | None = Field(default=None, ge=1)
    exclude: list[str] = Field(default_factory=list)
    """Frozen datasets whose families are left out."""
    system_prompt: str | None = None
    """Replaces the system prompt. An empty one removes it."""
    merge_system: bool = False
    """Put the system prompt into the first user turn, for templates that know no other roles."""
    reasoning: Literal["keep", "strip"] = "keep"
    tokenizer: str | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    allow_incomplete: bool = False
    """Write episodes that lost something on import, such as an image or the end of a reply, with a warning."""
    mask: list[Mask] = Field(default_factory=list)
    """Steps that are kept as context, and not trained on."""
    hindsight: bool = False
    """Use repairs also where chance may be hidden."""
    keep_secrets: bool = False
    """Leave credentials in the rows. By default each is replaced."""
    redact: bool = False
    """Replace personal data too."""
    dedupe_near: bool = False
    unlike: list[str] = Field(default_factory=list)
    """Task files, such as an evaluation's. Episodes that overlap one of their tasks are left out."""
    balance: bool = False
    tools: str | None = None
    """A file with the definitions that episodes lack."""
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
