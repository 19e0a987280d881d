"""What every command shares. Commands import the backend only when they run, to start quickly."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.llm.advice import with_flags
from rollbook.db.jsontext import json_line

if TYPE_CHECKING:
    from rollbook.db.database import Database


EncodingOption = Annotated[str | None, "Of a file that is not UTF-8 or UTF-16, such as cp1252."]
DbOption = Annotated[Path | None, "The database file. [default: $ROLLBOOK_DB, or ./rollbook.db]"]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Terms = Annotated[list[str] | None, typer.Argument(metavar="[FILTER]", help="[default: every episode]")]
HostOption = Annotated[str, "The address to listen on. Any but loopback needs $ROLLBOOK_TOKEN."]
ProfileOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="A profile: a TOML file, or a saved or shipped one's name.")
]
ReviewerOption = Annotated[str | None, "[default: $ROLLBOOK_REVIEWER, or your login]"]


def _allow_unsandboxed(allowed: bool) -> None:
    # A variable, so that the env server and the workers that we start know it too.
    if allowed:
        os.environ["ROLLBOOK_NO_SANDBOX"] = "1"


NoSandboxOption = Annotated[
    bool,
    typer.Option(
        "--no-sandbox", callback=_allow_unsandboxed, help="Without bubblewrap, run programs unprotected."
    ),
]

db_flag: ContextVar[Path | None] = ContextVar("db_flag", default=None)
"""The --db of the command that is running."""
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def open_db() -> "Database":
    from rollbook.db.database import Database

    return Database(db_flag.get())


@contextmanager
def existing_db(*, upgrade: bool = True) -> Iterator["Database | None"]:
    """For looking something up before a command is known to be sound. It creates no file."""
    from rollbook.db.database import Database, locate

    if not locate(db_flag.get()).exists():
        yield None
        return
    with Database(db_flag.get(), upgrade=upgrade) as database:
        yield None if database.outdated else database


def filter_from(terms: list[str] | None) -> str:
    # Unknown options are let through for the sake of negated terms. A mistyped one must not become a search.
    if unknown := [term for term in terms or [] if term.startswith("--")]:
        raise typer.BadParameter(f"No such option: {unknown[0]}")
    return " ".join(terms or [])


def harmless(text: str) -> str:
    """Text from an environment or a model, unable to steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def say(*lines: str) -> None:
    for line in lines:
        print(harmless(line), flush=True)


def warn(*lines: str) -> None:
    for line in lines:
        print(harmless(with_flags(line)), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(json_line(value))


def _cell(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def print_table(header: list[str], rows: list[list[object]]) -> None:
    cells = [header] + [
        ["-" if v is None else harmless(" ".join(_cell(v).split())) for v in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """A bar on stderr, when that is a terminal. Yields a function that takes the count, words to add and a new total."""
    if not sys.stderr.isatty():
        yield lambda done, beside="", total=None: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, TimeRemainingColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(harmless(description), total=total)
        yield lambda done, beside="", total=None: bar.update(
            task, completed=done, total=total or None, description=harmless(description + beside)
        )


def field_pairs(given: list[str]) -> dict[str, str]:
    fields = {}
    for pair in given:
        role, equals, column = pair.partition("=")
        if not equals:
            raise typer.BadParameter(
                f"'{pair}' is not of the form NAME=COLUMN, as in --field prompt=question."
            )
        fields[role.strip()] = column.strip()
    return fields
