"""`rollbook import`."""

import glob
import os
from pathlib import Path
from typing import Annotated

import typer

from rollbook.backend.cli.common import EncodingOption, field_pairs, open_db, say, warn
from rollbook.backend.cli.foreground import run_in_foreground
from rollbook.backend.core.job_options import ImportOptions
from rollbook.db.errors import RollbookError


def import_files(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files, folders, archives or patterns.")
    ],
    format: Annotated[str | None, "[default: detected from the content]"] = None,
    skip_bad: Annotated[bool, ImportOptions] = False,
    name: Annotated[str | None, ImportOptions] = None,
    field: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=COLUMN",
            help="Where the prompt, response, messages, system, task, policy, reward, success, label or step is. "
            "A dotted path reaches inside.",
        ),
    ] = None,
    policy_name: Annotated[str | None, ImportOptions] = None,
    encoding: EncodingOption = None,
) -> None:
    """Import episodes or pairwise results. Each path becomes a run."""
    from rollbook.backend.importing.importer import Importing
    from rollbook.backend.importing.scan import Scan

    failed, fields = False, field_pairs(field or [])
    with open_db() as database:
        for path in _expanded(paths):
            try:
                job = Importing(database, name)
                scan = Scan(
                    path,
                    format=format,
                    skip_bad=skip_bad,
                    on_bytes=job.note_bytes,
                    fields=fields,
                    policy_name=policy_name,
                    encoding=encoding,
                )
                job.add(scan, path.stat().st_size if path.is_file() else 0)
                if run_in_foreground(job, path.name, job.total).status == "stopped":
                    warn(f"The import of {path} was stopped, and nothing of it was stored.")
                    raise typer.Exit(1)
                if job.error:
                    raise job.error
            except RollbookError as error:
                warn(f"Error: {error}")
                failed = True
                continue
            summary = scan.summary
            warn(*summary.readings() + summary.remarks())
            run = f" as run {summary.run}" if summary.run else ""
            say(f"{path}: imported {summary.added()} ({', '.join(summary.formats)}){run}.")
            failed |= bool(summary.bad) and not (summary.run or summary.known)
    if failed:
        raise typer.Exit(1)


def _expanded(paths: list[Path]) -> list[Path]:
    """Expands `~` and patterns, which the shells of Windows leave to the program. A file's own name comes first."""
    found = []
    for path in paths:
        matches = [] if os.path.exists(path) else glob.glob(os.path.expanduser(path), recursive=True)
        found += sorted(map(Path, matches)) or [path]
    return found
