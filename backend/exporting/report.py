"""The account of an export: every matching episode is either written or left out for a reason."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rollbook.backend.core.wording import plural
from rollbook.backend.exporting.ways_out import with_way_out

LINKED_IDS = 300


@dataclass
class Findings:
    """Episodes counted by a reason, with the first ids of each."""

    counts: Counter[str] = field(default_factory=Counter)
    ids: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, episode_id: int | None) -> None:
        self.counts[reason] += 1
        if episode_id and len(self.ids[reason]) < LINKED_IDS:
            self.ids[reason].append(episode_id)

    def filter(self, reason: str, most: int = LINKED_IDS) -> str:
        return "id:" + ",".join(map(str, self.ids[reason][:most]))


@dataclass
class Report:
    matched: int = 0
    written: int = 0
    """Episodes that are in at least one row."""
    rows: int = 0
    rows_by_split: Counter[str] = field(default_factory=Counter)
    duplicates: int = 0
    """Rows that repeat an earlier row, whether they were kept or dropped."""
    duplicates_kept: int = 0
    dropped_rows: Counter[str] = field(default_factory=Counter)
    """Rows that were made and then left out, by the reason. Their episodes are in `excluded` or `noted`."""
    excluded: Findings = field(default_factory=Findings)
    noted: Findings = field(default_factory=Findings)
    """Warnings about episodes that were written."""
    cleaned: Findings = field(default_factory=Findings)
    """What the cleaning options changed in episodes that were written."""
    lost_steps: int = 0
    """Good steps that are in no row, because the format had to cut before a masked one."""
    needing_masks: int = 0
    """The takeovers that are in no row, because the format cannot keep a turn as context only."""
    file_warnings: list[str] = field(default_factory=list)
    lengths: Counter[int] = field(default_factory=Counter)
    """Rows by their length in tokens."""
    sources: Counter[tuple[str, str]] = field(default_factory=Counter)
    dataset: str = ""
    """The name and version, as in best@2, under which it was frozen."""

    @property
    def left_out(self) -> dict[str, int]:
        return {with_way_out(reason): count for reason, count in self.excluded.counts.items()}

    @property
    def warnings(self) -> list[str]:
        return [
            f"{plural(count, 'episode')}: {with_way_out(note)}" for note, count in self.noted.counts.items()
        ] + self.file_warnings

    def warn(self, warning: str) -> None:
        if warning not in self.file_warnings:
            self.file_warnings.append(warning)

    def histogram(self) -> list[tuple[int, int]]:
        """Pairs of a power of two, and how many rows are over half that long and at most that long."""
        bins: Counter[int] = Counter()
        for length, count in self.lengths.items():
            bins[max(length - 1, 0).bit_length()] += count
        return [(2**power, bins[power]) for power in range(min(bins, default=1), max(bins, default=0) + 1)]
