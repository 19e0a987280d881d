"""Recipes: the options of an export under a name, or as a TOML file."""

from pathlib import Path

from pydantic import ValidationError

from rollbook.backend.envs.profiles.files import as_toml, read_toml
from rollbook.backend.exporting.attachments import with_stored_files
from rollbook.backend.exporting.default_format import writer_named
from rollbook.backend.formats.options import ExportOptions
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, describe
from rollbook.db.filters import compile_filter
from rollbook.db.library.definitions import Library
from rollbook.db.records import Json

RECIPES = Library(
    "recipe",
    lambda body: ExportOptions.model_validate(body["options"]),
    "Save one with `rollbook export --save-recipe NAME`.",
)


def save_recipe(db: Database, name: str, options: ExportOptions, *, new: bool = False) -> str:
    """Returns its title, as NAME@VERSION. It keeps a copy of the files that it names.

    One that is meant to be `new` is refused if another recipe has its name.
    """
    writer_named(options.format)
    compile_filter(options.where or "")
    if options.tokenizer and Path(options.tokenizer).exists():
        options = options.model_copy(update={"tokenizer": str(Path(options.tokenizer).resolve())})
    version = RECIPES.save(db, name, {"options": chosen_options(with_stored_files(db, options))}, new=new)
    return f"{name}@{version}"


def find_recipe(db: Database, name_or_file: str) -> ExportOptions:
    """A recipe's name has no dot, so one that has is a file."""
    if "." not in name_or_file and "/" not in name_or_file:
        return RECIPES.get(db, name_or_file)
    settings = read_toml(Path(name_or_file))
    if not settings:
        raise RollbookError(
            f"{name_or_file} holds no options. `rollbook recipes NAME` prints a recipe to start from."
        )
    try:
        options = ExportOptions.model_validate(
            {key.replace("-", "_"): value for key, value in settings.items()}
        )
    except ValidationError as error:
        raise RollbookError(
            f"{name_or_file}: {describe(error)}. A recipe has the options of `rollbook export`."
        ) from None

    def beside(name: str | None) -> str | None:
        return str(own) if name and (own := Path(name_or_file).parent / name).exists() else name

    named = {"unlike": list(map(beside, options.unlike)), "tools": beside(options.tools)}
    return options.model_copy(update=named | {"tokenizer": beside(options.tokenizer)})


def options_from(db: Database, recipe: str | None, given: Json) -> ExportOptions:
    """Those that are `given` outrank the recipe's."""
    return ExportOptions(**(chosen_options(find_recipe(db, recipe)) if recipe else {}) | given)


def recipe_text(options: ExportOptions) -> str:
    return as_toml({"format": options.format} | chosen_options(options))


def chosen_options(options: ExportOptions) -> Json:
    return options.model_dump(exclude_defaults=True)
