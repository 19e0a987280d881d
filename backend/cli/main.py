"""The `rollbook` command."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer
from pydantic import ValidationError

from rollbook.backend.cli.common import DbOption, warn
from rollbook.backend.cli.flags import as_command
from rollbook.backend.cli.ui import ui
from rollbook.db.errors import RollbookError, describe

GC_THRESHOLD = 50_000
"""At Python's 700, imports and batches are searched for cycles over and over."""
COMMANDS = (
    "ui serve run record profile success grade ls show stats compare label undo delete labels rubric judge verify "
    "repair import holdout export recipes datasets train models convert run-folder specialist improve analyse "
    "duel ratings backup compact doctor"
)
"""In the order of the help. Each is a function in the module of its name."""
_TAKE_A_FILTER = ("success", "grade", "ls", "stats", "compare", "labels", "judge", "verify", "repair")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in COMMANDS.split():
    name = "import_files" if command == "import" else command.replace("-", "_")
    function = getattr(import_module(f"rollbook.backend.cli.{name}"), name)
    # A negated filter term looks like an option.
    settings = {"ignore_unknown_options": command in _TAKE_A_FILTER}
    app.command(command, context_settings=settings)(as_command(function))


@app.callback(invoke_without_command=True)
@as_command
def root(
    context: typer.Context,
    db: DbOption = None,
    version: Annotated[bool, "Print the version."] = False,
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
        ui()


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
