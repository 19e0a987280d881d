"""Makes an action's JSON Schema from the short or informal ways in which people describe one."""

from typing import Any

from rollbook.backend.core.actions import resolve
from rollbook.backend.core.json_values import as_object
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "array", "object")} | {
    "str": "string",
    "text": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_CHOICES = ("enum", "values", "options", "choices", "allowed_values")


def schema_of_fields(fields: Json) -> Json:
    """Reads a profile's `fields`. All are required, but those whose name ends in a question mark."""
    return {
        "type": "object",
        "properties": {name.removesuffix("?"): _field(given) for name, given in fields.items()},
        "required": [name for name in fields if not name.endswith("?")],
    }


def fields_of_description(described: Any) -> Json:
    """Reads a server's informal account of its action, as a profile would give it. Nothing says what is required."""
    holder = as_object(described)
    fields = next((holder[key] for key in ("properties", "fields") if holder.get(key)), None)
    if isinstance(fields, list):
        named = [field if isinstance(field, dict) else {"name": field} for field in fields]
        fields = {str(field["name"]): field for field in named if "name" in field}
    if fields is None and "type" not in holder:
        fields = {name: given for name, given in holder.items() if name not in ("description", "example")}
    required = holder.get("required") if isinstance(holder.get("required"), list) else []
    return {
        name if name in (required or ()) else f"{name}?": _informal(resolve(given, holder) or given)
        for name, given in as_object(fields).items()
    }


def with_descriptions(schema: Json, fields: Json) -> Json:
    """Adds what an informal account says to each field for which the schema gives no choices."""
    properties = dict(as_object(schema.get("properties")))
    for name, said in schema_of_fields(fields)["properties"].items():
        own = resolve(properties.get(name), schema)
        choices = f"One of: {', '.join(map(str, said['enum']))}" if said.get("enum") else ""
        known = str(own.get("description", ""))
        new = [text for text in (said.get("description", ""), choices) if text not in known]
        if own and new and "enum" not in own:
            properties[name] = as_object(properties[name]) | {"description": " ".join([known, *new]).strip()}
    return schema | {"properties": properties} if properties else schema


def _field(given: Any) -> Json:
    if isinstance(given, dict):
        return given
    if isinstance(given, list):
        return {"enum": given}
    return {"type": _TYPES[given]} if given in _TYPES else {"description": str(given)}


def _informal(given: Any) -> Any:
    """Keeps only what is safe to check an answer against. The rest becomes words."""
    if isinstance(given, list):
        is_choice = len(given) > 1 and not any(isinstance(item, dict | list) for item in given)
        return given if is_choice else f"A list like {as_text(given)}"
    if not isinstance(given, dict):
        return str(given)
    if not given.keys() & {"type", "description", "name", "anyOf", *_CHOICES}:
        return f"An object like {as_text(given)}"
    kind = _TYPES.get(str(given.get("type")))
    choices = next((given[key] for key in _CHOICES if isinstance(given.get(key), list)), None)
    rest = {
        key: value for key, value in given.items() if key not in ("name", "title", "description", *_CHOICES)
    }
    if kind or choices:
        rest.pop("type", None)
    words = [
        str(given.get("description") or ""),
        ", ".join(f"{key} {as_text(value)}" for key, value in rest.items()),
    ]
    field = {"type": kind, "enum": choices, "description": " ".join(words).strip()}
    if kind == "array" and choices:
        field |= {"enum": None, "items": {"enum": choices}}
    return {key: value for key, value in field.items() if value}
