"""The input and the output of a traced model call, which come in the shape of any API or framework."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.calls.bodies import ECHOED, Body, reply_api, unbatched
from rollbook.backend.formats.calls.replies import read_answers
from rollbook.backend.formats.calls.requests import Prompt, as_prompt, take_prefill, with_added_tools
from rollbook.backend.formats.chats.chat_row import is_messages
from rollbook.backend.formats.reader import BadRecord, rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.content import read_system
from rollbook.backend.formats.shapes.gemini import common_tools
from rollbook.backend.formats.shapes.messages import ROLES, read_messages
from rollbook.backend.formats.shapes.responses import split_tools
from rollbook.backend.formats.shapes.unread import note_cut_off
from rollbook.backend.formats.shapes.values import first_object_in, first_value, is_blank, literal
from rollbook.backend.formats.traces.spans import count_of
from rollbook.backend.llm.codec import as_string
from rollbook.backend.stitching.traces import ModelCall
from rollbook.db.records import Json, Message, Unread
from rollbook.db.records.credentials import RAW_INPUT

_HISTORY = ("messages", "contents", "input", "prompt")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_PARTS = ("text", "output_text", "tool_use", "tool_call", "tool-call", "thinking")
_BOOKKEEPING = (
    *("providerOptions", "providerMetadata", "annotations", "response_metadata", "usage_metadata", "example"),
    *("event.name", "gen_ai.system", "gen_ai.message.index"),
)
_ENVELOPE = ("usage", "usage_metadata", "finish_reason", "finishReason", "stop_reason", "tool_calls")
_REDACTED = "__REDACTED__"


def read_calls(
    given: Any, output: Any, settings: Json, *, system: Any = None, tools: Any = None
) -> list[ModelCall]:
    """One for each choice, and none if the input was not recorded. What has no known shape is unread.

    `settings` holds the request's other fields, where the tracer keeps them apart from its input.
    """
    if is_blank(given) or given == _REDACTED:
        return []
    answered = as_object(literal(output))
    api = reply_api(answered)
    echoed = {key: answered.get(key) for key in ECHOED if api == "responses"}
    # Among a tracer's settings, `system` names the provider.
    prompt = _read_input(given, echoed | rest_of(settings, "system"), system)
    request, unread = prompt.messages, prompt.unread
    try:
        if api and api != "langchain":
            answers = read_answers(Body(api, answered))
            replies = [turn for answer in answers for turn in _turns(answer.finish(prompt.schema), 1)]
        else:
            replies = _replies(output, count_of(prompt.fields.get("n")) or 1)
    except BadRecord:
        replies = []
        unread.append(Unread(what="a model call's output, which has no known shape", value=output))
    prefill = take_prefill(request, api, prompt.fields)
    for reply in replies:
        reply.content, reply.reply_schema = prefill + reply.content, prompt.schema
    if _REDACTED in as_string(given) or _REDACTED in as_string(output):
        unread.append(Unread(what="text that the tracer hid as __REDACTED__", needed=True))
    if _lacks_turns(request):
        unread.append(Unread(what="earlier turns, which the trace does not hold", needed=True))
    call = ModelCall(request, replies[0] if replies else None, unread=unread)
    _add_tools(call, literal(tools) or first_value(prompt.fields, "tools", "functions"))
    others = [ModelCall(deepcopy(request), reply, call.tools, unread=list(unread)) for reply in replies[1:]]
    return [call, *others]


def _read_input(given: Any, settings: Json, system: Any) -> Prompt:
    body = literal(given)
    fields = settings | rest_of(as_object(as_object(body).get("config")) | as_object(body))
    if "messages" in fields:  # They are the whole history, so a conversation's name is the caller's own.
        fields.pop("conversation", None)
    try:
        if isinstance(body, dict):
            body = with_added_tools(body)
        history, listed = _without_definitions(_history_in(body) or _as_question(given))
        request = _with_system(_joined(_read(history)), literal(system) or first_value(fields, *_SYSTEM))
    except BadRecord:
        raw = Unread(what=RAW_INPUT, needed=True)
        return Prompt([Message(role="user", content=as_string(given))], fields, [raw])
    fields["tools"] = as_object(body).get("tools") or listed or fields.get("tools")
    return as_prompt(request, fields)


def _with_system(request: list[Message], given: Any) -> list[Message]:
    """A tracer may have put the system prompt among the messages too."""
    system = read_system(as_object(given).get("parts", given))
    told = "".join(said.content for said in request if said.role == "system")
    if "".join(system.content.split()) in "".join(told.split()) and not system.unread:
        return request
    return [system, *request]


def _lacks_turns(request: list[Message]) -> bool:
    """As when the server keeps the history, and a request has only what is new."""
    if any(said.role == "tool" for said in request) and all(said.role != "user" for said in request):
        return True
    return any(
        said.role == "tool" and before.role != "tool" and not before.tool_calls
        for before, said in pairwise([Message(role="system"), *request])
    )


def _history_in(body: Any) -> list[Any] | None:
    if isinstance(body, dict) and not is_messages([body]):
        arguments = as_list(body.get("args"))  # Those of a decorated function.
        body = literal(first_value(body, *_HISTORY) or (arguments[0] if len(arguments) == 1 else None))
        if isinstance(body, str):
            return _as_question(body)
    history = [body] if isinstance(body, dict) else unbatched(body)
    return history if is_messages(history) else None


def _as_question(given: Any) -> list[Json]:
    """Plain text is a prompt. Other data may as well be the arguments of the function that made one."""
    if not isinstance(given, str) or given.lstrip().startswith(("{", "[{", "[[")):
        raise BadRecord("it holds no messages")
    return [{"role": "user", "content": given}]


def _without_definitions(history: list[Any]) -> tuple[list[Any], list[Any]]:
    """Langfuse's LangChain handler appends the tools' definitions to the messages."""
    messages, definitions = [], []
    for item in history:
        fields = as_object(item)
        content = as_object(fields.get("content"))
        defines = "input_schema" in content or (
            content.get("type") == "function" and "name" in as_object(content.get("function", content))
        )
        if fields.get("role") == "tool" and "tool_call_id" not in fields and defines:
            definitions.append(content)
        else:
            messages.append(item)
    return messages, definitions


def _add_tools(call: ModelCall, given: Any) -> None:
    listed = [literal(entry) for entry in (given if isinstance(given, list) else [given]) if entry]
    functions, built_in = split_tools(common_tools(listed))
    call.unread += built_in
    for entry in functions:
        try:
            call.tools += read_tools([entry])
        except BadRecord:
            call.unread.append(Unread(what="the definition of a tool that is no function", value=entry))


def _read(messages: list[Any]) -> list[Message]:
    common = []
    called: set[str] = set()
    for message in messages:
        if isinstance(message, dict) and "role" in message:
            message = _with_images(_with_calls(message))
            role = str(message["role"])
            if role in called and role not in ROLES:  # LangChain.js gives a result its tool's name as a role.
                message = message | {"role": "tool", "name": role}
            for call in map(as_object, as_list(message.get("tool_calls"))):
                called.add(str(as_object(call.get("function", call)).get("name")))
        common.append(message)
    return read_messages(common, known=_BOOKKEEPING)


def _with_calls(message: Json) -> Json:
    """LangChain's handlers put calls under `additional_kwargs`, and Koog puts them in the content."""
    if isinstance(extra := message.get("additional_kwargs"), dict):
        given = {key: value for key, value in message.items() if not is_blank(value) or key == "role"}
        message = extra | rest_of(given, "additional_kwargs") | {"role": message["role"]}
    if listed := as_list(literal(message.get("tool_calls"))):
        # The Vercel AI SDK's bookkeeping stays with the span.
        plain = [
            rest_of(call, *_BOOKKEEPING, "dynamic") if isinstance(call, dict) else call for call in listed
        ]
        return message | {"tool_calls": plain}
    content = message.get("content")
    calls = as_list(literal(content)) if message["role"] in ("assistant", "tool") else []
    if calls and all(as_object(call).keys() == {"id", "type", "function"} for call in calls):
        return rest_of(message, "content") | {"role": "assistant", "tool_calls": calls}
    return message


