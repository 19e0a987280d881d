"""Writes one step of a run folder as RAGEN's fine-tuning rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rollbook.backend.formats.ragen.folders import find_step
from rollbook.backend.formats.ragen.prompt import RagenSettings
from rollbook.backend.formats.ragen.records import Skipped, Trajectory, read_trajectories
from rollbook.backend.formats.ragen.rows import RowEncoder
from rollbook.backend.redaction.redactor import Redactor, holds_credentials
from rollbook.backend.system.files import replacing
from rollbook.db.errors import RollbookError

_STATES_REMEMBERED = 10_000


@dataclass
class Conversion:
    """What was done. Every record is either a row or counted in `skipped`, under its reason."""

    source: Path
    output: Path
    rows: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    redacted: int = 0
    """The rows in which credentials were replaced."""


def convert_run(
    run_dir: Path,
    settings: RagenSettings,
    *,
    step: str | None = None,
    keep_secrets: bool = False,
    warn: Callable[[str], object],
) -> Conversion:
    """Write RUN_DIR/sft/step_N_sft.jsonl. On any error, an earlier file of that name stays as it was."""
    folder = find_step(run_dir, step)
    done = Conversion(folder.records_file(), run_dir / "sft" / f"{folder.path.name}_sft.jsonl")
    settings_hold_one = not keep_secrets and holds_credentials(settings)
    written = Redactor(settings).of(settings) if settings_hold_one else settings
    encoder = RowEncoder(written, folder.global_step(warn))
    clean_states: set[str] = set()

    def holds_one(states: list[str]) -> bool:
        # A game's states recur, so most are searched only once.
        if clean_states.issuperset(states):
            return False
        if holds_credentials(states):
            return True
        if len(clean_states) < _STATES_REMEMBERED:
            clean_states.update(states)
        return False

    with replacing(done.output) as file:
        for record in read_trajectories(done.source):
            if isinstance(record, Skipped):
                done.skipped[record.reason] += 1
            elif reason := _reason_to_skip(record, settings):
                done.skipped[reason] += 1
            else:
                if settings_hold_one or (not keep_secrets and holds_one(record.states)):
                    record = record._replace(states=Redactor(record.states).of(record.states))
                    done.redacted += 1
                file.write(encoder.encode(record))
                done.rows += 1
        if not done.rows:
            raise RollbookError(_why_empty(done))
    return done


def _reason_to_skip(episode: Trajectory, settings: RagenSettings) -> str | None:
    if not (episode.success or settings.include_failed):
        cause = "no episode_success" if episode.success is None else "failed"
        return f"{cause} (--include_failed keeps them)"
    if len(episode.actions) > settings.cap:
        return f"more actions than the cap of {settings.cap} (--max_actions raises it)"
    return None


def _why_empty(done: Conversion) -> str:
    if not done.skipped:
        return f"Nothing to write: {done.source} has no records. Choose another step."
    counts = "; ".join(f"{reason}: {count:,}" for reason, count in done.skipped.most_common())
    return f"Nothing to write: every record of {done.source} was skipped. Counts: {counts}."
