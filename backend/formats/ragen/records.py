"""Reads and checks the records of a trajectories.jsonl."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.backend.formats.ragen.prompt import ACTION_NAMES
from rollbook.backend.system.reading.results import line_error
from rollbook.backend.system.reading.text import numbered_lines
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_text, decode

# Numbers are keys by value, so 1.0 finds 1.
_ACTIONS = {key: name for n, name in enumerate(ACTION_NAMES) for key in (n, str(n), name.lower())}
_SUCCESS = {None: None, True: True, False: False, "true": True, "false": False}


class Trajectory(NamedTuple):
    """One episode. Each action has a state and a reward, and usually one more state follows."""

    states: list[str]
    actions: list[str]  # From ACTION_NAMES.
    rewards: list[float]  # Whole numbers stay int, since 0 and 0.0 print differently.
    episode_return: float | None
    success: bool | None


class Skipped(NamedTuple):
    """A record that holds no episode."""

    reason: str


def read_trajectories(path: Path) -> Iterator[Trajectory | Skipped]:
    """Raises at the first bad record, and names its line."""
    for number, line in numbered_lines(path):
        if not line or line.isspace():
            continue
        try:
            record = parse_record(_parse_json(line))
        except RollbookError as error:
            raise line_error(path, number, str(error)) from None
        yield record


def parse_record(record: Any) -> Trajectory | Skipped:
    """Check one parsed line. A RollbookError names the field, and leaves the place to the caller."""
    if not isinstance(record, dict):
        raise RollbookError(f"{_shown(record)} is not a JSON object. Put one episode's object on each line.")
    if not (states := _list(record, "text_states")):
        return Skipped("no text_states")
    if not (actions := _list(record, "actions")):
        return Skipped("no actions")
    rewards = _list(record, "rewards")
    for state in states:
        if not isinstance(state, str):
            raise RollbookError(f"text_states holds {_shown(state)}. Make it a list of strings.")
    _need_enough("text_states", states, len(actions), "Give the state before each action.")
    _need_enough("rewards", rewards, len(actions), "Give one for each action.")
    for reward in rewards:
        if not _is_number(reward):
            raise RollbookError(f"rewards holds {_shown(reward)}. Make each reward a finite number.")
    total = record.get("episode_return")
    if total is not None and not _is_number(total):
        raise RollbookError(f"episode_return is {_shown(total)}. Make it a finite number, or null.")
    names = list(map(_action_name, actions))
    return Trajectory(states, names, rewards, total, _success(record.get("episode_success")))


def _parse_json(line: str) -> Any:
    try:
        return decode(line.removeprefix("\ufeff"))  # Files that were joined keep their byte-order marks.
    except ValueError as error:
        cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise RollbookError(f"not valid JSON ({cause}). {_advice(line.strip())}") from None


def _advice(line: str) -> str:
    if "}\r{" in line:
        return "Its records are parted by CR alone: save the file with LF or CRLF line endings."
    if line in ("[", "{"):
        return "This looks like indented JSON: save it as JSONL, with one object on each line."
    return "Each line must hold one whole object: repair or delete it."


def _list(record: dict[str, Any], key: str) -> list[Any]:
    value = record.get(key)
    if isinstance(value, list):
        return value
    if value is None:
        return []
    raise RollbookError(f"{key} is {_shown(value)}. Make it a list.")


def _need_enough(key: str, given: list[Any], actions: int, advice: str) -> None:
    if len(given) < actions:
        raise RollbookError(f"too few {key}: {len(given)}, and actions has {actions}. {advice}")


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _action_name(action: Any) -> str:
    if type(action) is int and action in _ACTIONS:  # Nearly always, so it is tried first.
        return _ACTIONS[action]
    key = action.strip().lower() if type(action) is str else action
    if type(key) in (float, str) and key in _ACTIONS:
        return _ACTIONS[key]
    if key in (2, "2"):
        raise RollbookError(
            "actions holds 2, so the ids are probably 1-based. Subtract 1 from each: 0 is Stick and 1 is Hit."
        )
    raise RollbookError(f'actions holds {_shown(action)}. Make each action 0 or "Stick", or 1 or "Hit".')


def _success(value: Any) -> bool | None:
    try:
        return _SUCCESS[value.strip().lower() if type(value) is str else value]
    except (KeyError, TypeError):
        raise RollbookError(f"episode_success is {_shown(value)}. Make it true or false.") from None


def _shown(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= 40 else f"{text[:40]}…"
