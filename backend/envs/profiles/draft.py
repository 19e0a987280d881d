"""A profile to start from, for a server that Rollbook does not know."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rollbook.backend.core.actions import action_fields, is_code, is_scalar, main_field, resolve
from rollbook.backend.core.fields import field_at, field_paths, key_text
from rollbook.backend.core.give_aways import GIVE_AWAYS, withheld_paths
from rollbook.backend.core.grades import is_same_question, pays_each_try
from rollbook.backend.core.images import image_kind
from rollbook.backend.core.json_values import leaves
from rollbook.backend.core.limits import DEFAULT_MAX_STEPS
from rollbook.backend.core.observations import same_value
from rollbook.backend.envs.profiles.manifest import Manifest
from rollbook.db.jsontext import encode
from rollbook.db.records import EnvSpec, Episode, Json
from rollbook.db.records.profile import Dialect, Grid, Profile
from rollbook.db.records.rules import GRADE

LONGEST_SHOWN = 2000
"""Bytes of JSON. A longer list of numbers is no use to a language model."""
_GIVES_AWAY = re.compile(r"(.*_)?(answer|solution|secret|evaluation|ground_truth|oracle|best_move)(_.*)?")
_TURN = re.compile(r"(next|current|active)_player(_id)?|player|to_move|to_play|turn")
WORDS_IN_A_DESCRIPTION = 4
_BOARD = re.compile(r"grid|board|map|maze")
_WIDTHS = ("width", "grid_width", "columns", "cols", "grid_size", "size")
_PROGRAM = re.compile(r"(.*_)?(code|program|script)")
_WHOLE_REPLY = re.compile(r"response|reply|message|text")
_TRIES = re.compile(r"attempt|(^|[._])(re)?tries")
_CLOCK = re.compile(r"(^|[._])(id|uuid|time|timestamp|at|elapsed|game|episode|resets)$")


@dataclass
class Looked:
    """What was seen of a server."""

    observations: list[Json] = field(default_factory=list)
    """The first few of one game."""
    second_opening: Json | None = None
    """That of another game with the same seed."""
    episodes: list[Episode] = field(default_factory=list)


def draft_profile(spec: EnvSpec, looked: Looked, manifest: Manifest | None = None) -> Profile:
    """It drafts no success rule, since no pass mark is safe for every server."""
    seen = looked.observations
    opening = seen[0] if seen else {}
    described = resolve(spec.observation_schema, spec.observation_schema).get("properties", {})
    values = dict.fromkeys(described) | {path: field_at(opening, path) for path in field_paths(opening)}
    settings = _image(values) | _turn(seen, list(values)) | _goal(spec, manifest or Manifest())
    settings |= _grid({path: value for path, value in values.items() if path != settings.get("image")})
    drawn = (settings.get("image"), settings["grid"].field if "grid" in settings else None)
    hidden = [
        path
        for path, value in values.items()
        if (_GIVES_AWAY.fullmatch(path.rpartition(".")[2]) or _is_bulk(value)) and path not in drawn
    ]
    hidden += [path for each in seen for path in withheld_paths(each, GIVE_AWAYS)]
    if "turn" not in settings and not spec.seats:
        settings |= _answer(spec) | _return(spec, opening, looked.episodes)
    volatile = _volatile(opening, looked.second_opening or opening)
    return Profile(name="draft", hide=list(dict.fromkeys(hidden)), volatile=volatile, **settings)


def _goal(spec: EnvSpec, manifest: Manifest) -> Json:
    """Takes the author's own words. The package's placeholder, "X environment", is too short to be one."""
    settings: Json = {}
    described = max(manifest.description, spec.description, key=len).strip()
    parts = [described] if len(described.split()) >= WORDS_IN_A_DESCRIPTION and not spec.instructions else []
    if spec.dialect and manifest.fields and not (spec.action_schema or spec.tools):
        settings["dialect"] = Dialect(fields=manifest.fields)
    elif parts and manifest.actions:
        parts.append(manifest.actions)
    # The server's own list says which ids there are.
    goals = {task: goal for task, goal in manifest.goals.items() if task in spec.tasks or not spec.tasks}
    for task, goal in spec.goals.items():
        goals[task] = max(goal, goals.get(task, ""), key=len)
    goals.pop("", None)
    if manifest.max_steps > (spec.max_steps or DEFAULT_MAX_STEPS):
        settings["max_steps"] = manifest.max_steps
    return settings | {"instructions": "\n\n".join(parts), "goals": goals}


def _grid(values: Json) -> Json:
    for path, value in values.items():
        if _is_board(value) or (_is_drawn_in_text(value) and _BOARD.search(path)):
            return {"grid": Grid(field=path)}
        holder = path.rpartition(".")[0] + "." if "." in path else ""
        widths = [f"{holder}{name}" for name in _WIDTHS if type(values.get(f"{holder}{name}")) is int]
        if widths and _depth(value) == 1 and _is_board(_in_rows(value, values[widths[0]])):
            return {"grid": Grid(field=path, columns=widths[0])}
    return {}


def _answer(spec: EnvSpec) -> Json:
    fields, main = action_fields(spec.action_schema), main_field(spec.action_schema)
    if spec.tools or spec.instructions or not fields:
        return {}
    if len(fields) > 1 or main is None or not is_scalar(main[1]):
        return {"answer": "json"}
    name, schema = main
    if schema.get("type") != "string" or "enum" in schema:
        return {"answer": "tags"}
    if is_code(name, schema) or _PROGRAM.fullmatch(name):
        return {"answer": "code"}
    return {"answer": "text" if _WHOLE_REPLY.fullmatch(name) else "tags"}


def _return(spec: EnvSpec, opening: Json, episodes: Sequence[Episode]) -> Json:
    """Proposes the last reward where a server pays for each try, and gives no grade."""
    # Only the end of a game shows whether a hand-written server grades, and the rule would overrule its grade.
    is_unknown = spec.dialect and not any(episode.status == "finished" for episode in episodes)
    may_grade = is_unknown or any(GRADE in episode.scores for episode in episodes)
    return {"return": "last"} if may_pay_again(opening, episodes) and not may_grade else {}


def may_pay_again(opening: Json, episodes: Sequence[Episode]) -> bool:
    """Says whether a server was seen to pay one answer twice, or counts the tries at a question that stays."""
    counts_tries = any(_TRIES.search(path) for path in field_paths(opening))
    moves_on = any(
        not is_same_question(episode.steps[0].observation or {}, episode.steps[-1].observation or {})
        for episode in episodes
        if len(episode.steps) > 1
    )
    return any(map(pays_each_try, episodes)) or (counts_tries and not moves_on)


def _volatile(one: Json, other: Json) -> list[str]:
    """Returns the ids and clocks in which two starts differ, unless they differ in more than that."""
    differing = [path for path, value in leaves(one) if not same_value(value, field_at(other, path))]
    return differing if all(map(_CLOCK.search, differing)) else []


def _in_rows(cells: list[Any], columns: int) -> list[list[Any]]:
    return [cells[start : start + columns] for start in range(0, len(cells), max(columns, 1))]


def _is_drawn_in_text(value: Any) -> bool:
    is_lines = isinstance(value, list) and all(isinstance(row, str) for row in value)
    return is_lines and _is_board([list(row) for row in value])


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
