"""Structured output: asking for a schema, reading what a request asked for, and learning which models cannot give one."""

import threading
from collections import Counter

from rollbook.backend.core.json_values import as_object, without_nulls
from rollbook.backend.jobs.waiting import notify
from rollbook.backend.llm.codec import Api, read_arguments
from rollbook.backend.llm.registry import CODECS
from rollbook.backend.llm.unread import built_in_use, named
from rollbook.db.records import Json, Unread

_OWN_FORMATS = ("response_format", "output_format")
_FREE_FORMS = ("text", "auto", "None")
# These are the fields of vLLM, SGLang and llama.cpp.
_SCHEMAS = ("guided_json", "json_schema")
_OTHER_FORMS = (
    "grammar",
    "regex",
    "ebnf",
    "guided_grammar",
    "guided_regex",
    "guided_choice",
    "guided_structural_tag",
)
_STRIKES = 2
"""A server's fault may be a passing one, so it takes this many to give the schema up. One refusal is enough."""


def strict_object(fields: Json) -> Json:
    """Returns an object's schema as strict mode wants it: every field is required, and no other is allowed."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def schema_fields(schema: Json, api: Api, sampling: Json) -> Json:
    """Returns the fields that ask for the schema, or none where the user has set a format, or a null for it."""
    if any(name in sampling for name in _OWN_FORMATS):
        return {}
    fields = {}
    for name, asked in CODECS[api].schema_fields(schema).items():
        given = sampling.get(name, {})
        if not isinstance(given, dict) or given.keys() & asked.keys():
            return {}
        # The same object holds other settings, such as the verbosity or the effort.
        fields[name] = given | asked
    return fields


def read_constraints(fields: Json) -> tuple[Json | None, list[Unread]]:
    """Returns the JSON Schema that a request holds its reply to, and what else shaped the reply unseen."""
    fields = fields | as_object(fields.get("extra_body"))
    guided = as_object(fields.get("structured_outputs"))
    fields |= {f"guided_{key}": value for key, value in without_nulls(guided).items()}
    formats = {key: as_object(fields.get(key)).get("format") for key in ("text", "output_config")}
    formats |= {"response_format": fields.get("response_format")}
    formats |= {"output_format": as_object(fields.get("output_format"))}
    formats |= {key: {"schema": fields[key]} for key in _SCHEMAS if fields.get(key)}
    if fields.get("guided_json_object"):
        formats["guided_json_object"] = {"type": "json_object"}
    formats |= {key: {"type": key} for key in _OTHER_FORMS if fields.get(key)}
    schema, unread = None, []
    for key, asked in formats.items():
        if not asked or as_object(asked).get("type", asked) in _FREE_FORMS:
            continue
        if found := _schema_in(as_object(read_arguments(asked))):
            schema = found
        else:
            what = f"the form that a reply was held to ({named(key)})"
            unread.append(Unread(what=what, value=fields[key], needed=True))
    if isinstance(fields.get("web_search_options"), dict):
        unread.append(built_in_use("web_search_options", fields["web_search_options"]))
    return schema, unread


def _schema_in(asked: Json) -> Json:
    inner = as_object(asked.get("json_schema")) or asked
    if schema := as_object(read_arguments(inner.get("schema"))):
        return without_nulls({"description": inner.get("description")}) | schema
    if asked.get("type") == "json_object":
        return {"type": "object"}
    return inner if "properties" in inner else {}  # Tracers log the schema alone.


class SchemaSupport:
    """What is known of whether each model of an endpoint takes a schema. Several threads may share it."""

    def __init__(self) -> None:
        self._taken_by: set[str] = set()
        self._strikes: Counter[str] = Counter()
        self._lock = threading.Lock()

    def is_worth_asking(self, model: str) -> bool:
        return model in self._taken_by or self._strikes[model] < _STRIKES

    def note_taken(self, model: str) -> None:
        self._taken_by.add(model)

    def note_only_without(self, model: str, *, was_refused: bool) -> None:
        """Records that a request failed with its schema, and was answered without."""
        with self._lock:
            was_asked = self.is_worth_asking(model)
            self._strikes[model] += _STRIKES if was_refused else 1
            if was_asked and not self.is_worth_asking(model):
                notify(f"{model} does not give structured output, so only the prompt asks it for JSON.")
