"""What a span's attributes and events mean, in OpenTelemetry's GenAI conventions and in OpenInference's."""

import re
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.reader import rest_of
from rollbook.backend.formats.shapes.values import first_value, is_blank, literal
from rollbook.backend.formats.traces.payloads import read_calls
from rollbook.backend.formats.traces.spans import Evaluation, Kind, Span, text_of
from rollbook.db.records import Json, Unread

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(
        ("llm", "chat", "generate_content", "text_completion", "completion", "generation"), "model"
    ),
    **dict.fromkeys(("ai.generatetext.dogenerate", "ai.streamtext.dostream"), "model"),
    **dict.fromkeys(("ai.generateobject.dogenerate", "ai.streamobject.dostream"), "model"),
    **dict.fromkeys(("tool", "execute_tool", "ai.toolcall"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
}
_KIND = (
    *("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"),
    *("langfuse.observation.type", "ai.operationId"),
)
_SESSION = ("gen_ai.conversation.id", "session.id", "traceloop.association.properties.session_id")
_MODEL = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "ai.model.id")
_INPUT = ("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt")
_OUTPUT = ("gen_ai.output.messages", "gen_ai.completion", "ai.response.object")
_PROMPT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_REPLY_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_FINISH = ("gen_ai.response.finish_reasons", "llm.finish_reason")
_FLAT = re.compile(
    r"(llm\.(?:input_messages|output_messages|tools|request\.functions)|gen_ai\.(?:prompt|completion))\.([0-9]{1,9}\..{1,200})"
)
_INDEX = re.compile(r"[0-9]{1,9}")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_DETAILS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")


