"""The `rollbook` command."""

import gc
import io
import os
import sys
from typing import Annotated

import typer
from pydantic import ValidationError

from rollbook.backend.cli import (
    analyse,
    backup,
    compact,
    compare,
    convert,
    datasets,
    delete,
    doctor,
    duel,
    export,
    grade,
    import_files,
    improve,
    judge,
    label,
    labels,
    ls,
    profile,
    ratings,
    recipes,
    record,
    repair,
    rubric,
    run,
    run_folder,
    serve,
    show,
    specialist,
    stats,
    success,
    ui,
    undo,
    verify,
)
from rollbook.backend.cli.common import DbOption, warn
from rollbook.db.errors import RollbookError, describe

GC_THRESHOLD = 50_000
"""At Python's 700, imports and batches are searched for cycles over and over."""
# A negated filter term looks like an option.
_TAKES_A_FILTER = {"ignore_unknown_options": True}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(ui.ui)
app.command()(serve.serve)
app.command()(run.run)
app.command()(record.record)
app.command()(profile.profile)
app.command(context_settings=_TAKES_A_FILTER)(success.success)
app.command(context_settings=_TAKES_A_FILTER)(grade.grade)
app.command(context_settings=_TAKES_A_FILTER)(ls.ls)
app.command()(show.show)
app.command(context_settings=_TAKES_A_FILTER)(stats.stats)
app.command(context_settings=_TAKES_A_FILTER)(compare.compare)
app.command()(label.label)
app.command()(undo.undo)
app.command()(delete.delete)
app.command(context_settings=_TAKES_A_FILTER)(labels.labels)
app.command()(rubric.rubric)
app.command(context_settings=_TAKES_A_FILTER)(judge.judge)
app.command(context_settings=_TAKES_A_FILTER)(verify.verify)
app.command(context_settings=_TAKES_A_FILTER)(repair.repair)
app.command("import")(import_files.import_files)
app.command()(export.export)
app.command()(recipes.recipes)
app.command()(datasets.datasets)
app.command()(convert.convert)
app.command("run-folder")(run_folder.run_folder)
app.command()(specialist.specialist)
app.command()(improve.improve)
app.command()(analyse.analyse)
app.command()(duel.duel)
app.command()(ratings.ratings)
app.command()(backup.backup)
app.command()(compact.compact)
app.command()(doctor.doctor)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    db: DbOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run agent episodes, replay and label them, and export fine-tuning data.

    With no command, opens the dashboard.
    """
    if version:
        from importlib.metadata import version as installed

        print(installed("rollbook"))
        raise typer.Exit
    if db:
        os.environ["ROLLBOOK_DB"] = str(db)
    if context.invoked_subcommand is None:
        ui.ui()


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # On Windows, Typer would put variables and file names into any argument, such as a key into a prompt.
        app(prog_name="rollbook", windows_expand_args=False)
    except (RollbookError, ValidationError) as error:
        warn(f"Error: {describe(error)}")
        sys.exit(2 if isinstance(error, ValidationError) else 1)
    except OSError as error:
        warn(f"Error: {error}. Check the path, its permissions and the free space on its disk.")
        sys.exit(1)
