"""`rollbook holdout`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import (
    EncodingOption,
    existing_db,
    field_pairs,
    open_db,
    print_table,
    say,
    warn,
)
from rollbook.backend.cli.task_options import Fields
from rollbook.backend.core.wording import plural, when

if TYPE_CHECKING:
    from rollbook.db.database import Database


def holdout(
    tasks: Annotated[
        str | None, typer.Argument(metavar="[TASK_FILE]", help="A task file, or a built-in set.")
    ] = None,
    where: Annotated[str | None, typer.Option(metavar="FILTER", help="The tasks of these episodes.")] = None,
    share: Annotated[
        float | None, typer.Option(metavar="F", help="Only this share of them, as in 0.2.")
    ] = None,
    clear: Annotated[bool, "Let them into training files again. Alone: all of them."] = False,
    yes: Annotated[bool, "With --clear alone: do not ask."] = False,
    field: Fields = None,
    encoding: EncodingOption = None,
) -> None:
    """Hold tasks out of every training file, or list those that are."""
    from rollbook.backend.holdout import marking

    if tasks is not None and where is not None:
        raise typer.BadParameter("Give either a task file or --where.")
    if tasks is None and (field or encoding):
        raise typer.BadParameter("--field and --encoding say how a task file is read. Name that file.")
    if tasks is None and where is None and share is not None:
        raise typer.BadParameter("--share takes a share of some tasks. Name their file, or give --where.")
    marks = None
    if tasks is not None:
        # A file that is refused must not leave a new database behind.
        with existing_db() as database:
            marks = marking.tasks_in_file(database, Path(tasks), field_pairs(field or []), encoding, warn)
    with open_db() as database:
        if where is not None:
            marks = marking.tasks_of(database, where)
        if clear:
            if marks is None and not yes:
                typer.confirm("Let every held-out task into training files again?", abort=True, err=True)
            say(f"No longer held out: {plural(marking.free(database, marks, share), 'task')}.")
        elif marks is None:
            _list(database)
        else:
            done = marking.hold_out(database, marks, share)
            say(str(done))
            warn(*(f"Warning: {warning}" for warning in done.warnings))


def _list(db: "Database") -> None:
    from rollbook.backend.holdout.marking import describe_trained
    from rollbook.db.library import held_out

    sources = held_out.sources(db)
    if not sources:
        warn("No task is held out yet. `rollbook holdout TASK_FILE --share 0.2` holds out a fifth of a file.")
        return
    print_table(
        ["from", "tasks", "held out"], [[each.name, each.tasks, when(each.held_at)] for each in sources]
    )
    warn(*(f"Warning: {describe_trained(*each)}" for each in held_out.trained_on(db).items()))
