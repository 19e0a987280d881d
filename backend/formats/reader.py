"""The protocol of a format that Rollbook reads."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.shapes.unread import note_change
from rollbook.backend.system.reading.results import LINE, Document
from rollbook.db.derived.matches import Match
from rollbook.db.errors import RollbookError
from rollbook.db.records import Episode, Json, Judgement, Score
from rollbook.db.records.credentials import Remover
from rollbook.db.records.cut_prompts import mark_cut_prompts

if TYPE_CHECKING:
    from rollbook.backend.system.reading.sources import Source

# With three digits after it, a comma may as well divide thousands.
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(?:0,\d+|\d+,(?!\d{3}\s*$)\d+)\s*")


class BadRecord(RollbookError):
    """What is wrong with one record. The importer adds the file and the line."""


@dataclass
class ReadResult:
    """What one record of a file gives."""

    content: Any
    """Plain JSON by which the record is known again, so that importing it twice adds it once."""
    episodes: list[Episode] = field(default_factory=list)
    preferred: bool = False
    """The first of two episodes was chosen over the second."""
    matches: list[Match] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)
    """About the first episode."""
    passed_over: str = ""
    """Why a sound record gives nothing. It is counted, and is no error."""
    bad_rewards: list[str] = field(default_factory=list)
    """Each reward that was left out for being no finite number, by name and value. The rest is imported."""
    parents: dict[int, int | str] = field(default_factory=dict)
    """For each episode that has a `branch`, by its index: its parent's index, or the `usage.outside_id` of a
    parent that is in another record or file."""
    roles: dict[str, str] = field(default_factory=dict)
    """Where a format leaves it open: what each field was read as, such as `{"qid": "task"}`, for the summary."""

    def __post_init__(self) -> None:
        for episode in self.episodes:
            _check(episode)

    def add(self, episode: Episode) -> None:
        """Adds an episode that is complete."""
        _check(episode)
        self.episodes.append(episode)


def _check(episode: Episode) -> None:
    """Does what holds for every format, so that an import's summary can count it."""
    mark_cut_prompts(episode)
    remover = Remover()
    cleaned = remover.episode(episode)
    if remover.names:
        vars(episode).update(vars(cleaned), meta=dict(cleaned.meta))
        note_change(episode, remover.note())


class Reader:
    """A format that can be imported. It overrides `fits` and `read`, and is registered in `rollbook.readers`.

    Rollbook opens the file, whether JSON, JSONL, CSV, xlsx or Parquet and however it was packed, and hands over
    each record as an object. A table's keys are in lower case, and its cells are text. One instance, made
    with no arguments, serves all the files of an import.
    """

    description = ""
    verbatim = False
    """Whether its episodes are stored just as they are read, with no image file put in for its path."""

    def fits(self, document: Json) -> bool:
        """Whether a file's first record is of this format. It looks at keys, and never raises."""
        raise NotImplementedError

    def read(self, document: Json, source: "Source") -> Iterable[ReadResult | BadRecord]:
        """Raises `BadRecord` for a bad record. One that holds many episodes may yield it for a bad one.

        It leaves `document` as it is, and gives the same for the same record. `source` is the file: it has
        a `name`, `open()` for its bytes, and `sibling(path)` for a file beside it, or None.
        """
        raise NotImplementedError

    def only_repeats(self, source: "Source") -> bool:
        """Whether a file of no known format just sums up those beside it, and so need not be listed."""
        return False

    def supersedes(self, source: "Source") -> str:
        """Why a file in a folder, which another reader would take, only repeats one of this format. Or ""."""
        return ""


class LogReader(Reader):
    """A format whose records make sense only together, such as the lines of one conversation.

    It overrides `fits` and `read_log`. The whole file is held in memory.
    """

    def read_log(self, records: list[Document], source: "Source") -> Iterable[ReadResult | BadRecord]:
        """Each record has its `place` and its `value`, an object. A `BadRecord` begins with the place."""
        raise NotImplementedError

    def read(self, document: Json, source: "Source") -> Iterable[ReadResult | BadRecord]:
        return self.read_log([Document("line 1", document)], source)


class TextReader(LogReader):
    """A log in plain text. It overrides `fits_text` and `read_log`, and `line_of` gives a record's text."""

    def fits_text(self, head: str, source: "Source") -> bool:
        """Whether a file that starts with this text is of this format. It is asked before JSON and CSV are tried."""
        raise NotImplementedError

    def fits(self, document: Json) -> bool:
        return LINE in document


def line_of(record: Document) -> str:
    """Returns the text of a record that a `TextReader` is given."""
    if record.value.keys() != {LINE} or not isinstance(record.value[LINE], str):
        raise BadRecord(f"{record.place}: it is not a line of text")
    return str(record.value[LINE])


def rest_of(document: Json, *used: str) -> Json:
    """The fields that a reader has no place for, to keep as metadata."""
    return {key: value for key, value in document.items() if key not in used and value is not None}


class Rewards:
    """Reads one record's rewards. Give `bad` to its `ReadResult`, so that the import's summary names them."""

    def __init__(self) -> None:
        self.bad: list[str] = []

    def read(self, value: Any, name: str = "reward") -> float | None:
        """A missing reward stays missing. NaN and infinity are left out, and text makes the record bad."""
        if value is None or value == "":
            return None
        if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
            value = value.replace(",", ".")
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            raise BadRecord(f"'{name}' must be a number, not {shown(value)}") from None
        if not math.isfinite(number):
            self.bad.append(f"'{name}' is {shown(value)}")
            return None
        return number

    def read_leniently(self, value: Any, name: str = "reward") -> float | None:
        """For a field that its format does not define as a number, so that text is left out too."""
        try:
            return self.read(value, name)
        except BadRecord:
            self.bad.append(f"'{name}' is {shown(value)}")
            return None

    def scores(self, values: Json) -> dict[str, Score]:
        """Returns a score for each value that can be read as a number."""
        read = {name: self.read_leniently(value, name) for name, value in values.items()}
        return {name: Score(value=value, scorer=name) for name, value in read.items() if value is not None}

    def metrics(self, given: Any) -> dict[str, Score]:
        """Returns a score for each metric that is a number, and passes over the others."""
        values = as_object(given).items()
        return self.scores({name: value for name, value in values if isinstance(value, int | float)})

    def total(self, parts: Iterable[float | None]) -> float | None:
        if not (numbers := [part for part in parts if part is not None]):
            return None
        if not math.isfinite(total := sum(numbers)):
            self.bad.append("the rewards add up to more than a float holds")
            return None
        return total


def truth_of(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:59]}…"
