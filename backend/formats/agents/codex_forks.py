"""Which lines of a forked Codex thread are its parent's. Older forks copy them, and newer ones refer to them."""

import re
from collections import defaultdict
from datetime import UTC
from typing import NamedTuple

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.log_fields import first_object, iso_seconds, label_in
from rollbook.backend.system.reading.documents import documents
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json, Unread

_ORDERED_BY_TIME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_PAUSE_SECONDS = 1
_GUESSED = "a fork's own turns were told from its parent's by when they were written, which is a guess"
_MISSING = "the turns before the fork, which are in its parent's file"


class Fork(NamedTuple):
    own_start: int = 0
    """The index of the first line that is not a copy."""
    inherited: tuple[Document, ...] = ()
    """The lines of other files that come before its own."""
    changes: tuple[str, ...] = ()
    unread: tuple[Unread, ...] = ()


class Forks:
    """Finds a thread's parent among the files of an import, or beside a file that is imported alone."""

    def __init__(self) -> None:
        self._files: dict[str, list[Source]] | None = None

    def read(self, lines: list[Json], source: Source) -> Fork:
        header = _payload(lines[0])
        base, stated = as_object(header.get("history_base")), header.get("subagent_history_start_ordinal")
        own_start = _first([_ordinal(line) >= stated for line in lines]) if isinstance(stated, int) else 0
        if base:
            inherited = self._history(base, source)
            unread = () if inherited else (Unread(what=_MISSING, needed=True),)
            return Fork(max(own_start, 1), tuple(inherited), unread=unread)
        parent = label_in(header, "forked_from_id")
        if own_start or not parent:
            return Fork(own_start)
        thread, turns = label_in(header, "id"), [label_in(_payload(line), "turn_id") for line in lines]
        if _ORDERED_BY_TIME.fullmatch(thread) and any(map(_ORDERED_BY_TIME.fullmatch, turns)):
            return Fork(_first([bool(_ORDERED_BY_TIME.fullmatch(turn)) and turn > thread for turn in turns]))
        if logs := self._logs_of(parent, source):
            return Fork(max(_shared_length(lines, log) for log in logs))
        return Fork(_end_of_burst(lines), changes=(_GUESSED,))

    def _history(self, base: Json, source: Source) -> list[Document]:
        """Returns the lines that a fork refers to, through any forks before it. It is empty if one is missing."""
        history: list[Document] = []
        limit = float("inf")
        while base:
            end = base.get("end_ordinal_exclusive")
            if not isinstance(end, int) or end >= limit:
                return []
            logs = self._logs_of(label_in(base, "thread_id"), source)
            fitting = [log for log in logs if any(_ordinal(line.value) == end - 1 for line in log)]
            if len(fitting) != 1:
                return []
            history[:0] = [line for line in fitting[0] if _ordinal(line.value) < end]
            base, limit = as_object(_payload(fitting[0][0].value).get("history_base")), end
        return history

    def _logs_of(self, thread: str, source: Source) -> list[list[Document]]:
        if self._files is None:
            self._files = defaultdict(list)
            for file in source.neighbours():
                first = first_object(file, file.name.rpartition("/")[2]) if ".jsonl" in file.name else {}
                if first.get("type") == "session_meta":
                    self._files[label_in(_payload(first), "id")].append(file)
        return [log for log in map(_whole_log, self._files.get(thread, [])) if log]


def _whole_log(file: Source) -> list[Document]:
    """A damaged file gives nothing here. Its fault is reported when it is imported itself."""
    try:
        lines = list(documents(file))
    except RollbookError:
        return []
    sound = [line for line in lines if isinstance(line, Document) and isinstance(line.value, dict)]
    if len(sound) < len(lines):
        return []
    return [Document(f"{line.place} of {file.name}", line.value) for line in sound]


def _shared_length(lines: list[Json], parent: list[Document]) -> int:
    """Returns how many lines repeat the parent's. A copy may leave items out, and keeps their order."""
    remaining = (_payload(line.value) for line in parent)
    for at, line in enumerate(lines):
        is_said = line.get("type") == "response_item" or _payload(line).get("type") == "agent_message"
        if is_said and _payload(line) not in remaining:
            return at
    return len(lines)


def _end_of_burst(lines: list[Json]) -> int:
    """A fork writes its copy at once. Where the times say nothing, only its last turn is taken for its own."""
    times = [iso_seconds(line.get("timestamp"), UTC) or 0 for line in lines]
    if len(set(times)) == 1:
        prompts = [at for at, line in enumerate(lines) if _payload(line).get("role") == "user"]
        return max(prompts, default=0)
    latest = times[0]
    for at, time in enumerate(times):
        if time - latest >= _PAUSE_SECONDS:
            return at
        latest = max(latest, time)
    return len(lines)


def _first(flags: list[bool]) -> int:
    return flags.index(True) if True in flags else len(flags)


def _payload(line: Json) -> Json:
    return as_object(line.get("payload"))


def _ordinal(line: Json) -> int:
    ordinal = line.get("ordinal")
    return ordinal if isinstance(ordinal, int) else -1
