"""Messages of any API or framework. Every key is read, kept as bookkeeping, or kept and named as unread."""

from collections.abc import Collection
from itertools import groupby
from typing import Any

from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes import langchain, responses
from rollbook.backend.formats.shapes.calls import chat_call
from rollbook.backend.formats.shapes.content import read_content
from rollbook.backend.formats.shapes.images import image_url
from rollbook.backend.formats.shapes.values import first_given, is_blank, parsed, parsed_list
from rollbook.backend.llm import chat_api, responses_api
from rollbook.backend.llm.codec import Role, as_string
from rollbook.backend.llm.parts import split_reasoning
from rollbook.backend.llm.unread import FLAGS, may_be_mask, named, unknown_part
from rollbook.db.records import Image, Json, Message, Unread
from rollbook.db.records.findings import cut_off_reason

ROLES: dict[str, Role] = {
    **chat_api.ROLES,
    "human": "user",
    **dict.fromkeys(("gpt", "model", "ai", "bot", "chatgpt"), "assistant"),
    **dict.fromkeys(("observation", "ipython", "tool_response", "function_response"), "tool"),
}
_CALLING_ROLES = ("function_call", "tool_call")
_CONTENTS = ("content", "parts", "value", "text")
_TRAINED = ("weight", "loss_weight", "loss_mask", "step_loss_mask", "loss", "train", "training", "trainable")
_BOOKKEEPING = frozenset(
    (
        *("id", "uuid", "index", "type", "status", "timestamp", "created_at", "model", "provider"),
        *("usage", "cost", "finish_reason", "stop_reason", "stop_sequence", "logprobs", "cache_control"),
        *("metadata", "meta", "parsed", "container", "stop_details", "context_management"),
        "reasoning_signature",
    )
)


def read_messages(given: Any, name: str = "messages", known: Collection[str] = ()) -> list[Message]:
    """`known` has the keys that are mere bookkeeping in the caller's format. They too are kept in `meta`."""
    given = parsed(given, name)
    if not isinstance(given, list):
        raise BadRecord(f"'{name}' must be a list of messages, not {shown(given)}")
    if responses.has_items(given):
        return _read_items(given, name, known)
    return [said for number, item in enumerate(given, 1) for said in read_numbered(item, number, name, known)]


def _read_items(items: list[Any], name: str, known: Collection[str]) -> list[Message]:
    messages: list[Message] = []
    for is_turn, run in groupby(enumerate(items, 1), lambda found: responses.is_the_models(found[1])):
        if is_turn:
            messages.append(responses.read_turn([item for _, item in run]))
            continue
        for number, item in run:
            said = responses_api.as_chat_message(item) if isinstance(item, dict) else item
            if isinstance(said, dict) and "type" in said and "role" not in said:
                messages.append(Message(role="user", unread=[unknown_part(said)]))
            else:
                messages += read_numbered(said, number, name, (*known, *responses.BOOKKEEPING))
    return messages


def read_numbered(item: Any, number: int, name: str, known: Collection[str]) -> list[Message]:
    try:
        return read_message(item, known)
    except BadRecord as fault:
        raise BadRecord(f"message {number} of '{name}': {fault}") from None


def read_message(given: Any, known: Collection[str] = ()) -> list[Message]:
    """One message, after any tool results that came as parts of its content."""
    if not isinstance(given, dict):
        raise BadRecord(f"a message must be an object, not {shown(given)}")
    rest = _in_common_shape(given)
    said_by = rest.pop("role", None)
    role = str(said_by).strip().lower()
    content = rest.pop(first_given(rest, _CONTENTS) or "content", None)
    if role in _CALLING_ROLES:
        messages = [_calling_turn(content)]
    elif role in ROLES and isinstance(content, str):
        messages = [Message(role=ROLES[role], content=content)]
    elif role in ROLES:
        messages = read_content(ROLES[role], content)
    else:
        raise BadRecord(f"the role must be system, user, assistant or tool, not {shown(said_by)}")
    message = messages[-1]
    if rest or "think>" in message.content:
        _read_keys(message, rest)
        _keep_rest(message, rest, known)
    return messages


def _in_common_shape(given: Json) -> Json:
    """A copy, from which each key is taken as it is read."""
    if "role" in given:
        return dict(given)
    if common := langchain.common_message(given):
        return common
    fields = {key.lower(): value for key, value in given.items()}
    if "role" not in fields:
        # Gemini leaves the role out of a lone question.
        fields["role"] = fields.pop("from", "user" if "parts" in fields else None)
    return fields


def _calling_turn(content: Any) -> Message:
    """LLaMA-Factory and ms-swift give calls a role of their own."""
    reasoning, text = split_reasoning(content) if isinstance(content, str) else ("", content)
    message, calls = Message(role="assistant", reasoning=reasoning), parsed(text, "function_call")
    for call in calls if isinstance(calls, list) else [calls]:
        chat_api.add_call(message, chat_call(call))
    return message


def _read_keys(message: Message, rest: Json) -> None:
    calls = parsed_list(rest.pop("tool_calls", None), "tool_calls")
    if not calls and rest.get("function_call"):
        calls = [rest.pop("function_call")]
    in_content = list(message.tool_calls)
    for call in calls:
        chat_api.add_call(message, chat_call(call))
        if message.tool_calls[-1] in in_content:  # LangChain has a call in both places.
            message.tool_calls.pop()
    chat_api.take_keys(message, rest)
    if isinstance(rest.get("images"), list):
        message.images += [Image(url=image_url(image)) for image in rest.pop("images")]
    _read_mask(message, rest)
    if message.role == "tool":
        _read_failure(message, rest)
    elif message.role == "assistant" and cut_off_reason(rest) == "refusal":
        message.masked = True


def _read_mask(message: Message, rest: Json) -> None:
    for key in (*_TRAINED, "masked"):
        if key in rest and (flag := FLAGS.get(str(rest[key]).strip().lower())) is not None:
            trained = not flag if key == "masked" else flag
            if message.role == "assistant":
                message.masked = message.masked or not trained
            # No format trains on the other roles, so a record that asks for that is named.
            if message.role == "assistant" or not trained or key == "masked":
                del rest[key]


def _read_failure(message: Message, rest: Json) -> None:
    for key in ("is_error", "isError", "error", "failed"):
        if isinstance(rest.get(key), bool):
            message.failed = rest.pop(key) or bool(message.failed)
    if rest.get("status") in ("error", "failed", "success"):
        message.failed = rest["status"] != "success"
    if rest.get("error"):
        message.failed = True
        if not message.content:
            message.content = as_string(rest.pop("error"))


def _keep_rest(message: Message, rest: Json, known: Collection[str]) -> None:
    for key, value in rest.items():
        if is_blank(value):
            continue
        message.meta[key] = value
        if key not in _BOOKKEEPING and key not in known:
            message.unread.append(
                Unread(what=f"the key {named(key)} on a message", needed=_is_needed(message, key, value))
            )


def _is_needed(message: Message, key: str, value: Any) -> bool:
    """Whether it may be the message's text or its mask."""
    if message.role == "assistant" and may_be_mask(key, value):
        return True
    is_empty = not (message.content or message.tool_calls or message.images)
    return is_empty and isinstance(value, str | list | dict)
