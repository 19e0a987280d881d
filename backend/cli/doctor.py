"""`rollbook doctor`."""

from typing import Annotated

import typer

from rollbook.backend.cli import model_options
from rollbook.backend.cli.common import DbOption, open_db, say, warn
from rollbook.backend.llm.advice import with_flags


def doctor(
    server: Annotated[str | None, typer.Option(metavar="URL", help="Also check this env server.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Also check this model endpoint.")] = None,
    model: Annotated[str | None, typer.Option(help="Try one short call to this model.")] = None,
    api: model_options.Api = None,
    key_variable: model_options.KeyVariable = None,
    sampling: model_options.Sampling = None,
    timeout: model_options.Timeout = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="First derive all counts, outcomes, means and matches anew.")
    ] = False,
    db: DbOption = None,
) -> None:
    """Check the database, the sandbox and the extras, and say how to fix what is wrong."""
    from rollbook.backend.api.doctor import examine
    from rollbook.db.database import locate
    from rollbook.db.upkeep import backup, integrity

    settings = None
    if base_url or model:
        settings = model_options.model_settings(
            base_url, key_variable, sampling, api=api, timeout=timeout, model=model
        )
    if model and not settings:
        raise typer.BadParameter("--model needs its endpoint in --base-url.")
    if rebuild:
        backup.need_database(locate(db))
        with open_db(db) as database:
            integrity.rebuild(database, warn)
    levels = set()
    for finding in examine(locate(db), server, settings):
        say(f"{finding.level:8} {finding.subject:9} {with_flags(finding.text)}")
        levels.add(finding.level)
    if "problem" in levels:
        raise typer.Exit(1)
