"""Learns from a refusal how an endpoint wants its requests. No table of providers would stay true."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from rollbook.backend.llm.chat_api import OPAQUE_KEYS, REASONING_KEYS
from rollbook.backend.llm.codec import Api, without
from rollbook.backend.llm.refusals import Refusal
from rollbook.backend.llm.registry import CODECS
from rollbook.db.records import Json

_CONVERSATION = ("model", "messages", "input", "system", "instructions", "tools")
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_NOT_TAKEN = re.compile(
    r"unsupported|not support|n't support|unrecogni[sz]ed|extra_forbidden|not (permitted|allowed)|deprecated"
    r"|(unknown|unexpected) (name|field|param|arg|key)|only \S+ is allowed|may only be set",
    re.I,
)
_OF_THE_FIELD = re.compile(r"(support(ed)?|unknown|unrecogni[sz]ed) param|extra_forbidden|extra inputs", re.I)
_CHOICES = re.compile(r"(supported|valid|allowed|possible|accepted) (values|options)\b|one of\b", re.I)
_OUT_OF_RANGE = re.compile(
    r"(must|should) be|invalid|out of range|too (large|small|high|low)|(less|greater) than|at (most|least)"
    r"|maximum|minimum|unknown variant",
    re.I,
)
_OF_THE_PROMPT = re.compile(r"(messages|input|contents)[.\[]\d|context|(input|prompt|inputs`) tokens", re.I)
_NEEDED = re.compile(r"missing|must be passed back|required", re.I)
_SENTENCE_END = re.compile(r"\.\s|\n")
_ECHO = re.compile(r"""['"]input['"]: .*""")
_IN_A_TOOL = re.compile(r"tools[.\[]\d")
_STAND_INS: Json = {
    # Kimi takes an empty text for a missing one.
    "reasoning_content": " ",
    # Google's value for a call that Gemini did not make itself.
    "thought_signature": {"google": {"thought_signature": "skip_thought_signature_validator"}},
}


class Adjustment(NamedTuple):
    action: Literal["leave out", "rename", "keep back", "fill in"]
    """The first two are done to a field of the request, and the others to the model's earlier turns."""
    name: str

    def describe(self, model: str) -> str:
        if self.action == "rename":
            return f"{model} does not take {self.name}, so it is sent as {_OTHER_NAME[self.name]}."
        if self.action == "keep back":
            return f"{model} does not take {self.name} in earlier turns, so it is not sent back."
        if self.action == "fill in":
            return f"{model} needs {self.name} in earlier turns, so those without one get a placeholder."
        return f"{model} does not take {self.name}, so it is left out."


NO_CACHE = Adjustment("leave out", "cache_control")


def adjusted(body: Json, adjustments: Sequence[Adjustment]) -> Json:
    for action, name in adjustments:
        if action == "leave out":
            body = without(body, name)
        elif action == "rename":
            if name in body:
                body = {_OTHER_NAME[name]: body[name]} | without(body, name)
        else:
            change = _kept_back if action == "keep back" else _filled_in
            turns = [change(said, name) if said["role"] == "assistant" else said for said in body["messages"]]
            body = body | {"messages": turns}
    return body


def _kept_back(turn: Json, name: str) -> Json:
    turn = without(turn, name)
    if "tool_calls" in turn:
        turn["tool_calls"] = [without(call, name) for call in turn["tool_calls"]]
    return turn


def _filled_in(turn: Json, name: str) -> Json:
    if name == "reasoning_content":
        return turn | {name: turn.get(name) or turn.get("reasoning") or _STAND_INS[name]}
    if "tool_calls" not in turn:
        return turn
    # Gemini signs only the first call of a turn.
    first, *others = turn["tool_calls"]
    return turn | {"tool_calls": [{"extra_content": _STAND_INS[name]} | first, *others]}


def asked_for(refusal: Refusal, sent: Json, api: Api, made: Sequence[Adjustment]) -> list[Adjustment]:
    """What the refusal asks for, beyond the adjustments that were made to the request that it refused."""
    if refusal.status not in (400, 422):
        return []
    sentences = [each for text in refusal.complaints for each in _sentences(text)]
    asked = [each for sentence in sentences for each in _in_sentence(sentence, sent, api, made)]
    return [each for each in dict.fromkeys(asked) if each not in made and adjusted(sent, [each]) != sent]


def wrong_value(refusal: Refusal, sent: Json, api: Api, sampling: Json) -> str | None:
    """The user's setting whose value the refusal is about. The endpoint would take another value."""
    if refusal.status not in (400, 422):
        return None
    for setting, value in sampling.items():
        fields = [name for name in _sent_as(setting, value, api) if name in sent]
        if any(_refuses_value(text, fields, value) for text in refusal.complaints):
            return setting
    return None


def left_out(made: Sequence[Adjustment], api: Api, sampling: Json) -> list[str]:
    """The fields that were not sent, each under the name that the user gave it."""
    names = []
    for field in (name for action, name in made if action == "leave out"):
        settings = [setting for setting, value in sampling.items() if field in _sent_as(setting, value, api)]
        names += settings or [field]
    return names


def _sent_as(setting: str, value: Any, api: Api) -> list[str]:
    """The names under which a request may hold a setting."""
    codec = CODECS[api]
    written, always = codec.request_fields({setting: value}), codec.request_fields({})
    changed = [name for name in written if written[name] != always.get(name)]
    names = [setting] if setting in written else changed
    return [*names, *(_OTHER_NAME[name] for name in names if name in _OTHER_NAME)]


def _refuses_value(text: str, fields: Sequence[str], value: Any) -> bool:
    values = value.values() if isinstance(value, dict) else [value]
    if _OF_THE_PROMPT.search(text) or _IN_A_TOOL.search(text):
        return False
    for sentence in _sentences(text):
        if not _named(sentence, fields) or _OF_THE_FIELD.search(sentence):
            continue
        if _CHOICES.search(text):
            return True
        # A number that is "not supported", with no other on offer, is of a setting that the model has fixed.
        if _NOT_TAKEN.search(sentence):
            if _named(sentence, [each for each in values if isinstance(each, str)]):
                return True
        elif _OUT_OF_RANGE.search(sentence):
            return True
    return False


def _sentences(text: str) -> list[str]:
    return [_ECHO.sub("", each) for each in _SENTENCE_END.split(text)]


def _named(sentence: str, names: Sequence[str]) -> list[str]:
    # Without underscores, since xAI names presence_penalty as presencePenalty.
    words = set(re.findall(r"\w+", sentence.lower().replace("_", "")))
    return [name for name in names if name.lower().replace("_", "") in words]


def _in_sentence(sentence: str, sent: Json, api: Api, made: Sequence[Adjustment]) -> Iterator[Adjustment]:
    if _IN_A_TOOL.search(sentence):
        return
    if _NOT_TAKEN.search(sentence):
        may_rename = api == "chat" and all(each.action != "rename" for each in made)
        for name in _named(sentence, list(without(sent, *_CONVERSATION))):
            yield Adjustment("rename" if may_rename and name in _OTHER_NAME else "leave out", name)
        if api == "chat":
            yield from (
                Adjustment("keep back", name) for name in _named(sentence, [*REASONING_KEYS, *OPAQUE_KEYS])
            )
    elif api == "chat" and _NEEDED.search(sentence):
        yield from (Adjustment("fill in", name) for name in _named(sentence, list(_STAND_INS)))
