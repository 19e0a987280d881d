"""`rollbook doctor`."""

from typing import Annotated

import typer

from rollbook.backend.cli import model_options
from rollbook.backend.cli.common import db_flag, open_db, say, warn
from rollbook.backend.llm.advice import with_flags


def doctor(
    server: Annotated[str | None, typer.Option(metavar="URL", help="Also check this env server.")] = None,
    base_url: Annotated[str | None, "Also check this model endpoint."] = None,
    model: Annotated[str | None, "Try one short call to this model."] = None,
    *,
    endpoint: model_options.EndpointFlags,
    rebuild: Annotated[bool, "First derive all counts, outcomes, means and matches anew."] = False,
) -> None:
    """Check the database, the sandbox and the extras, and say how to fix what is wrong."""
    from rollbook.backend.api.doctor import examine
    from rollbook.db.database import locate
    from rollbook.db.upkeep import backup, integrity

    settings = endpoint.cast(model=model).settings if base_url or model else None
    if model and not settings:
        raise typer.BadParameter("--model needs its endpoint in --base-url, unless it is a saved model.")
    if rebuild:
        backup.need_database(locate(db_flag.get()))
        with open_db() as database:
            integrity.rebuild(database, warn)
    levels = set()
    for finding in examine(locate(db_flag.get()), server, settings):
        say(f"{finding.level:8} {finding.subject:9} {with_flags(finding.text)}")
        levels.add(finding.level)
    if "problem" in levels:
        raise typer.Exit(1)
