"""The protocol of a format that Rollbook reads."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from rollbook.db.errors import RollbookError
from rollbook.db.matches import Match
from rollbook.db.records import Episode, Json, Judgement

if TYPE_CHECKING:
    from rollbook.backend.reading.sources import Source


class BadRecord(RollbookError):
    """What is wrong with one record. The importer adds the file and the line."""


@dataclass
class Found:
    """What one record gives."""

    content: Any
    """Plain JSON by which the record is known again."""
    episodes: list[Episode] = field(default_factory=list)
    preferred: bool = False
    """The first of two episodes was chosen over the second."""
    matches: list[Match] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)
    """About the first episode."""
    passed_over: str = ""
    """Why a sound record gives nothing. It is counted, and is no error."""


class Reader(Protocol):
    description: str

    def fits(self, document: Json) -> bool:
        """Whether a file's first document is of this format. It looks at keys, and never raises."""

    def read(self, document: Json, source: "Source") -> Iterable[Found | BadRecord]:
        """Raises `BadRecord` for a bad document. One that holds many records yields it for a bad one."""


def rest_of(document: Json, *used: str) -> Json:
    """The fields that a reader has no place for, to keep as metadata."""
    return {key: value for key, value in document.items() if key not in used and value is not None}


def need(document: Any, key: str, kind: type | tuple[type, ...], what: str) -> Any:
    value = document.get(key) if isinstance(document, dict) else None
    if not isinstance(value, kind):
        raise BadRecord(
            f"'{key}' is missing" if value is None else f"'{key}' must be {what}, not {shown(value)}"
        )
    return value


def reward_of(value: Any, name: str = "reward") -> float | None:
    """A missing reward stays missing, and so does NaN."""
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise BadRecord(f"'{name}' must be a number, not {shown(value)}") from None
    return number if math.isfinite(number) else None


def truth_of(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:59]}…"
