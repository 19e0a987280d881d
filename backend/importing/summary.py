"""The account of an import: what was added, and everything that was left out, changed or not understood."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from rollbook.backend.core.wording import plural
from rollbook.backend.formats.archive import ORIGIN
from rollbook.backend.formats.chats.preference import SIDE
from rollbook.backend.formats.reader import ReadResult
from rollbook.backend.formats.shapes.unread import CHANGES
from rollbook.db.records import Episode

LISTED = 100
_OTHERS = "other things"


@dataclass
class Summary:
    formats: Counter[str] = field(default_factory=Counter)
    """Files, by format."""
    episodes: int = 0
    matches: int = 0
    known: int = 0
    """Records that an earlier import already holds."""
    bad: int = 0
    faults: list[str] = field(default_factory=list)
    """The first of the bad records, each with its place and cause."""
    bad_rewards: int = 0
    """Rewards that were left out of their records, for being no finite number."""
    reward_faults: list[str] = field(default_factory=list)
    """The first of them, each with its place and value."""
    passed_over: Counter[str] = field(default_factory=Counter)
    """Records that hold nothing to import, by reason."""
    other_files: list[str] = field(default_factory=list)
    """Files in a folder or an archive that are of no known format."""
    run: int | None = None
    unread: Counter[str] = field(default_factory=Counter)
    """Episodes, by what was kept with them and not understood."""
    incomplete: Counter[str] = field(default_factory=Counter)
    """The same, where training needs it. Such episodes are left out of training exports."""
    first_places: dict[str, str] = field(default_factory=dict)
    """Where each of those was first seen."""
    changes: Counter[str] = field(default_factory=Counter)
    """Episodes, by how they differ from their records."""
    roles: dict[str, str] = field(default_factory=dict)
    """What each field was read as, where its format leaves that open."""
    metadata: dict[str, None] = field(default_factory=dict)
    """The names of the first fields that became metadata."""
    labels: Counter[str] = field(default_factory=Counter)
    unanswered: int = 0
    """Episodes that have messages after their last answer."""
    branches: int = 0
    orphans: int = 0
    """Branches whose parent is not stored."""

    def count(self, found: ReadResult, place: str) -> None:
        """A record that is new."""
        self.episodes += len(found.episodes)
        self.matches += len(found.matches)
        self.branches += len(found.parents)
        self.labels.update(said.value for said in found.judgements if said.reviewer == "imported file")
        if len(self.roles) < LISTED:
            self.roles |= found.roles
        for episode in found.episodes:
            self._count_unread(episode, place)
            if ORIGIN not in episode.meta:
                self._count_metadata(episode)
                self.unanswered += bool(episode.messages) and episode.messages[-1].role != "assistant"

    def _count_unread(self, episode: Episode, place: str) -> None:
        parts = [*episode.unread, *(part for message in episode.messages for part in message.unread)]
        for (what, needed), value in {(part.what, part.needed): part.value for part in parts}.items():
            counts = self.incomplete if needed else self.unread
            name = what if what in counts or len(counts) < LISTED else _OTHERS
            counts[name] += 1
            is_a_path = what.startswith("an image") and isinstance(value, str) and len(value) < 300
            self.first_places.setdefault(name, f"{place}, which names {value!r}" if is_a_path else place)

    def _count_metadata(self, episode: Episode) -> None:
        changes = episode.meta.get(CHANGES)
        if isinstance(changes, list) and len(self.changes) < LISTED:
            self.changes.update(map(str, changes))
        if len(self.metadata) <= LISTED:
            self.metadata |= dict.fromkeys(key for key in episode.meta if key not in (CHANGES, SIDE))
            self.metadata |= dict.fromkeys(f"message.{key}" for said in episode.messages for key in said.meta)

    def added(self) -> str:
        matches = f"{self.matches:,} match{'' if self.matches == 1 else 'es'}"
        if not self.matches:
            return plural(self.episodes, "episode")
        return f"{plural(self.episodes, 'episode')} and {matches}" if self.episodes else matches

    def readings(self) -> list[str]:
        """How the records were read, where nothing is amiss."""
        lines = []
        if roles := [f"{key} as {role}" for key, role in self.roles.items() if key.lower() != role]:
            lines.append(f"Read {', '.join(roles)}.")
        if self.labels:
            lines.append(
                f"Labels from the file: {', '.join(f'{n:,} {label}' for label, n in self.labels.items())}."
            )
        if self.branches:
            lines.append(f"Sub-agents and continued conversations, as linked episodes: {self.branches:,}.")
        if self.unanswered:
            lines.append(
                f"Episodes with messages after their last answer, which are in no training row: {self.unanswered:,}."
            )
        read = {key.lower() for key in self.roles}
        if kept := [key for key in self.metadata if key.lower() not in read]:
            lines.append(f"Kept as metadata, which is in no training row: {_first(kept, LISTED)}.")
        return lines

    def remarks(self) -> list[str]:
        """A line for everything that was not added, was changed, or was not understood."""
        lines = [f"Records that were imported before: {self.known:,}."] if self.known else []
        for counts, fate in (
            (self.incomplete, "Left out of training exports, for"),
            (self.unread, "Kept, but not understood and in no training row:"),
        ):
            lines += [
                f"{fate} {what} ({plural(count, 'episode')}, first in {self.first_places[what]})."
                for what, count in counts.items()
            ]
        lines += [
            f"Changed in {plural(count, 'episode')}: {change}." for change, count in self.changes.items()
        ]
        lines += [
            f"Records passed over, for {reason}: {count:,}." for reason, count in self.passed_over.items()
        ]
        if self.orphans:
            lines.append(
                f"Sub-agents or continued conversations whose parent is not stored: {self.orphans:,}."
            )
        if self.other_files:
            lines.append(
                f"Files of no known format: {len(self.other_files):,} ({_first(self.other_files, 5)})."
            )
        if self.bad_rewards:
            lines.append(f"Rewards left out, for being no finite number: {self.bad_rewards:,}.")
            lines += self.reward_faults
        if self.bad:
            lines.append(f"Bad records skipped: {self.bad:,}.")
        return lines + self.faults


def _first(names: Iterable[str], most: int) -> str:
    every = list(names)
    return ", ".join(name[:200] for name in every[:most]) + (", …" if len(every) > most else "")
