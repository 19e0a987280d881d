"""`rollbook run-folder`."""

from pathlib import Path
from typing import Annotated

import typer

from rollbook.backend.cli.common import open_db, say, warn
from rollbook.backend.core.wording import plural


def run_folder(
    folder: Annotated[Path, typer.Argument(help="Gets trajectories/step_N.")],
    where: Annotated[str, typer.Option(metavar="FILTER", help="[default: everything]")] = "",
    every: Annotated[int, typer.Option(min=1, help="Training steps to a step_N folder.")] = 10_000,
) -> None:
    """Write Blackjack episodes as a run folder, which `convert` reads."""
    from rollbook.backend.gym.run_folder import write_run_folder

    with open_db() as database:
        written = write_run_folder(database, where, folder, every)
    for reason, count in written.skipped.most_common():
        warn(f"Left out {plural(count, 'episode')}: {reason}.")
    episodes, steps = written.episodes.total(), len(written.episodes)
    say(f"Wrote {plural(episodes, 'episode')} in {plural(steps, 'step folder')} to {folder}.")
