"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from rollbook.backend.cli.common import DbOption, open_db, plural, say, warn


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    where: Annotated[str, typer.Option(metavar="FILTER", help='"" is everything.')] = "label:good",
    format: Annotated[str, typer.Option(help="The trainer's format.")] = "messages",
    db: DbOption = None,
) -> None:
    """Write training data."""
    from rollbook.backend.datasets.export import Export

    with open_db(db) as database:
        report = Export(database, where, format).write(output)
    for reason, count in report.left_out.items():
        warn(f"Left out {plural(count, 'episode')}: {reason}.")
    for warning, count in report.warnings.items():
        warn(f"Warning: {plural(count, 'episode')} {warning}.")
    say(f"Wrote {plural(report.rows, 'row')} from {plural(report.matched, 'matching episode')} to {output}.")