def interpret(span: Span, events: list[Json], dropped: bool) -> None:
    """Fills a span from its record's `attributes`. Each event has a `name`, `attributes` and perhaps a `body`."""
    span.record["attributes"], has_gap = _nested(span.record["attributes"])
    attributes: Json = {}
    for event in events:
        if event["name"] in _DETAILS:
            attributes |= event["attributes"] | as_object(event.get("body"))
        elif event["name"] == "gen_ai.evaluation.result":
            span.evaluations.append(_evaluation(event["attributes"]))
    attributes |= span.record["attributes"]
    told, chosen = _from_events(events)
    given = _openinference(attributes.get("llm.input_messages")) or first_value(attributes, *_INPUT) or told
    kinds = [text_of(attributes[key]).lower() for key in _KIND if key in attributes]
    model = first_value(attributes, *_MODEL)
    # Tracers also make up names of their own for the operation.
    is_call = (given and model and (chosen or _output(attributes))) if kinds else (given or model)
    unnamed: Kind = "model" if is_call else "other"
    span.kind = next((_KINDS[kind] for kind in kinds if kind in _KINDS), unnamed)
    span.session = text_of(first_value(attributes, *_SESSION))
    span.error = span.error or text_of(attributes.get("error.type"))
    span.response_id = text_of(attributes.get("gen_ai.response.id"))
    span.tool_name = text_of(
        first_value(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    )
    span.tool_call_id = text_of(
        first_value(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
    )
    if span.kind != "model":
        return
    calls = read_calls(
        given or first_value(attributes, "input.value", "langfuse.observation.input"),
        _output(attributes)
        or chosen
        or first_value(attributes, "output.value", "langfuse.observation.output"),
        as_object(literal(attributes.get("llm.invocation_parameters"))) | settings_in(attributes),
        system=attributes.get("gen_ai.system_instructions"),
        tools=tools_in(attributes),
    )
    for call in calls if dropped or has_gap else ():
        call.unread.append(Unread(what="attributes that the tracer dropped at its limit", needed=True))
    tokens = first_value(attributes, *_PROMPT_TOKENS), first_value(attributes, *_REPLY_TOKENS)
    span.set_calls(calls, model, tokens, first_value(attributes, *_FINISH))


def _nested(attributes: Json) -> tuple[Json, bool]:
    """With flat keys such as `gen_ai.prompt.0.role` made into lists, and whether an index is missing."""
    plain: Json = {}
    trees: Json = {}
    for key, value in attributes.items():
        flat = _FLAT.fullmatch(key)
        if not flat or not _place(trees.setdefault(flat[1], {}), flat[2].split("."), value):
            plain[key] = value
    gaps: list[Json] = []
    return plain | {key: _listed(tree, gaps) for key, tree in trees.items()}, bool(gaps)


def _place(tree: Any, path: list[str], value: Any) -> bool:
    for name in path[:-1]:
        if not isinstance(tree := tree.setdefault(name, {}), dict):
            return False
    return tree.setdefault(path[-1], value) is value


def _listed(tree: Any, gaps: list[Json]) -> Any:
    if not isinstance(tree, dict) or not tree:
        return tree
    if not all(map(_INDEX.fullmatch, tree)):
        return {key: _listed(item, gaps) for key, item in tree.items()}
    if max(map(int, tree)) >= len(tree):
        gaps.append(tree)
    return [_listed(tree[key], gaps) for key in sorted(tree, key=int)]


def _lifted(item: Any, wrapper: str) -> Json:
    """OpenInference wraps each item of a list in a key that names its kind."""
    fields = as_object(item)
    inner = fields.get(wrapper)
    return rest_of(fields, wrapper) | inner if isinstance(inner, dict) else dict(fields)


def _openinference(items: Any) -> list[Json]:
    messages = [_lifted(item, "message") for item in as_list(literal(items))]
    for message in messages:
        if parts := [_part(part) for part in as_list(message.pop("contents", None))]:
            said = message.get("content")
            is_new = not is_blank(said) and all(part.get("text") != said for part in parts)
            message["content"] = [*parts, said] if is_new else parts
        if calls := as_list(message.get("tool_calls")):
            message["tool_calls"] = [_lifted(call, "tool_call") for call in calls]
        if "function_call_name" in message:
            name = message.pop("function_call_name")
            arguments = message.pop("function_call_arguments_json", None)
            message["function_call"] = {"name": name, "arguments": arguments}
        if message.get("role") == "user" and message.get("tool_call_id"):  # As in Anthropic's API.
            message["role"] = "tool"
    return messages


def _part(item: Any) -> Json:
    part = _lifted(item, "message_content")
    return _lifted(part, "tool_call") | {"type": "tool_call"} if "tool_call" in part else part


def _output(attributes: Json) -> Any:
    given = _openinference(attributes.get("llm.output_messages")) or first_value(attributes, *_OUTPUT)
    if isinstance(given, list):
        return [{"role": "assistant"} | item if isinstance(item, dict) else item for item in given]
    text, calls = attributes.get("ai.response.text"), attributes.get("ai.response.toolCalls")
    return given or ({"role": "assistant", "content": text, "tool_calls": calls} if text or calls else None)


def settings_in(attributes: Json) -> Json:
    """Returns the fields of a request that have attributes of their own, under the APIs' names."""
    asked = as_object(literal(attributes.get("model_request_parameters")))  # Pydantic AI's.
    native = as_object(asked.get("output_object")) if asked.get("output_mode") == "native" else {}
    found = {
        "n": attributes.get("gen_ai.request.choice.count"),
        "json_schema": native.get("json_schema") or attributes.get("gen_ai.request.structured_output_schema"),
        "response_format": attributes.get("response_format"),
    }
    return rest_of(found)


def tools_in(attributes: Json) -> Any:
    offered = as_object(literal(attributes.get("model_request_parameters")))  # Pydantic AI's.
    if functions := as_list(offered.get("function_tools")) + as_list(offered.get("output_tools")):
        keys = ("name", "description", "parameters_json_schema")
        return [{key: as_object(function).get(key) for key in keys} for function in functions]
    listed = [_lifted(item, "tool").get("json_schema", item) for item in as_list(attributes.get("llm.tools"))]
    return listed or first_value(
        attributes, "gen_ai.tool.definitions", "llm.request.functions", "ai.prompt.tools"
    )


def _from_events(events: list[Json]) -> tuple[list[Json], list[Json]]:
    """The older conventions have an event for each message, and one for each choice."""
    told, chosen = [], []
    for event in events:
        body = literal(event.get("body") or event["attributes"].get("gen_ai.event.content"))
        fields = as_object(body) or {
            key: literal(value) for key, value in event["attributes"].items() if "." not in key
        }
        if role := _MESSAGE_EVENT.fullmatch(event["name"]):
            answers = {"tool_call_id": fields.get("id")} if role[1] == "tool" else {}
            told.append({"role": role[1]} | answers | fields)
        elif event["name"] == "gen_ai.choice":
            said = fields.get("message")
            message = said if isinstance(said, dict) else {"content": said}
            chosen.append({"role": "assistant"} | rest_of(fields, "message") | message)
    # Without the opt-in, the events are still sent, with no text.
    return (told, chosen) if any(message.get("content") for message in told) else ([], [])


def _evaluation(attributes: Json) -> Evaluation:
    return Evaluation(
        text_of(attributes.get("gen_ai.evaluation.name")) or "evaluation",
        attributes.get("gen_ai.evaluation.score.value"),
        text_of(first_value(attributes, "gen_ai.evaluation.explanation", "gen_ai.evaluation.score.label")),
        text_of(attributes.get("gen_ai.response.id")),
    )
