"""From a filter to training rows, with an account of every episode."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rollbook.backend.files import replacing
from rollbook.backend.formats.base import Chat, Unfit, Writer
from rollbook.backend.formats.registry import WRITERS
from rollbook.backend.template import Templates
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import json_line
from rollbook.db.queries import find_episodes
from rollbook.db.records import Json

DEFAULT_FILTER = "label:good"
CHUNK_BYTES = 2**18


@dataclass
class Report:
    matched: int = 0
    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)


class Export:
    """One pass over a selection. The report is complete once the rows have been read."""

    def __init__(self, db: Database, where: str = DEFAULT_FILTER, format: str = "messages") -> None:
        self.report = Report()
        self._db, self._where = db, where
        self._writer: Writer = WRITERS.load(format)()

    def rows(self) -> Iterator[Json]:
        templates = Templates()
        for episode in find_episodes(self._db, self._where):
            self.report.matched += 1
            try:
                if episode.status in ("error", "running"):
                    raise Unfit("ended in error" if episode.status == "error" else "still running")
                messages, _ = templates.of(episode).conversation(episode)
                rows = self._writer.rows(Chat(episode, messages, episode.tools or episode.env_spec.tools))
            except Unfit as reason:
                self.report.left_out[str(reason)] += 1
                continue
            self.report.rows += len(rows)
            if episode.policy_spec.settings.get("knows_answers"):
                self.report.warnings[f"played by {episode.policy}, which is given the answers"] += 1
            yield from rows
        if not self.report.rows:
            raise RollbookError(self._why_empty())

    def chunks(self) -> Iterator[bytes]:
        chunk = bytearray()
        for row in self.rows():
            chunk += json_line(row)
            if len(chunk) > CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)

    def write(self, path: Path) -> Report:
        if path.exists() and path.samefile(self._db.path):
            raise RollbookError(f"{path} is the database itself. Export to another file.")
        with replacing(path) as file:
            file.writelines(self.chunks())
        return self.report

    def _why_empty(self) -> str:
        if not self.report.matched:
            wanted = f"No episode matches '{self._where}'" if self._where.strip() else "No episode is stored"
            return f"{wanted}, so there is nothing to export. Label some episodes, or change the filter."
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.report.left_out.items())
        return f"No matching episode gives a row ({reasons}). Change the filter."
