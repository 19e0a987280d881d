"""`rollbook datasets`."""

from pathlib import Path
from typing import Annotated

import typer

from rollbook.backend.cli.common import open_db, print_table, say, warn
from rollbook.backend.core.wording import plural


def datasets(
    name: Annotated[str | None, typer.Argument(help="Print this dataset's card.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save it: a .zip, or a folder.")
    ] = None,
    delete: Annotated[bool, "Delete it for good. Its episodes stay."] = False,
    yes: Annotated[bool, "With --delete: do not ask."] = False,
    keep_secrets: Annotated[bool, "With -o: save it even if it holds a credential."] = False,
) -> None:
    """List the frozen datasets, or get or delete one."""
    from rollbook.backend.exporting import frozen
    from rollbook.backend.exporting.card import stored_card
    from rollbook.db.datasets import all_datasets, find

    if output and not name:
        raise typer.BadParameter("Name the dataset to save.")
    if delete and not name:
        raise typer.BadParameter("Name the dataset to delete.")
    if delete and output:
        raise typer.BadParameter("Give either -o or --delete. Save the dataset first, and then delete it.")
    if yes and not delete:
        raise typer.BadParameter("--yes goes with --delete.")
    with open_db() as database:
        if name and delete:
            rows = plural(find(database, name).rows, "row")
            if not yes:
                typer.confirm(f"Delete the dataset {name}, of {rows}, for good?", abort=True, err=True)
            frozen.delete(database, name)
            say(f"Deleted the dataset {name}, of {rows}.")
        elif name and output:
            frozen.save(database, name, output, keep_secrets=keep_secrets)
            say(f"Wrote {output}.")
        elif name:
            say(stored_card(database, name))
        elif stored := all_datasets(database):
            print_table(
                ["name", "format", "rows", "filter"], [[d.name, d.format, d.rows, d.filter] for d in stored]
            )
        else:
            warn("No dataset is frozen yet. `rollbook export --freeze NAME` makes one.")
