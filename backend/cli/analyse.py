"""`rollbook analyse`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import open_db, progress_bar, say, warn


def analyse(
    env: Annotated[str | None, typer.Argument(help="[default: every stored environment]")] = None,
    situation: Annotated[
        str | None,
        typer.Option(metavar="FIELD,…", help='The observation fields that matter. "" resets them.'),
    ] = None,
) -> None:
    """Estimate the quality of every move. Filters and exports that need it do this by themselves."""
    from rollbook.db.derived.quality import estimation
    from rollbook.db.statistics.tallies import envs

    if situation is not None and env is None:
        raise typer.BadParameter("--situation is for one environment. Name it.")
    fields = None if situation is None else situation.replace(",", " ").split()
    with open_db() as database:
        if not (names := [env] if env else sorted(envs(database))):
            warn("No episode is stored. `rollbook run blackjack` plays some.")
        for name in names:
            with progress_bar(name, None) as show:
                finding = estimation.analyse(database, name, fields, show)
            say(str(finding))
