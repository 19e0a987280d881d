"""What a model answered. The codecs say how a reply ended and what it took."""

from dataclasses import dataclass, field
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object, without_nulls
from rollbook.backend.core.policy import PolicyError
from rollbook.backend.formats.calls.bodies import Body, unbatched
from rollbook.backend.formats.calls.requests import read_contents
from rollbook.backend.formats.fields import objects_at
from rollbook.backend.formats.log_fields import summed
from rollbook.backend.formats.reader import BadRecord
from rollbook.backend.formats.shapes.gemini import snake_keys
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.unread import note_ending
from rollbook.backend.formats.shapes.values import is_blank
from rollbook.backend.llm import chat_api
from rollbook.backend.llm.codec import BROKEN_OFF, FILTERED, Api, as_string, token_counts, without
from rollbook.backend.llm.registry import CODECS
from rollbook.backend.llm.unread import built_in_use
from rollbook.db.records import Json, Message, Unread

ANSWER_KEYS = {
    "chat": "choices",
    "responses": "output",
    "messages": "content",
    "gemini": "candidates",
    "langchain": "generations",
}

_ADDED_BY_CLIENTS = ("parsed", "provider_specific_fields")
_GEMINI_ENDS = {"": None, "STOP": "stop", "FINISH_REASON_UNSPECIFIED": None, "MAX_TOKENS": "length"}
_GROUNDS = ("grounding_metadata", "url_context_metadata")


@dataclass
class Answer:
    """One of a reply's choices. An agent's server may give several turns and their results as one."""

    messages: list[Message] = field(default_factory=list)
    facts: Json = field(default_factory=dict)
    """As in the `meta` of a codec's reply."""
    error: Any = None

    def finish(self, schema: Json | None) -> list[Message]:
        """Returns the messages that hold anything. The last turn says how it ended, and what it was held to."""
        said = [message for message in self.messages if not _is_empty(message)]
        turns = [message for message in said if message.role == "assistant"]
        if turns:
            turns[-1].meta |= self.facts
            turns[-1].reply_schema = schema
            note_ending(turns[-1])
        return said


def _is_empty(message: Message) -> bool:
    holds = message.content or message.reasoning or message.tool_calls or message.images or message.unread
    return message.role == "assistant" and not holds and not message.meta


def read_answers(reply: Body) -> list[Answer]:
    body = reply.fields
    try:
        if reply.api == "chat":
            choices = {"choices": objects_at(body, "choices")}
            return [_choice(each) for each in chat_api.each_choice(body | choices)]
        if reply.api == "gemini":
            return _candidates(body)
        if reply.api == "langchain":
            generations = {"generations": unbatched(body["generations"])}
            return [_generation(given) for given in objects_at(generations, "generations")]
        if reply.api == "responses":
            messages = _output(body["output"]) if body.get("output") else []
            return [_answer(messages, "responses", body | {"output": []}, body.get("error"))]
        messages = read_messages([{"role": "assistant", "content": body["content"]}], "content")
        return [_answer(messages, "messages", body, body.get("error"))]
    except PolicyError:
        raise BadRecord(f"'{ANSWER_KEYS[reply.api]}' holds no answer") from None


def _answer(messages: list[Message], api: Api, body: Json, error: Any) -> Answer:
    ending, fault = CODECS[api].read_ending(body)
    facts = without_nulls(ending)
    if facts.get("finish_reason") == "stop" and messages and messages[-1].tool_calls:
        facts["finish_reason"] = "tool_calls"
    stopped = facts.get("unusable") if facts.get("unusable") in (FILTERED, BROKEN_OFF) else None
    return Answer(messages, facts, error or fault or stopped)


def _output(given: Any) -> list[Message]:
    if not (isinstance(given, list) and all(items and isinstance(items, list) for items in given)):
        return read_messages(given, "output")
    # Some of NeMo Gym's agents give the whole conversation after each step.
    messages = read_messages(given[-1], "output")
    if changed := [items for items in given if items != given[-1][: len(items)]]:
        what = "an earlier state of the conversation, which the last does not begin with"
        messages[0].unread.append(Unread(what=what, value=changed, needed=True))
    return messages


def _generation(given: Json) -> Answer:
    messages = read_messages([given.get("message")], "generations")
    last = messages[-1]
    usage = as_object(last.meta.get("usage"))
    facts = _rest(given, "message", "type")
    facts |= token_counts(usage.get("input_tokens"), usage.get("output_tokens"))
    if facts.get("text") == last.content:
        del facts["text"]
    about = as_object(given.get("generation_info"))
    if reason := last.meta.get("finish_reason") or about.get("finish_reason"):
        facts["finish_reason"] = reason
    return Answer(messages, facts)


def _choice(body: Json) -> Answer:
    [choice] = body["choices"]
    said = as_object(choice.get("message"))
    said = said | {"role": said.get("role") or "assistant"}
    answer = _answer(read_messages([said], "choices", _ADDED_BY_CLIENTS), "chat", body, choice.get("error"))
    answer.messages[-1].unread += chat_api.searches_beside(body)
    if answer.facts.get("finish_reason") != choice.get("finish_reason"):
        answer.facts["given_finish_reason"] = choice.get("finish_reason")
    answer.facts |= _rest(choice, "message", "finish_reason", "index")
    return answer


def _candidates(body: Json) -> list[Answer]:
    fields = snake_keys(body)
    usage = snake_keys(fields.get("usage_metadata"))
    written = summed([usage], "candidates_token_count", "thoughts_token_count")
    counts = token_counts(usage.get("prompt_token_count"), written)
    answers = [_candidate(snake_keys(given), counts) for given in objects_at(body, "candidates")]
    blocked = snake_keys(fields.get("prompt_feedback")).get("block_reason")
    error = f"the prompt was blocked: {blocked}" if blocked else "the reply has no candidates"
    return answers or [Answer([], counts, error)]


def _candidate(candidate: Json, counts: Json) -> Answer:
    content = candidate.get("content")
    said = content if isinstance(content, dict) else {"parts": content}
    answer = Answer(read_contents([said | {"role": "model"}], "candidates"), dict(counts))
    answer.facts |= _rest(candidate, "content", "index")
    for key in _GROUNDS:
        if any(as_object(candidate.get(key)).values()):
            answer.messages[-1].unread.append(built_in_use(key, answer.facts.pop(key)))
    reason = as_string(candidate.get("finish_reason"))
    if reason not in _GEMINI_ENDS:
        answer.facts["unusable"], answer.error = BROKEN_OFF, f"the reply ended with {reason}"
    elif _GEMINI_ENDS[reason]:
        answer.facts["finish_reason"] = _GEMINI_ENDS[reason]
    return answer


def _rest(given: Json, *read: str) -> Json:
    return {key: value for key, value in without(given, *read).items() if not is_blank(value)}


def history_of(reply: Body) -> list[Any]:
    """Google's SDK runs a request's functions itself, and then gives the whole conversation with the reply."""
    return as_list(snake_keys(reply.fields).get("automatic_function_calling_history"))
