"""The layout of a run folder: RUN_DIR/trajectories/step_N/{trajectories.jsonl, metrics.json}."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rollbook.backend.system.reading.text import whole_text
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.jsontext import decode

_NUMBERED = re.compile("step_([0-9]+)")


@dataclass(frozen=True)
class StepFolder:
    """The episodes that a trainer saved at one training step."""

    path: Path

    @property
    def number(self) -> int | None:
        """None for a name such as `step_final`."""
        found = _NUMBERED.fullmatch(self.path.name)
        return int(found[1]) if found else None

    def records_file(self) -> Path:
        for name in ("trajectories.jsonl", "trajectories.jsonl.gz"):
            if (self.path / name).exists():
                return self.path / name
        raise RollbookError(f"{self.path} has no trajectories.jsonl. Choose another step.")

    def global_step(self, warn: Callable[[str], object]) -> int | None:
        """What metrics.json says. A broken one costs a warning, since the episodes are still good."""
        path = self.path / "metrics.json"
        try:
            return _global_step(path) if path.exists() else None
        except RollbookError as error:
            warn(f"{error} Until then global_step is null.")
            return None


def _global_step(path: Path) -> int | None:
    try:
        metrics = decode(whole_text(path))
    except ValueError as error:
        raise RollbookError(f"{path} is not valid JSON: {error}. Repair it.") from None
    if not isinstance(metrics, dict):
        raise RollbookError(f"{path} is not a JSON object. Repair it.")
    step = metrics.get("global_step")
    if step is None or type(step) is int:
        return step
    if type(step) is float and step.is_integer():
        return int(step)
    raise RollbookError(f"{path} has a global_step that is not a whole number. Repair it.")


def step_folders(run_dir: Path) -> list[StepFolder]:
    """Every step, and at least one: those without a number first, then by rising number."""
    parent = run_dir / "trajectories"
    try:
        paths = [path for path in parent.iterdir() if path.name.startswith("step_") and path.is_dir()]
    except OSError as error:
        advice = "Give the run's folder, the one that holds trajectories/step_N."
        raise RollbookError(f"Cannot read {parent}: {error.strerror}. {advice}") from error
    if not paths:
        raise RollbookError(f"{parent} holds no step_N folder. Check that the run has saved episodes.")
    return sorted(map(StepFolder, paths), key=lambda f: (f.number is not None, f.number or 0, f.path.name))


def find_step(run_dir: Path, step: str | None = None) -> StepFolder:
    """The folder that `step` names, as `step_5` or `5`. By default, the one with the highest number."""
    folders = step_folders(run_dir)
    names = [folder.path.name for folder in folders]
    if step is None:
        if folders[-1].number is None and len(folders) > 1:
            raise RollbookError(f"No step in {run_dir} has a number. Give --step one of: {', '.join(names)}.")
        return folders[-1]
    wanted = StepFolder(run_dir / "trajectories" / f"step_{step.rstrip('/').removeprefix('step_')}")
    if wanted in folders:
        return wanted
    for folder in folders:
        if wanted.number is not None and folder.number == wanted.number:  # Spelled with leading zeros.
            return folder
    raise RollbookError(f"{run_dir} has no step '{step}'. {suggest(wanted.path.name, names)}")
