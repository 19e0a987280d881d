"""What an action schema and an observation say about the actions that can be taken."""

from typing import Any

from rollbook.db.records import EnvSpec, Episode, Json

LEGAL_KEYS = ("legal_actions", "legal_moves")
FINAL_ANSWER = "final_answer"
"""The one field of the action with which an agent ends its episode. The environment never sees it."""
SAY = "say"
"""Takes the place of a final answer where there is a simulated user, who may answer back."""
USER_SAYS = "user"
"""The field of the observation that holds that user's turn."""
_SCALARS = ("string", "integer", "number", "boolean")


def resolve(schema: Any, root: Json) -> Json:
    """A schema with its `$ref` followed, and without the null that makes a field optional."""
    for _ in range(20):  # A reference may be circular.
        if not isinstance(schema, dict):
            return {}
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf")}
        choices = [c for c in schema.get("anyOf") or schema.get("allOf") or [] if c != {"type": "null"}]
        if "$ref" in schema:
            target: Any = root
            for part in str(schema["$ref"]).split("/")[1:]:
                target = target.get(part, {}) if isinstance(target, dict) else {}
        elif len(choices) == 1:
            target = choices[0]
        else:
            return schema
        schema = target | rest if isinstance(target, dict) else rest
    return {}


def action_fields(schema: Json) -> dict[str, Json]:
    """The fields that a player may fill in. OpenEnv adds `metadata` to every action."""
    fields = resolve(schema, schema).get("properties", {})
    return {name: resolve(field, schema) for name, field in fields.items() if name != "metadata"}


def main_field(schema: Json) -> tuple[str, Json] | None:
    """The one required field, or the only field, that holds a move."""
    fields = action_fields(schema)
    names = [name for name in resolve(schema, schema).get("required", []) if name in fields] or list(fields)
    return (names[0], fields[names[0]]) if len(names) == 1 else None


def is_scalar(field: Json) -> bool:
    return "enum" in field or field.get("type") in _SCALARS


def is_code(name: str, field: Json) -> bool:
    return field.get("type") == "string" and (name == "code" or "python" in field.get("contentMediaType", ""))


def code_field(schema: Json) -> tuple[str, Json] | None:
    """The one field that holds a program, in an action that needs no other."""
    found = [(name, field) for name, field in action_fields(schema).items() if is_code(name, field)]
    return found[0] if len(found) == 1 and not resolve(schema, schema).get("required") else None


def ends_with_text(spec: EnvSpec) -> bool:
    """Whether an agent may end its episode with a final answer."""
    said = spec.profile.final_answer if spec.profile else None
    return bool(spec.tools or spec.task_set) if said is None else said


def has_user(spec: EnvSpec) -> bool:
    return bool(spec.task_set and spec.task_set.user)


def reply_field(spec: EnvSpec) -> str:
    """Returns the one field of the action that a reply with no call makes."""
    return SAY if has_user(spec) else FINAL_ANSWER


def is_reply(spec: EnvSpec, action: Json) -> bool:
    """Whether an action is a whole reply in words: a final answer, or what is said to a user."""
    return len(action) == 1 and isinstance(action.get(reply_field(spec)), str) and ends_with_text(spec)


def is_final_answer(spec: EnvSpec, action: Json) -> bool:
    return FINAL_ANSWER in action and is_reply(spec, action)


def has_final_answer(episode: Episode) -> bool:
    """Its final observation then only repeats the one before."""
    return bool(episode.steps) and is_final_answer(episode.env_spec, episode.steps[-1].action)


def legal_actions(schema: Json, observation: Json) -> list[Json] | None:
    """Whole actions made from the observation's own list of moves, when it has one that fits."""
    moves = next((observation[key] for key in LEGAL_KEYS if observation.get(key)), None)
    if not isinstance(moves, list):
        return None
    if all(isinstance(move, dict) for move in moves):
        return moves
    field = main_field(schema)
    return [{field[0]: move} for move in moves] if field else None
