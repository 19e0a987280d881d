"""A profile as TOML."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from rollbook.backend.envs.profiles.apply import check_profile
from rollbook.backend.system.reading.text import whole_text
from rollbook.db.errors import ProfileError, suggest
from rollbook.db.jsontext import snapshot
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect, Grid, Profile, Route

MAX_FILE_BYTES = 2**20
_HINTS = {
    "instructions": '"The goal, the rules, and what each action does."',
    "observation": '"Score: {{ score }}"',
    "hide": '["metadata.answer"]',
    "success": '"return>=PASS_MARK"  # Choose the mark once you have seen some returns.',
    "return": '"last"',
}


def read_profile(path: Path) -> Profile:
    """It takes the file's name, unless it gives its own."""
    if path.suffix in (".yaml", ".yml"):
        raise ProfileError(
            f"A profile is TOML. To draft one from {path}: rollbook profile URL --openenv-yaml {path} -o mine.toml"
        )
    profile = make_profile(read_toml(path), str(path))
    return profile.model_copy(update={"name": profile.name or path.stem, "version": 0})


def read_toml(path: Path) -> Json:
    return parse_toml(whole_text(path, limit=MAX_FILE_BYTES), str(path))


def parse_toml(text: str, source: str) -> Json:
    """`source` is what errors call the text."""
    try:
        return dict(snapshot(tomllib.loads(text)))
    except (ValueError, RecursionError) as error:
        advice = "Write each setting as name = \"text\", and text with a backslash between 'single quotes'."
        raise ProfileError(f"{source} is not valid TOML: {str(error)[:200]}. {advice}") from None


def make_profile(settings: Json, source: str) -> Profile:
    try:
        profile = Profile.model_validate(settings)
        check_profile(profile)
    except ValidationError as error:
        raise ProfileError(f"{source}: {_first_fault(error)}") from None
    except ProfileError as error:
        raise ProfileError(f"{source}: {error}") from None
    return profile


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        return f"{place}: {fault['msg']}." if place else f"{fault['msg'].removeprefix('Value error, ')}."
    *tables, name = map(str, fault["loc"])
    settings = [field.alias or setting for setting, field in Profile.model_fields.items()]
    if len(tables) == 1 and name in settings:
        return f"'{name}' stands below [{tables[0]}], so it is taken for part of that. Move it above the first table."
    if not tables and name in Dialect.model_fields:
        return f"'{name}' belongs to the dialect. Put it at the end, below a line [dialect]."
    if tables:
        settings = list((Grid if tables[0] == "grid" else Route if tables[1:] else Dialect).model_fields)
    return f"There is no setting '{place}'. {suggest(name, settings)}"


def as_toml(settings: Json) -> str:
    import tomli_w

    return tomli_w.dumps(settings, multiline_strings=True)


def starting_file(profile: Profile, lines_to_write: Sequence[str] = ()) -> str:
    """With a comment for each of the main settings that it lacks, and for the lines that its server needs."""
    settings = profile.model_dump(exclude={"name", "version"})
    dialect = settings.pop("dialect", {})
    hints = [f"# {name} = {example}\n" for name, example in _HINTS.items() if name not in settings]
    text = f"{''.join(hints)}\n{as_toml(settings)}"
    if dialect or lines_to_write:
        # Its own keys must come before any table within it.
        own = as_toml({"dialect": dialect}).removeprefix("[dialect]\n")
        asked = [line if line.startswith("#") else f"# {line}" for line in lines_to_write]
        text += "\n".join(["\n[dialect]", *asked, own])
    return text.lstrip()
