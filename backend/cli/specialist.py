"""`rollbook specialist`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import open_db, print_table, say


def specialist(
    name: Annotated[str | None, typer.Argument(help="Without one, list them all.")] = None,
    prompt: Annotated[str | None, "Create it, or give it a new version."] = None,
    role: str | None = None,
    description: str | None = None,
    activate: Annotated[int | None, typer.Option(metavar="VERSION", help="Roll back, or forward.")] = None,
) -> None:
    """List, create or edit specialists."""
    from rollbook.backend.specialists import registry
    from rollbook.db.library import specialists

    with open_db() as database:
        if name is None:
            stored = specialists.all_specialists(database)
            print_table(
                ["name", "version", "role"], [[each.name, each.version, each.role] for each in stored]
            )
            return
        if prompt is not None:
            registry.save(database, name, prompt, "", "", replace=False)
        registry.edit(database, name, prompt, role, description)
        if activate is not None:
            specialists.activate(database, name, activate)
        now = specialists.get_specialist(database, name)
        say(f"{now.name}, version {now.version}:\n{now.prompt}")
