"""`rollbook recipes`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import open_db, say, warn


def recipes(name: Annotated[str | None, typer.Argument(help="Print this recipe as TOML.")] = None) -> None:
    """List the saved options of exports, or print one."""
    from rollbook.backend.exporting.recipes import RECIPES, recipe_text

    with open_db() as database:
        if name:
            say(recipe_text(RECIPES.get(database, name)).rstrip("\n"))
        elif titles := RECIPES.titles(database):
            say("\n".join(titles))
        else:
            warn("No recipe is saved yet. `rollbook export --save-recipe NAME` saves one.")