def _with_images(message: Json) -> Json:
    """OpenTelemetry has `blob` and `uri` parts for media of every kind."""
    if not as_list(message.get("parts")):
        return message
    parts = []
    for part in message["parts"]:
        fields = dict(as_object(part))
        if fields.get("type") in ("blob", "uri") and fields.pop("modality", None) == "image":
            source = fields.pop("content" if fields["type"] == "blob" else "uri", None)
            part = fields | {"type": "image", "url": source}
        parts.append(part)
    return message | {"parts": parts}


def _replies(output: Any, choices: int) -> list[Message]:
    if is_blank(output) or output in ("None", "null"):
        return []
    body = literal(output)
    fields = as_object(body)
    batches = as_list(fields.get("generations"))
    listed = as_list(first_value(fields, "choices", "candidates")) or (as_list(batches[0]) if batches else [])
    said = [first_value(as_object(choice), "message", "content", "text") for choice in listed]
    if said and all(said):
        replies = []
        for choice, content in zip(map(as_object, listed), said, strict=True):
            for reply in _replies(content, 1):
                note_cut_off(reply, choice | as_object(choice.get("generation_info")))
                replies.append(reply)
        return replies
    items = _reply_items(body) or [{"role": "assistant", "content": as_string(output)}]
    replies = _turns(_read(items), choices)
    if replies:
        note_cut_off(replies[-1], fields)
        note_cut_off(replies[-1], as_object(fields.get("response_metadata")))
    return replies


