"""Finds the request and the reply in a record, whatever a logger or a batch wrapped them in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.chats.chat_row import is_messages
from rollbook.backend.formats.shapes import responses
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.llm.codec import without
from rollbook.db.records import Json

Api = Literal["chat", "responses", "messages", "gemini", "langchain"]

NEMO_GYM = "responses_create_params"
ECHOED = ("instructions", "tools", "previous_response_id", "conversation", "prompt", "text")
"""A Response repeats these of its request."""
_REQUESTS = ("request", "request_body", "body", "params", "values", "channel_values")
# Other formats have these too, so they hold a request only beside a reply.
_LOOSE_REQUESTS = ("input", "inputs", "kwargs")
_REPLIES = ("response", "response_body", "result", "output", "outputs", "completion")
_ENVELOPES = ("body", "json", "message")


@dataclass
class Body:
    api: Api
    fields: Json
    key: str = ""
    """The record's field that holds it. Empty where its fields are the record's own."""
    envelope: Json | None = None
    """What stands beside it in that field, such as an HTTP status."""


@dataclass
class Call:
    request: Body | None
    reply: Body | None

    @property
    def api(self) -> Api | None:
        body = self.reply or self.request
        return body.api if body else None


def find_call(record: Json) -> Call:
    reply = _find(record, _REPLIES, reply_api)
    if isinstance(params := literal(record.get(NEMO_GYM)), dict):  # Its input may be empty.
        return Call(Body("responses", params, NEMO_GYM), reply)
    request = _find(record, (*_REQUESTS, *_LOOSE_REQUESTS) if reply else _REQUESTS, _request_api)
    return Call(request, reply)


def _find(record: Json, keys: tuple[str, ...], api_of: Callable[[Json], Api | None]) -> Body | None:
    if api := api_of(record):
        return Body(api, record)
    for key in keys:
        held = as_object(literal(record.get(key)))
        if api := api_of(held):
            return Body(api, held, key)
        for inner_key in _ENVELOPES:
            inner = as_object(literal(held.get(inner_key)))
            if api := api_of(inner):
                return Body(api, inner, key, without(held, inner_key))
    return None


def _request_api(body: Json) -> Api | None:
    """Anthropic's requests count as the chat API's, since one reader of messages takes both."""
    if isinstance(literal(body.get("messages")), list):
        return "chat"
    contents = literal(body.get("contents"))
    first = contents[0] if as_list(contents) else contents
    if "parts" in as_object(first) or (isinstance(first, str) and "model" in body):
        return "gemini"
    given = body.get("input")
    if is_messages(unbatched(given)) and not is_messages(given):
        return "chat"
    if isinstance(given, str) and isinstance(literal(given), dict) and _request_api(literal(given)):
        return None  # It holds a whole request.
    if isinstance(given, str) or is_messages(given) or responses.has_items(as_list(given)):
        return "responses"
    return None


def unbatched(given: Any) -> Any:
    """LangChain logs a call as a batch of one."""
    return given[0] if isinstance(given, list) and len(given) == 1 and isinstance(given[0], list) else given


def reply_api(body: Json) -> Api | None:
    generations = as_list(unbatched(body.get("generations")))
    if any(isinstance(as_object(each).get("message"), dict) for each in generations):
        return "langchain"
    if any(isinstance(as_object(choice).get("message"), dict) for choice in as_list(body.get("choices"))):
        return "chat"
    if body.get("object") == "response" or responses.has_items(as_list(body.get("output"))):
        return "responses"
    if body.get("type") == "message" and "stop_reason" in body and "content" in body:
        return "messages"
    for candidate in map(as_object, as_list(body.get("candidates"))):
        if "parts" in as_object(candidate.get("content")) or "finishReason" in candidate:
            return "gemini"
        if "finish_reason" in candidate and "safety_ratings" in candidate:
            return "gemini"
    return "gemini" if body.get("promptFeedback") or as_object(body.get("prompt_feedback")) else None


def failure_in(record: Json) -> Any:
    """The error of a call that got no reply."""
    holders = [record]
    for key in _REPLIES:
        held = as_object(literal(record.get(key)))
        holders += [as_object(literal(held.get("body"))), held]
    for holder in holders:
        if error := holder.get("error"):
            return as_object(error).get("error") or error
        if isinstance(holder.get("status_code"), int) and holder["status_code"] >= 400:
            return f"HTTP {holder['status_code']}"
    end = as_object(record.get("result")).get("type")
    if "custom_id" in record and end in ("canceled", "expired"):
        return f"the batch's request is {end}"
    # A batch on Vertex leaves the status empty where all went well.
    return record.get("status") if "processed_time" in record else None
