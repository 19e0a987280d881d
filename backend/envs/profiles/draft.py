"""A profile to start from, for a server that Rollbook does not know."""

import re
from collections.abc import Sequence
from typing import Any

from rollbook.backend.core.actions import resolve
from rollbook.backend.core.fields import field_at, field_paths, key_text
from rollbook.backend.core.images import image_kind
from rollbook.db.jsontext import encode
from rollbook.db.records import EnvSpec, Json
from rollbook.db.records.profile import Grid, Profile

LONGEST_SHOWN = 2000
"""Bytes of JSON. A longer list of numbers is no use to a language model."""
_GIVES_AWAY = re.compile(r"(.*_)?(answer|solution|secret|evaluation|ground_truth|oracle|best_move)(_.*)?")
_TURN = re.compile(r"(next|current|active)_player(_id)?|player|to_move|to_play|turn")


def draft_profile(spec: EnvSpec, seen: Sequence[Json]) -> Profile:
    """`seen` are the first observations of a game. The goal is left to the user, since no schema tells it."""
    opening = seen[0] if seen else {}
    described = resolve(spec.observation_schema, spec.observation_schema).get("properties", {})
    values = dict.fromkeys(described) | {path: field_at(opening, path) for path in field_paths(opening)}
    settings = _image(values) | _turn(seen, list(values))
    boards = [path for path, value in values.items() if _is_board(value) and path != settings.get("image")]
    if boards:
        settings["grid"] = Grid(field=boards[0])
    hidden = [
        path
        for path, value in values.items()
        if _GIVES_AWAY.fullmatch(path.rpartition(".")[2]) or _is_bulk(value)
        if path not in (settings.get("image"), *boards[:1])
    ]
    return Profile(name="draft", hide=hidden, **settings)


def _image(values: Json) -> Json:
    for path, value in values.items():
        if (
            isinstance(value, str)
            and len(value) > 60
            and (value.startswith("data:image/") or image_kind(value))
        ):
            return {"image": path}
        if _is_bulk(value) and _depth(value) == 1 and isinstance(values.get(f"{path}_shape"), list):
            return {"image": path, "image_shape": f"{path}_shape"}
        if _is_bulk(value) and _depth(value) == 3 and len(value[0][0]) in (1, 3, 4):
            return {"image": path}
    return {}


def _turn(seen: Sequence[Json], paths: list[str]) -> Json:
    """A field that is named like one, and goes back and forth between two values."""
    for path in paths:
        turns = [key_text(field_at(observation, path)) for observation in seen[:3]]
        if _TURN.fullmatch(path.rpartition(".")[2]) and len(turns) == 3 and turns[0] == turns[2] != turns[1]:
            return {"turn": path, "seats": {turn: turn for turn in turns[:2]}}
    return {}


def _depth(value: Any) -> int:
    return 1 + _depth(value[0]) if isinstance(value, list) and value else 0


def _is_bulk(value: Any) -> bool:
    first = value
    while isinstance(first, list) and first:
        first = first[0]
    return isinstance(value, list) and isinstance(first, int | float) and len(encode(value)) > LONGEST_SHOWN


def _is_board(value: Any) -> bool:
    if _depth(value) != 2 or len(value) < 3 or len(value[0]) < 3 or len(value) * len(value[0]) > 900:
        return False
    return all(
        isinstance(row, list) and len(row) == len(value[0]) and all(len(key_text(cell)) <= 4 for cell in row)
        for row in value
    )
