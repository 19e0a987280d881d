"""From an environment's own spec and a profile to the spec that is played and stored."""

from typing import Any

from rollbook.backend.core.action_fields import schema_of_fields
from rollbook.backend.core.actions import main_field, resolve
from rollbook.backend.core.template import Template
from rollbook.db.derived.outcomes import compile_rule
from rollbook.db.errors import FilterError, ProfileError
from rollbook.db.jsontext import decode
from rollbook.db.records import EnvSpec, Json, Seat
from rollbook.db.records.profile import Profile


def check_profile(profile: Profile) -> None:
    """What can be found wrong with no environment. Raises `ProfileError`."""
    if profile.observation:
        from rollbook.backend.core.jinja import compile_template

        compile_template(profile.observation)
    if profile.success:
        try:
            compile_rule(profile.success)
        except FilterError as error:
            raise ProfileError(f"success: {error}") from None


def with_profile(spec: EnvSpec, profile: Profile) -> EnvSpec:
    """Raises `ProfileError` for one that does not fit."""
    check_profile(profile)
    if profile.dialect and spec.dialect:
        spec = spec.model_copy(update={"dialect": spec.dialect.overruled_by(profile.dialect)})
    if profile.dialect and profile.dialect.fields:
        spec = spec.model_copy(update={"action_schema": schema_of_fields(profile.dialect.fields)})
    if spec.seats and (profile.turn or profile.action_names):
        raise ProfileError(f"{spec.name} has seats of its own, so leave out turn, seats and action_names.")
    is_graded = spec.task_set and spec.task_set.graders
    if profile.return_rule not in ("", "sum") and (spec.seats or profile.seats or is_graded):
        raise ProfileError("A game for two and a task's grader give the return themselves. Leave return out.")
    instructions = profile.instructions.strip() or spec.instructions
    schema = _with_named_actions(spec, profile) if profile.action_names else spec.action_schema
    seats = {
        name: seat.model_copy(
            update={"instructions": f"{profile.instructions.strip()}\n{seat.instructions}".strip()}
        )
        for name, seat in spec.seats.items()
    }
    for name in profile.seats.values():
        rules = instructions or f"You are playing a game for two, {spec.name}."
        seats[name] = Seat(instructions=f"{rules}\nYou play {name}.", action_schema=schema)
    changes = {"profile": profile, "instructions": instructions, "action_schema": schema, "seats": seats}
    if profile.goals:
        changes["goals"] = spec.goals | profile.goals
    played = spec.model_copy(update=changes)
    for seen in [played.for_seat(name) for name in seats] or [played]:
        form = Template(seen).form
        if profile.final_answer and form not in ("tool", "code"):
            raise ProfileError(
                "final_answer is for tools and for code, where text cannot be a move. Leave it out."
            )
    return played


def _with_named_actions(spec: EnvSpec, profile: Profile) -> Json:
    """The named actions become the field's choices, so that the random policy and a person get them too."""
    if spec.tools or not (found := main_field(spec.action_schema)):
        raise ProfileError(f"action_names needs an action with one required field, and {spec.name} has none.")
    name, field = found
    schema = resolve(spec.action_schema, spec.action_schema)
    choices = [_action_value(key, name, field) for key in profile.action_names]
    return schema | {"properties": schema["properties"] | {name: field | {"enum": choices}}}


def _action_value(key: str, name: str, field: Json) -> Any:
    listed = {str(choice): choice for choice in field.get("enum", [])}
    if key in listed or field.get("type") == "string":
        return listed.get(key, key)
    try:
        value = decode(key)
    except ValueError:
        value = None
    if type(value) is not int or str(value) != key:
        raise ProfileError(
            f"action_names has '{key}', but '{name}' is a number. Write each as in 0 = \"up\"."
        )
    return value
