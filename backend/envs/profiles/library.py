"""Finds a profile by what a user calls it: a file, a saved name, or one that comes with Rollbook."""

from pathlib import Path

from rollbook.backend.core.fields import field_at
from rollbook.backend.core.json_values import as_list
from rollbook.backend.core.template import Template
from rollbook.backend.envs.profiles.apply import with_profile
from rollbook.backend.envs.profiles.files import read_profile
from rollbook.db.database import Database
from rollbook.db.errors import ProfileError
from rollbook.db.library.definitions import Library, not_found
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import Profile

_FOLDER = Path(__file__).with_name("shipped")
PROFILES = Library("profile", Profile.model_validate)
SHIPPED = {
    "AtariEnvironment": "atari",
    "Calendar API Clone": "calendar",
    "ChessEnvironment": "chess",
    "PythonCodeActEnv": "coding",
    "Connect4Environment": "connect4",
    "EchoEnvironment": "echo",
    "MazeEnvironment": "maze",
    "ReasoningGymEnvironment": "reasoning-gym",
    "repl_env": "repl",
    "TextArenaEnvironment": "textarena",
    "OpenSpielEnvironment": "tic-tac-toe",
}
"""By the name that its server gives itself."""


def recognise(spec: EnvSpec, opening: Json | None) -> str | None:
    """The shipped profile for a server, if it fits the first observation. A name alone proves nothing."""
    name = SHIPPED.get(spec.name)
    if name is None or opening is None:
        return None
    # One server holds all of OpenSpiel's games, and its schema does not say which.
    if name == "tic-tac-toe" and len(as_list(opening.get("info_state"))) != 27:
        return None
    return name if _fits(shipped_profile(name), spec, opening) else None


def _fits(profile: Profile, spec: EnvSpec, opening: Json) -> bool:
    """Another version of a server, or another server of its name, may lack what the profile reads."""
    if any(field_at(opening, path) is None for path in (profile.turn, profile.image) if path):
        return False
    # A template that shows a task would read nothing else.
    seen = {name: value for name, value in opening.items() if name != "task"}
    try:
        Template(with_profile(spec, profile)).observation_text(seen)
    except ProfileError:
        return False
    return True


def save_profile(db: Database, name: str, profile: Profile, *, new: bool = False) -> Profile:
    """A change makes a new version, unless the profile is meant to be `new`, which refuses a name in use."""
    if new and name in SHIPPED.values():
        raise ProfileError(f"'{name}' is a profile that comes with Rollbook. Give this one another name.")
    version = PROFILES.save(db, name, profile.model_dump(exclude={"name", "version"}), new=new)
    return profile.model_copy(update={"name": name, "version": version})


def named_profile(db: Database | None, title: str) -> Profile:
    """NAME@VERSION or NAME. It reads no file of the user's, so a browser may give the title."""
    saved = PROFILES.find(db, title) if db else None
    if saved:
        return saved
    if title in SHIPPED.values():
        return shipped_profile(title)
    raise ProfileError(not_found("profile", title, profile_titles(db)))


def profile_titles(db: Database | None) -> list[str]:
    """Returns the saved profiles, and then the shipped ones."""
    return [*(PROFILES.titles(db) if db else []), *SHIPPED.values()]


def shipped_profile(name: str) -> Profile:
    return read_profile(_FOLDER / f"{name}.toml")


def names_a_file(given: str) -> bool:
    """No saved name has a dot or a slash."""
    path = Path(given)
    return bool(path.suffix) or len(path.parts) > 1 or path.is_file()


def find_profile(db: Database | None, given: str) -> Profile:
    return read_profile(Path(given)) if names_a_file(given) else named_profile(db, given)
