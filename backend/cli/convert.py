"""`rollbook convert`."""

from pathlib import Path
from typing import Annotated

import typer

from rollbook.backend.cli.common import say, warn
from rollbook.backend.core.wording import plural


def convert(
    run_dir: Annotated[Path, typer.Argument(help="The folder that holds trajectories/step_N.")],
    step: Annotated[
        str | None, typer.Option(metavar="S", help="A folder, as step_5 or 5. [default: the highest number]")
    ] = None,
    include_failed: Annotated[
        bool, typer.Option("--include_failed", "--include-failed", help="Keep failed episodes too.")
    ] = False,
    max_actions: Annotated[
        int | None,
        typer.Option("--max_actions", "--max-actions", min=1, metavar="N", help="Skip longer episodes."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Holds envs.yaml and base.yaml. [default: ./config, if it exists]"),
    ] = None,
    keep_secrets: Annotated[bool, "Leave keys and passwords in the rows."] = False,
    db: Annotated[
        str | None, typer.Option("--db", metavar="PATH", help="Ignored: no database is used.")
    ] = None,
) -> None:
    """Turn an RL run folder into a fine-tuning file."""
    from rollbook.backend.formats.ragen.config import read_config
    from rollbook.backend.formats.ragen.convert import convert_run
    from rollbook.backend.formats.ragen.prompt import RagenSettings

    configured = read_config(config, _warning)
    settings = RagenSettings(**configured, max_actions=max_actions, include_failed=include_failed)
    done = convert_run(run_dir, settings, step=step, keep_secrets=keep_secrets, warn=_warning)
    records = done.rows + done.skipped.total()
    say(f"Wrote {plural(done.rows, 'row')} from {plural(records, 'record')} to {done.output}.")
    for reason, count in done.skipped.most_common():
        say(f"Skipped {plural(count, 'record')}: {reason}.")
    if done.redacted:
        say(f"Replaced credentials in {plural(done.redacted, 'row')}. --keep-secrets keeps them.")
    if configured:
        say(f"Took {', '.join(configured)} from {config or './config'}.")


def _warning(text: str) -> None:
    warn(f"Warning: {text}")
