"""Reads the prompt's settings from RAGEN's config folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rollbook.backend.formats.ragen.prompt import RagenSettings
from rollbook.backend.system.reading.text import whole_text
from rollbook.backend.system.reading.yaml_text import load_yaml
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import scrub

CONFIG_LIMIT = 2**20

# Each file's sections, the preferred one first, and the settings that they may hold.
_FILES = {
    "envs.yaml": (
        ["Blackjack", "custom_envs.blackjack", "custom_envs.Blackjack"],
        ["env_instruction", "max_tokens", "max_actions_per_traj"],
    ),
    "base.yaml": (["agent_proxy"], ["action_sep", "enable_think"]),
}


def read_config(folder: Path | None, warn: Callable[[str], object]) -> dict[str, Any]:
    """The fields of RagenSettings that a folder sets, each checked. The default is ./config, if it exists."""
    if folder is not None and not folder.is_dir():
        raise RollbookError(
            f"{folder} is not a folder. Give --config the one that holds envs.yaml and base.yaml."
        )
    found: dict[str, Any] = {}
    for name, (sections, keys) in _FILES.items():
        if (path := (folder or Path("config")) / name).exists():
            found |= _read_file(path, sections, keys)
    if folder is not None and not found:
        warn(f"{folder} has no envs.yaml or base.yaml with a Blackjack setting, so the defaults apply.")
    return found


def _read_file(path: Path, sections: list[str], keys: list[str]) -> dict[str, Any]:
    document = load_yaml(whole_text(path, limit=CONFIG_LIMIT), path)
    found: dict[str, Any] = {}
    for section in sections:
        values = _section(path, document, section)
        for key in keys:
            if key not in found and values.get(key) is not None:
                found[key] = _checked(path, section, key, values[key])
    return found


def _section(path: Path, document: Any, section: str) -> dict[Any, Any]:
    values = _mapping(path, document, "the top level")
    for key in section.split("."):
        values = _mapping(path, values.get(key), key)
    return values


def _mapping(path: Path, value: Any, place: str) -> dict[Any, Any]:
    if value is None or isinstance(value, dict):
        return value or {}
    raise RollbookError(f"{path}: {place} is not a mapping. Write it as `key: value` lines.")


def _checked(path: Path, section: str, key: str, value: Any) -> Any:
    value = scrub(value) if isinstance(value, str) else value
    try:
        return getattr(RagenSettings.model_validate({key: value}), key)
    except ValidationError as error:
        raise RollbookError(f"{path}: {section}.{key}: {error.errors()[0]['msg']}. Correct it.") from None
