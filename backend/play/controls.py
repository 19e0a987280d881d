"""The buttons and forms with which a person takes an action."""

from collections.abc import Sequence
from typing import Any

from rollbook.backend.core.actions import (
    action_fields,
    ends_with_text,
    is_code,
    legal_actions,
    reply_field,
    resolve,
)
from rollbook.backend.core.template import Template
from rollbook.backend.envs.code_review import spec as code_review
from rollbook.db.records import EnvSpec, Json, Step

MAX_BUTTONS = 400
_MAX_DEPTH = 4


def controls(spec: EnvSpec, observation: Json, earlier: Sequence[Step] = ()) -> Json:
    """`buttons` are whole actions. Each of `forms` makes an action, or the arguments of its `tool`.

    A form with an `operation` makes an action of that operation. `ending` has the fields of a final answer,
    and `labels` the buttons' actions under a profile's names. In a task, `reply` names the field of a reply in words.
    """
    moves = _moves(spec, observation, earlier)
    if spec.profile and spec.profile.action_names:
        moves["labels"] = list(map(Template(spec).named, moves["buttons"]))
    field = reply_field(spec)
    is_only_move = field in action_fields(spec.action_schema)
    if spec.task_set and ends_with_text(spec):
        return ({"buttons": [], "forms": []} if is_only_move else moves) | {"reply": field}
    if not ends_with_text(spec) or is_only_move:
        return moves
    return moves | {"ending": [{"name": field, "kind": "text", "required": True, "about": ""}]}


def _moves(spec: EnvSpec, observation: Json, earlier: Sequence[Step]) -> Json:
    if spec.tools:
        forms = [
            {"tool": t.name, "about": t.description, "fields": _fields(t.parameters, t.parameters)}
            for t in spec.tools
        ]
        return {"buttons": [], "forms": forms}
    schema, named = spec.action_schema, action_fields(spec.action_schema)
    fields = [field for field in _fields(schema, schema) if field["name"] in named]
    if schema == code_review.SPEC.action_schema:
        return {"buttons": [], "forms": _review_forms(fields, observation, earlier)}
    buttons = legal_actions(schema, observation) or []
    if not buttons and len(fields) == 1:
        buttons = [{fields[0]["name"]: choice} for choice in fields[0].get("choices", [])]
    if len(buttons) > MAX_BUTTONS:
        buttons = []
    says_all = buttons and all(field["name"] in buttons[0] for field in fields)
    return {"buttons": buttons, "forms": [{"fields": fields}] if fields and not says_all else []}


def _review_forms(fields: list[Json], observation: Json, earlier: Sequence[Step]) -> list[Json]:
    """Each operation with only its own field. A patch starts from the last patch, or else from the code."""
    operation, *others = fields
    patches = (step.action.get("patched_code") for step in reversed(earlier))
    starts: Json = {"findings": [{}], "patched_code": next(filter(None, patches), observation.get("code"))}
    return [
        {
            "operation": name,
            "fields": [
                field | {"default": starts[field["name"]], "required": True}
                for field in others
                if code_review.OPERATION_OF[field["name"]] == name
            ],
        }
        for name in operation["choices"]
    ]


def _fields(schema: Json, root: Json, depth: int = 0) -> list[Json]:
    schema = resolve(schema, root)
    required = schema.get("required") or []
    return [
        _field(name, field, root, depth) | {"name": name, "required": name in required}
        for name, field in (schema.get("properties") or {}).items()
    ]


def _field(name: str, schema: Any, root: Json, depth: int) -> Json:
    schema = resolve(schema, root)
    kind = schema.get("type")
    if isinstance(kind, list):
        kinds = [each for each in kind if each != "null"]
        kind = kinds[0] if len(kinds) == 1 else None
    field = {"about": schema.get("description", ""), "default": schema.get("default")}
    choices = [True, False] if kind == "boolean" else schema.get("enum")
    if "const" in schema:
        choices = [schema["const"]]
    if choices:
        return field | {"kind": "choice", "choices": choices}
    if kind == "string":
        return field | {"kind": "code" if is_code(name, schema | {"type": kind}) else "text"}
    if kind in ("integer", "number"):
        return field | {"kind": kind, "min": schema.get("minimum"), "max": schema.get("maximum")}
    if kind == "array" and schema.get("items") and depth < _MAX_DEPTH:
        return field | {"kind": "list", "item": _field("", schema["items"], root, depth + 1)}
    if schema.get("properties") and depth < _MAX_DEPTH:
        return field | {"kind": "object", "fields": _fields(schema, root, depth + 1)}
    return field | {"kind": "json"}
