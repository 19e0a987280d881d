"""Reads the actions out of a model's reply. It never guesses one."""

import re
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from referencing import Registry

from rollbook.backend.core.actions import ends_with_text, legal_actions, main_field, reply_field, resolve
from rollbook.backend.core.answer_marks import Mark, marks_in
from rollbook.backend.core.fields import key_text
from rollbook.backend.core.json_in_text import objects_in
from rollbook.backend.core.reply_parts import sentences
from rollbook.backend.core.template import Template
from rollbook.backend.llm.choices import as_legal, as_listed, with_listed_choices
from rollbook.backend.llm.codec import as_string
from rollbook.db.jsontext import as_text, decode, decode_own, encode, snapshot
from rollbook.db.records import Json, Message, ToolCall
from rollbook.db.records.findings import was_cut_off

_FENCED = re.compile(r"^[ \t]*(`{3,})([^`\n]*)\n(.*?)\n?[ \t]*\1[ \t]*$", re.S | re.M)
# What is left of a call when the endpoint does not parse its model's markup.
_CALL_MARKUP = re.compile(r"<tool_call>|<function[=_ ]|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call")
_CALL_NAME = re.compile(r'\{\s*"(tool_name|name|type)"\s*:|"arguments"\s*:')


class Unreadable(Exception):
    """Why a reply gives no action or verdict, in words for the model."""


def need_whole(reply: Message) -> None:
    """Raises `Unreadable` for a reply that was refused, filtered or cut off."""
    if why := reply.meta.get("unusable"):
        raise Unreadable(f"Your reply could not be used: {why}.")
    if was_cut_off(reply):
        raise Unreadable("Your reply was cut off. Be shorter.")


def read_actions(template: Template, reply: Message, observation: Json) -> list[Json]:
    """One action, or in a tool-style environment one for each call."""
    need_whole(reply)
    if _is_final_answer(template, reply):
        return [{reply_field(template.spec): reply.content.strip()}]
    if template.form == "text":
        raise Unreadable("There are no tools." if reply.tool_calls else "Your reply was empty.")
    if template.form == "tool":
        calls = reply.tool_calls or [_call_in_text(reply.content)]
        return [_tool_action(template, call) for call in calls]
    if len(reply.tool_calls) > 1:
        raise Unreadable("You made several calls, but one move is taken at a time.")
    action = _arguments(reply.tool_calls[0]) if reply.tool_calls else _action_in_text(template, reply.content)
    action = {name: value for name, value in action.items() if value is not None}
    action = _validated(action, template.action_schema)
    legal = legal_actions(template.spec.action_schema, observation)
    if legal and not _holds_legal_move(template, action, legal):
        move = as_legal(action, [template.named(each) for each in legal])
        if move is None:
            raise Unreadable(f"{as_text(action)} is not one of the legal actions.")
        action = move
    return [_unnamed(template, action)]


def _takes_free_text(template: Template) -> bool:
    schema = template.field_schema
    return template.form == "value" and schema.get("type") == "string" and "enum" not in schema


def _holds_legal_move(template: Template, action: Json, legal: list[Json]) -> bool:
    """Where the text of a move is JSON, the list of legal ones may name only its verb."""
    if not _takes_free_text(template):
        return False
    text = action.get(template.field, "")
    found, start, end = _last_object(text)
    if found is None or text[start:end] != text:
        return False
    return any({template.field: value} in legal for value in found.values())


def _is_final_answer(template: Template, reply: Message) -> bool:
    """Text that tries to be a call or a program is none, however broken it is."""
    text = reply.content
    if reply.tool_calls or not text.strip() or not ends_with_text(template.spec):
        return False
    if template.form not in ("code", "tool"):
        return template.form == "text"
    if template.form == "code":
        return "```" not in text and "<answer>" not in text
    if text.strip("` \n").startswith(tuple(f"{tool.name}(" for tool in template.tools)):
        return False
    named = [tool.name for tool in template.tools if f'"{tool.name}"' in text]
    return not (_CALL_MARKUP.search(text) or (named and _CALL_NAME.search(text)))


def _unnamed(template: Template, action: Json) -> Json:
    if not (names := template.profile.action_names):
        return action
    _, schema = main_field(template.spec.action_schema) or ("", {})
    values = {key_text(value): value for value in schema["enum"]}
    key = next(key for key, name in names.items() if name == action[template.field])
    return action | {template.field: values[key]}


def _action_in_text(template: Template, text: str) -> Json:
    if not text.strip():
        raise Unreadable("Your reply was empty.")
    if template.profile.answer == "text":
        return {template.field: _value(text.strip(), template.field_schema, marked=True)}
    mark = _commitment(template, text)
    if mark and mark.kind != "tags":
        return {template.field: _value(mark.text, template.field_schema, marked=True)}
    body = mark.text if mark else text.strip()
    blocks = [(found[2].strip().lower(), found[3]) for found in _FENCED.finditer(body)]
    if template.form == "code" and (
        code := [block for kind, block in blocks if kind in ("", "py", "python")]
    ):
        return {template.field: code[-1]}
    if blocks and template.form != "code":
        body = blocks[-1][1].strip()
    if _takes_free_text(template):
        return _text_action(template, body, marked=mark is not None)
    found, _, _ = _last_object(body)
    if found is not None and (template.form == "json" or template.field in found):
        return found
    if template.form == "json":
        raise Unreadable("No JSON object was found in your reply.")
    return {template.field: _value(body, template.field_schema, marked=mark is not None)}


