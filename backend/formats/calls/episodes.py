"""The episodes of a logged call: one for each of the reply's choices."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

from pydantic.alias_generators import to_camel

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.calls.bodies import ECHOED, NEMO_GYM, Body, Call, failure_in, find_call
from rollbook.backend.formats.calls.replies import ANSWER_KEYS, Answer, history_of, read_answers
from rollbook.backend.formats.calls.requests import (
    JOINED_PREFILL,
    Prompt,
    read_contents,
    read_prompt,
    take_prefill,
)
from rollbook.backend.formats.chats.chat_row import SYSTEM, ChatRow, is_turns
from rollbook.backend.formats.conversation import turn_action
from rollbook.backend.formats.log_fields import as_context, ending, label_in, usage_of
from rollbook.backend.formats.reader import BadRecord, ReadResult
from rollbook.backend.formats.shapes.unread import note_change
from rollbook.backend.formats.shapes.values import is_blank
from rollbook.backend.llm.codec import as_string, without
from rollbook.backend.llm.history import with_one_system
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode, Json, Message, Unread
from rollbook.db.records.cut_prompts import mark_cut_prompt, was_prompt_cut
from rollbook.db.records.findings import cut_off_reason

_PLAIN_ANSWERS = ("response", "output", "completion")
# The APIs' own fields, whose names would be taken for those of a prompt, an answer or a label.
_SETTINGS = ("reasoning", "audio", "prompt_feedback", "sdk_http_response")
# Beside a whole request, these describe the task. What the model was shown of them is in the request.
_OF_THE_TASK = (
    *SYSTEM,
    *("image", "images", "image_url", "image_path"),
    *("context", "document", "documents", "passage", "article", "options", "choices"),
)
_HISTORY = "automatic_function_calling_history"


def read_call(record: Json) -> ReadResult:
    call = find_call(record)
    failure = failure_in(record)
    if not (call.api or failure):
        raise BadRecord("it holds no request and no reply of a model's API")
    request = _whole_request(call)
    prompt = read_prompt(request) if request else Prompt()
    columns, meta = _columns(record, call, prompt)
    answers = read_answers(call.reply) if call.reply else [Answer()]
    if failure and not call.reply:
        meta |= {key: columns.pop(key) for key in _PLAIN_ANSWERS if columns.get(key)}
    row = ChatRow(record, columns)
    if call.reply and call.request is None and is_turns(columns.get(row.name_of("prompt"))):
        prompt.messages += row.take_turns("user", "prompt")
    # A logger may keep only the reply's text or its message.
    if not (call.reply or failure) and is_turns(columns.get(row.name_of(*_PLAIN_ANSWERS))):
        answers = [Answer(row.take_turns("assistant", *_PLAIN_ANSWERS))]
    if request and request.key == NEMO_GYM:
        as_context(prompt.messages)  # The task set wrote them.
    if not (prompt.messages or call.reply or answers[0].messages or failure):
        raise BadRecord("it holds no messages")
    episodes: list[Episode] = []
    for answer in answers:
        answer.error = answer.error or failure
        fields: Json = {"meta": meta}
        if call.reply and (model := label_in(call.reply.fields, "model", "modelVersion", "model_version")):
            fields["policy"] = model
        if len(answers) > 1:
            fields |= {"total_reward": None, "success": None}  # The record does not say whose they are.
        if not episodes and (usage := usage_of([answer.facts])):
            fields["usage"] = usage  # It is that of all the choices together.
        episodes.append(_episode(row, call, prompt, answer, fields, record))
        if len(answers) > 1:
            note_change(episodes[-1], "each of a reply's choices became an episode, with no reward")
    return row.result(*episodes)


def _whole_request(call: Call) -> Body | None:
    """With what only the reply says of it."""
    request, reply = call.request, call.reply
    if reply and reply.api == "responses" and (request is None or request.api == "responses"):
        request = request or Body("responses", reply.fields if not reply.key else {}, reply.key)
        missing = [key for key in ECHOED if is_blank(request.fields.get(key))]
        roles = [as_object(item).get("role") for item in as_list(request.fields.get("input"))]
        if "system" in roles or "developer" in roles:  # A server may give that back as the instructions.
            missing = [key for key in missing if key != "instructions"]
        return replace(request, fields=request.fields | {key: reply.fields.get(key) for key in missing})
    return request


def _columns(record: Json, call: Call, prompt: Prompt) -> tuple[Json, Json]:
    """The fields beside the conversation, and those that are only to be kept."""
    request, reply, meta = call.request, call.reply, {}
    own = request or (reply if reply and reply.api == "responses" else None)
    if own and not own.key:  # The prompt was read from the record's own fields.
        columns = dict(prompt.fields)
    else:
        outer = without(record, request.key) if request else dict(record)
        if request and (reply or request.key == NEMO_GYM):
            # NeMo Gym's `label` is the task's right answer, and no verdict on the rollout.
            apart = (*_OF_THE_TASK, "label") if request.key == NEMO_GYM else _OF_THE_TASK
            meta = {key: outer.pop(key) for key in apart if not is_blank(outer.get(key))}
            if reply and not reply.key:
                meta.pop(ANSWER_KEYS[reply.api], None)
        inner = {key: value for key, value in prompt.fields.items() if not is_blank(value)}
        hidden = [key for key in inner if not is_blank(outer.get(key)) and outer[key] != inner[key]]
        columns = outer | inner | {f"outer_{key}": outer[key] for key in hidden}
        if request and request.envelope:
            meta[request.key] = request.envelope
    if reply and reply.key:
        columns.pop(reply.key, None)
        kept = without(reply.fields, ANSWER_KEYS[reply.api])
        asked = request.fields if request else {}
        meta[reply.key] = {key: value for key, value in kept.items() if value not in (None, asked.get(key))}
        if reply.envelope:
            meta[f"beside_{reply.key}"] = reply.envelope
    elif reply:
        columns.pop(ANSWER_KEYS[reply.api], None)
        if history_of(reply):
            columns = without(columns, _HISTORY, to_camel(_HISTORY))
    meta |= {key: columns.pop(key) for key in _SETTINGS if _is_setting(key, columns.get(key))}
    return columns, meta


def _is_setting(key: str, value: Any) -> bool:
    return isinstance(value, dict) and (key != "audio" or "voice" in value)


def _episode(row: ChatRow, call: Call, prompt: Prompt, answer: Answer, fields: Json, record: Json) -> Episode:
    asked = [message.model_copy(deep=True) for message in prompt.messages]
    if call.reply and (history := history_of(call.reply)):
        contents = sum(message.role != "system" for message in asked)  # The history begins with these.
        asked += read_contents(history, _HISTORY)[contents:]
    said = with_one_system(answer.finish(prompt.schema))
    turns = [message for message in said if message.role == "assistant"]
    if turns:
        counted = answer.facts.get("prompt_tokens")
        if len(turns) == 1 and call.reply and was_prompt_cut(asked, counted, call.reply.fields):
            mark_cut_prompt(turns[-1])
    elif answer.facts:
        fields = fields | {"meta": fields["meta"] | {"empty_answer": answer.facts}}
    if said and said[0].role != "assistant" and _begins_with(said, asked):
        said = said[len(asked) :]  # An agent's server gave the prompt back with its turns.
    opening = takewhile(lambda message: message.role != "assistant", said)
    has_prompt = any(message.role != "system" for message in (*asked, *opening))
    if not has_prompt:
        fields = fields | {"instance": digest(record)}  # Or all such replies would be tries at one problem.
    prefill = ""
    if asked and said and asked[-1].role == said[0].role == "assistant":
        if _is_same(asked[-1], said[0]):  # The logger had already appended the reply.
            said[0].masked = said[0].masked or asked[-1].masked
            said[0].meta = asked[-1].meta | said[0].meta
            said[0].unread += asked.pop().unread
        else:
            prefill = take_prefill(asked, call.api, prompt.fields)
            said[0].content = prefill + said[0].content
    cut_short = cut_off_reason(answer.facts) is not None or record.get("truncated") is True
    episode = row.episode(asked + said, **fields, **ending(answer.error, cut_short=cut_short))
    episode.unread += prompt.unread
    if isinstance(answer.error, dict):
        episode.meta.setdefault("error", answer.error)
    if prefill:
        note_change(episode, JOINED_PREFILL)
    if said and not has_prompt:
        episode.unread.append(Unread(what="a prompt that is not in the record", needed=True))
    return episode


def _begins_with(said: list[Message], asked: list[Message]) -> bool:
    bare = [message.model_copy(update={"masked": False}) for message in asked]
    return said[: len(asked)] == bare


def _is_same(one: Message, other: Message) -> bool:
    return one.reasoning == other.reasoning and as_string(turn_action(one)) == as_string(turn_action(other))
