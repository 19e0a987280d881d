"""`rollbook backup`."""

from pathlib import Path
from typing import Annotated

import typer

from rollbook.backend.cli.common import db_flag, say


def backup(
    target: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="A new file, or a folder. [default: the database's]"),
    ] = None,
) -> None:
    """Copy the database, also while it is in use, and print where the copy is."""
    from rollbook.db.database import locate
    from rollbook.db.upkeep.compaction import clean_backup

    say(str(clean_backup(locate(db_flag.get()), target)))
