"""A profile as TOML."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from rollbook.backend.envs.profiles.apply import check_profile
from rollbook.backend.system.reading.text import whole_text
from rollbook.db.errors import ProfileError, suggest
from rollbook.db.jsontext import snapshot
from rollbook.db.records import Json
from rollbook.db.records.profile import Grid, Profile

MAX_FILE_BYTES = 2**20
_HINTS = {
    "instructions": '"The goal, the rules, and what each action does."',
    "observation": '"Score: {{ score }}"',
    "hide": '["metadata.answer"]',
    "success": '"return>=1"',
    "return": '"last"',
}


def read_profile(path: Path) -> Profile:
    """It takes the file's name, unless it gives its own."""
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
    name, in_grid = str(fault["loc"][-1]), len(fault["loc"]) > 1
    settings = [field.alias or setting for setting, field in Profile.model_fields.items()]
    if in_grid and name in settings:
        return (
            f"'{name}' stands below [grid], so it is taken for part of that. Move it above the first table."
        )
    return f"There is no setting '{place}'. {suggest(name, Grid.model_fields if in_grid else settings)}"


def as_toml(settings: Json) -> str:
    import tomli_w

    return tomli_w.dumps(settings, multiline_strings=True)


def starting_file(profile: Profile) -> str:
    """With a comment for each of the main settings that it lacks."""
    settings = profile.model_dump(exclude={"name", "version"})
    hints = [f"# {name} = {example}\n" for name, example in _HINTS.items() if name not in settings]
    return f"{''.join(hints)}\n{as_toml(settings)}".lstrip()
