"""`rollbook datasets`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import JsonOption, open_db, print_json, print_table, say, warn
from rollbook.backend.cli.export import explain
from rollbook.backend.core.wording import plural, when

if TYPE_CHECKING:
    from rollbook.db.database import Database


def datasets(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME[@V]]", help="Print its card. [default version: the latest]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save it: a .zip, or a folder.")
    ] = None,
    format: Annotated[str | None, "With -o: write its conversations in this format instead."] = None,
    tokenizer: Annotated[str | None, "With -o: the model to write them for."] = None,
    diff: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Say how it differs from this dataset or version.")
    ] = None,
    delete: Annotated[bool, "Delete it for good. Its episodes stay."] = False,
    yes: Annotated[bool, "With --delete: do not ask."] = False,
    keep_secrets: Annotated[bool, "With -o: save it even if it holds a credential."] = False,
    include_held_out: Annotated[bool, "With -o: save it with the tasks that were held out since."] = False,
    as_json: JsonOption = False,
) -> None:
    """List the frozen datasets, or get, compare or delete one."""
    from rollbook.backend.exporting import frozen

    for verb, is_asked in (("save", output), ("delete", delete), ("compare", diff)):
        if is_asked and not name:
            raise typer.BadParameter(f"Name the dataset to {verb}.")
    if delete and output:
        raise typer.BadParameter("Give either -o or --delete. Save the dataset first, and then delete it.")
    if (diff or as_json) and (delete or output):
        raise typer.BadParameter("--diff and --json go without -o and --delete.")
    if yes and not delete:
        raise typer.BadParameter("--yes goes with --delete.")
    if (format or tokenizer or include_held_out) and not output:
        raise typer.BadParameter("--format, --tokenizer and --include-held-out go with -o.")
    with open_db() as database:
        if name and delete:
            dataset = frozen.one_version(database, name)
            what = f"the dataset {dataset.title}, of {plural(dataset.rows, 'row')}"
            if not yes:
                typer.confirm(f"Delete {what}, for good?", abort=True, err=True)
            frozen.delete(database, dataset.title)
            say(f"Deleted {what}.")
        elif name and output:
            allowed = {"keep_secrets": keep_secrets, "include_held_out": include_held_out}
            report = frozen.save(database, name, output, format=format, tokenizer=tokenizer, **allowed)
            if report:
                explain(report, bool(tokenizer))
            say(f"Wrote {plural(report.rows, 'row')} to {output}." if report else f"Wrote {output}.")
        elif name and diff:
            _compare(database, name, diff, as_json)
        elif as_json:
            from rollbook.backend.exporting.versions import described

            print_json(described(database, name))
        elif name:
            from rollbook.backend.exporting.card import stored_card

            say(stored_card(database, name))
        else:
            _list(database)


def _list(db: "Database") -> None:
    from rollbook.db.datasets import all_datasets

    stored = all_datasets(db)
    if not stored:
        warn("No dataset is frozen yet. `rollbook export --freeze NAME` makes one.")
        return
    rows: list[list[object]] = [[d.title, d.format, d.rows, when(d.created_at), d.filter] for d in stored]
    print_table(["name", "format", "rows", "frozen", "filter"], rows)


def _compare(db: "Database", name: str, other: str, as_json: bool) -> None:
    from rollbook.backend.exporting.versions import difference
    from rollbook.db.datasets import find

    found = difference(db, find(db, name), find(db, other))
    if as_json:
        print_json(found.as_json())
        return
    say(found.describe_size())
    rows: list[list[object]] = [
        [what.replace("_", " "), count, found.filter(what) if count else None]
        for what, count in found.counts.items()
    ]
    print_table(["change", "count", "filter"], rows)
    say(
        *(f"Recipe, {change}" for change in found.describe_recipe())
        if found.recipe
        else ["The recipe is the same."]
    )