def _commitment(template: Template, text: str) -> Mark | None:
    """Returns the last mark that can hold this environment's action."""
    if template.form != "value" and "<answer>" not in text:
        return None  # Only tags can hold an object or a program, so the text need not be searched.
    marks = [mark for mark in marks_in(text) if mark.kind == "tags" or template.form == "value"]
    usual = "box" if template.profile.answer == "boxed" else "tags"
    # Beside the mark that was asked for, another kind is part of the working.
    kind = usual if any(mark.kind == usual for mark in marks) else {"box": "tags", "tags": "box"}[usual]
    found = None
    for mark in marks:
        if mark.kind == kind:
            found = mark
        elif mark.kind == "label":
            found = _labelled(template, text, mark, is_revision=found is not None) or found
    if found and found.kind == "box" and not found.text:
        raise Unreadable("Your last \\boxed{} is empty or not closed.")
    if found and len(found.parts) > 1 and (found.hedges or found.kind == "tags"):
        raise Unreadable("Your reply holds several different answers.")
    return found


def _labelled(template: Template, text: str, mark: Mark, is_revision: bool) -> Mark | None:
    """Words after a label are an action only if they are just one, or if they are called final after another."""
    said = (sentences(mark.text) or [""])[0].strip("*` ").removesuffix(".").strip("*` ")
    if not said or "\\boxed" in mark.text or "<answer>" in mark.text:
        return None
    if _takes_free_text(template):
        is_final = "final" in text[max(0, mark.start - 6) : mark.end].lower()
        return mark._replace(parts=(said,)) if is_revision and is_final else None
    try:
        _value(said, template.field_schema, marked=False)
    except Unreadable:
        return None
    return mark._replace(parts=(said,))


def _text_action(template: Template, body: str, marked: bool) -> Json:
    """Some servers want JSON as the text of their one field. So an object that is not the action is that text."""
    found, start, end = _last_object(body)
    if found and template.field in found:
        value = found[template.field]
        fields = resolve(template.action_schema, template.action_schema).get("properties", {})
        if found.keys() <= fields.keys() and not isinstance(value, dict | list):
            return found if value is None else found | {template.field: as_string(value)}
    # An object in the middle of a sentence is only mentioned, unless it names the field.
    ends_its_line = not body[end:].partition("\n")[0].strip(" \r`*.")
    if found and not marked and (ends_its_line or template.field in found):
        return {template.field: body[start:end]}
    return {template.field: _value(body, template.field_schema, marked)}


def _value(text: str, schema: Json, marked: bool) -> Any:
    bare = text.strip(" \n\"'`*.!")
    choices = {str(choice): choice for choice in reversed(schema.get("enum", []))}
    for written in (bare, text):
        if (name := as_listed(written, choices)) in choices:
            return choices[name]
    if schema.get("type") in ("integer", "number", "boolean"):
        try:
            return decode(text.rstrip(".").lower())
        except ValueError:
            pass
    if not marked:
        raise Unreadable("No answer was found in your reply.")
    return text


def _last_object(text: str) -> tuple[Json | None, int, int]:
    """The last whole JSON object in a text, and where it starts and ends."""
    objects = list(objects_in(text))
    if not objects:
        return None, 0, 0
    value, start, end = objects[-1]
    try:
        return dict(snapshot(value)), start, end
    except ValueError:
        return None, 0, 0


def _call_in_text(text: str) -> ToolCall:
    found = _last_object(text)[0] or {}
    name = found.get("tool_name") or found.get("name")
    if not isinstance(name, str) or not isinstance(arguments := found.get("arguments", {}), dict):
        raise Unreadable("Your reply called no tool." if text.strip() else "Your reply was empty.")
    return ToolCall(name=name, arguments=arguments)


def _tool_action(template: Template, call: ToolCall) -> Json:
    tools = {tool.name: tool for tool in template.spec.tools}
    if call.name not in tools:
        raise Unreadable(f"There is no tool '{call.name}'. The tools are: {', '.join(tools)}.")
    arguments = _validated(_arguments(call), tools[call.name].parameters)
    return {"type": "call_tool", "tool_name": call.name, "arguments": arguments}


def _arguments(call: ToolCall) -> Json:
    if isinstance(call.arguments, str):
        raise Unreadable(f"The arguments of {call.name} are not a JSON object.")
    return call.arguments


@lru_cache(256)
def _validator(schema: bytes) -> Draft202012Validator:
    """Making one takes as long as using it."""
    # An empty registry, so that a `$ref` in a server's schema is never fetched.
    return Draft202012Validator(decode_own(schema), registry=Registry())


def _validated(value: Json, schema: Json) -> Json:
    """`value` if it fits the schema, or else with its choices in the schema's case if it then does."""
    validator = _validator(encode(schema))
    if validator.is_valid(value):
        return value
    respelled: Json = with_listed_choices(value, [schema], schema)
    if fault := best_match(validator.iter_errors(respelled)):
        raise Unreadable(f"Your answer does not fit at {fault.json_path}: {fault.message[:300]}.")
    return respelled