def _turns(read: list[Message], choices: int) -> list[Message]:
    if any(message.role != "assistant" for message in read):
        raise BadRecord("it holds more than the model's turn")
    return read if choices > 1 else _joined(read)


def _reply_items(body: Any) -> list[Any]:
    """Empty where the output is the answer itself, as text or as structured data."""
    fields = as_object(body)
    if is_messages(fields.get("output")):
        return as_list(fields["output"])
    for key in ("message", "content"):
        if is_messages([fields.get(key)]):
            return [fields[key]]
    if fields.keys() >= {"content", "additional_kwargs"}:
        return [{"role": "assistant"} | fields]
    if "role" not in fields and (fields.get("tool_calls") or fields.get("toolCalls")):
        calls = literal(first_value(fields, "tool_calls", "toolCalls"))
        return [{"role": "assistant", "content": first_value(fields, "content", "text"), "tool_calls": calls}]
    items = body if isinstance(body, list) else [body]
    first = first_object_in(items)
    kinds = [as_object(item).get("type") for item in items]
    if "role" not in first and any(kind in _PARTS for kind in kinds):
        return [{"role": "assistant", "content": items}]
    if "toolName" in first:
        return [{"role": "assistant", "tool_calls": items}]
    if fields.keys() & _ENVELOPE and not is_messages(items):
        raise BadRecord("it is a response, with no message in a known place")
    return items if is_messages(items) else []


def _joined(messages: list[Message]) -> list[Message]:
    """Tracers of the Responses API write a turn's reasoning, its text and each of its calls as a message."""
    turns: list[Message] = []
    for message in messages:
        last = turns[-1] if turns else None
        if last is None or not last.role == message.role == "assistant" or (last.content and message.content):
            turns.append(message)
            continue
        last.content += message.content
        last.reasoning += message.reasoning
        last.tool_calls += message.tool_calls
        last.images += message.images
        last.unread += message.unread
        last.meta |= message.meta
    return turns
