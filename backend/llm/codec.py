"""What the codec of a model API does, and what all three share."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from rollbook.backend.core.json_values import as_object, without_nulls
from rollbook.backend.core.policy import PolicyError
from rollbook.db.jsontext import as_text, as_written, decode
from rollbook.db.records import Json, Message, Tool, ToolCall

Api = Literal["chat", "responses", "messages"]
Role = Literal["system", "user", "assistant", "tool"]

REFUSED = "the model refused"
FILTERED = "the provider's filter stopped it"
BROKEN_OFF = "the provider broke it off"
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
"""The names under which a request limits the tokens of its reply."""


@dataclass
class Request:
    model: str
    messages: list[Message]
    """With the system prompt, wherever the API puts it."""
    tools: list[Tool] = field(default_factory=list)
    fields: Json = field(default_factory=dict)
    """The rest of the body, under the API's own names."""
    goes_on: bool = False
    """Whether the next request will begin with all of this one."""


@dataclass
class Reply:
    message: Message
    """Its `meta` has `prompt_tokens`, `completion_tokens` and `finish_reason`, as the chat API names them.

    One that the token limit cut has the reason "length", and a loop that the server stopped "repetition". Any
    other that must not be played or trained on says why in `unusable`.
    """
    id: str = ""
    model: str = ""
    fault: str = ""
    """Why the provider broke off, where asking again may help."""
    item_ids: list[str] = field(default_factory=list)
    """The ids by which a later request may refer to its parts."""


class CacheUse(NamedTuple):
    """How many of a prompt's tokens came from the provider's cache, and how many went into it."""

    read: int
    written: int

    @classmethod
    def of(cls, read: object, written: object) -> "CacheUse":
        return cls(*(count if isinstance(count, int) and is_count(count) else 0 for count in (read, written)))


class Codec(Protocol):
    """A module that writes and reads one API's bodies. It sends nothing, and takes JSON of any shape.

    It keeps opaque state in `provider_state` under the API's name, and writes back only its own.
    """

    PATH: str

    def request_fields(self, sampling: Json) -> Json:
        """Sampling fields under this API's names, with those that it needs. A null stays a null."""

    def schema_fields(self, schema: Json) -> Json:
        """The fields that ask for a reply which fits this JSON Schema."""

    def write_request(self, request: Request) -> Json: ...

    def read_request(self, body: Json) -> Request:
        """Leaves the tools out, since `formats/shapes` reads those of every API."""

    def read_reply(self, body: Json) -> Reply:
        """Raises `PolicyError` for a body that is no reply of this API."""

    def read_ending(self, body: Json) -> tuple[Json, str]:
        """Returns what a reply took and how it ended, as `Reply` has them: its message's `meta`, and its fault."""

    def read_cache_use(self, body: Json) -> CacheUse: ...


def reply_limits(fields: Json) -> list[int]:
    """Returns the limits that a request's fields put on its reply's tokens, under any API's name."""
    return [fields[name] for name in LIMIT_FIELDS if is_count(fields.get(name))]


def state_of(holder: Message | ToolCall, api: Api) -> Json:
    return as_object(holder.provider_state.get(api))


def as_state(api: Api, state: Json) -> Json:
    kept = without_nulls(state)
    return {api: kept} if kept else {}


def without(given: Json, *keys: str) -> Json:
    return {key: value for key, value in given.items() if key not in keys}


def renamed(fields: Json, names: dict[str, str]) -> Json:
    return {names.get(name, name): value for name, value in fields.items()}


def as_string(value: Any) -> str:
    if value is None:
        return ""
    return as_written(value)


def read_arguments(given: Any) -> Json | str:
    """A call's arguments as an object, or as the text that was given when that is no JSON object."""
    try:
        parsed = decode(given) if given and isinstance(given, str) else given or {}
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else as_string(given)


def object_schema(tool: Tool) -> Json:
    """The newer APIs refuse a schema that does not say it is an object's."""
    if "type" in tool.parameters:
        return tool.parameters
    return {"type": "object", "properties": {}} | tool.parameters


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**32


def token_counts(prompt: Any, completion: Any, total: Any = None) -> Json:
    # xAI counts reasoning in the total alone.
    if is_count(prompt) and is_count(total):
        completion = max(completion if is_count(completion) else 0, total - prompt)
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    return {name: count for name, count in counts.items() if is_count(count)}


def as_reply(body: Json, message: Message, ending: tuple[Json, str]) -> Reply:
    facts, fault = ending
    message.meta |= facts
    return Reply(message, as_string(body.get("id")), as_string(body.get("model")), fault)


def not_a_reply(kind: str, body: Json) -> PolicyError:
    return PolicyError(
        f"The endpoint's answer is no {kind}: {as_text(body)[:200]}. Check which API the endpoint has."
    )
