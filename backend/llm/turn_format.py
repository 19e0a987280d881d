"""Reads the calls out of a reply, in the form in which the model's own chat template writes them.

The form is found by letting the template write turns with a mark in the place of each name and value.
"""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from os.path import commonprefix
from typing import Any

from rollbook.backend.core.json_in_text import end_of_brackets
from rollbook.backend.core.json_values import as_object
from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.backend.llm.parts import take_think_tags
from rollbook.backend.llm.template_rows import Prompts
from rollbook.backend.llm.tokenizer import ModelTokenizer
from rollbook.db.jsontext import decode, snapshot
from rollbook.db.records import Json, Message, Tool, ToolCall

_ID = re.compile(r"qz0000id\d")
_EMPTY_THOUGHT = re.compile(r"\A\s*(?:<think>)?\s*<?/think>")
_MARKED = [
    ToolCall(id=f"qz0000id{n}", name=f"qzname{n}", arguments={f"qzkey{n}a": "qzone", f"qzkey{n}b": "qztwo"})
    for n in range(2)
]
_TRIAL = ToolCall(
    id="qz0000id0",
    name="qzname0",
    arguments={"qzkey0a": 'if x:\n    say("{1}")', "qzkey0b": "7", "count": 7, "all": True, "list": [1, "a"]},
)
_TYPES = {"count": "integer", "all": "boolean", "list": "array"}
_TOOLS = [
    Tool(
        name=call.name,
        description="Any.",
        parameters={
            "type": "object",
            "properties": {
                key: {"type": _TYPES.get(key, "string"), "description": "Any."} for key in call.arguments
            },
        },
    )
    for call in (_TRIAL, _MARKED[1])
]


class _Broken(Exception):
    """The text does not go on as the template would have written it."""


class TurnFormat:
    def __init__(self, model: ModelTokenizer) -> None:
        self.model = model
        self._opening = self._after_name = self._closing = ""
        self._between: str | None = None
        self._pairs: tuple[str, str, str] | None = None
        """Where arguments are no JSON object: what stands before a key, after it and after its value."""
        self.writes_calls = False
        with suppress(TemplateRefusal, ValueError):
            self._learn_one_call()
            self.writes_calls = True
            self._learn_two_calls()
        self.is_readable = self._reads_back()
        """Whether all that the template writes comes back, also from a server that leaves control tokens out."""

    def read(self, reply: Message, tools: Sequence[Tool]) -> None:
        """Moves the calls from a reply's text to its `tool_calls`. If any is broken, the text stays as it is."""
        if reply.tool_calls or not (self.writes_calls and tools):
            return
        text = self.model.control_tokens.sub("", reply.content)
        name = rf"(?P<name>[\w.-]{{1,200}})\s*+{_loosely(self._after_name)}"
        if not self._opening.strip():
            # With nothing before it, only a known name with its arguments can show where a call starts.
            known = "|".join(re.escape(tool.name) for tool in tools)
            name = rf"(?<![\w.-])(?P<name>{known})\s*+{_loosely(self._after_name)}(?=[{{<])"
        start = first = re.compile(_loosely(self._opening) + name).search(text)
        following = re.compile(rf"\s*+{_loosely(self._between or '')}{name}")
        calls, at = [], 0
        try:
            while start:
                arguments, at = self._arguments(text, start.end(), _properties(tools, start["name"]))
                calls.append(ToolCall(name=start["name"], arguments=arguments))
                start = following.match(text, at) if self._between is not None else None
        except _Broken:
            return
        if first and re.compile(rf"\s*+{_loosely(self._closing)}").fullmatch(text, at):
            reply.content, reply.tool_calls = text[: first.start()].strip(), calls

    def _arguments(self, text: str, at: int, properties: Json) -> tuple[Json, int]:
        if self._pairs is not None:
            return self._read_pairs(text, at, properties)
        if not text.startswith("{", at):
            raise _Broken
        end = end_of_brackets(text, at)
        try:
            return decode(text[at:end]), end
        except ValueError:
            raise _Broken from None

    def _read_pairs(self, text: str, at: int, properties: Json) -> tuple[Json, int]:
        assert self._pairs is not None
        before_key, after_key, after_value = self._pairs
        # A value may begin with white space, so what leads up to it must be there exactly.
        key = re.compile(rf"\s*+{_loosely(before_key)}(?P<key>[\w.-]{{1,200}}){re.escape(after_key)}")
        arguments = {}
        while found := key.match(text, at):
            end = text.find(after_value, found.end())
            if end < 0:
                raise _Broken
            arguments[found["key"]] = _typed(text[found.end() : end], as_object(properties.get(found["key"])))
            at = end + len(after_value)
        return arguments, at

    def _learn_one_call(self) -> None:
        """Raises `ValueError` where the template leaves out a mark."""
        self._opening, rest = self._marked(_MARKED[:1]).split("qzname0", 1)
        lead, after_key, between, _, tail = re.split("qzkey0a|qzone|qzkey0b|qztwo", rest)
        if re.search(r'\{\s*"\Z', lead) and re.match(r'"\s*\}', tail):
            self._after_name, self._closing = lead[: lead.rindex("{")], tail[tail.index("}") + 1 :]
            return
        # A turn with no arguments shows which parts belong to the call, and which to each argument.
        bare = self._marked([_MARKED[0].model_copy(update={"arguments": {}})]).split("qzname0", 1)[1]
        after_value = commonprefix([between, tail])  # noqa: RUF071
        after_value = after_value[: after_value.rfind(">") + 1]
        before_key = between[len(after_value) :].strip()
        self._after_name, self._closing = lead.removesuffix(before_key), tail[len(after_value) :]
        if not after_value or "".join((self._after_name + self._closing).split()) != "".join(bare.split()):
            raise ValueError("The arguments are in no form that can be read.")
        self._pairs = before_key, after_key, after_value

    def _learn_two_calls(self) -> None:
        text = self._marked(_MARKED)
        gap = text[text.index("qztwo") + len("qztwo") : text.index("qzname1")]
        self._between = gap[len(self._pairs[2]) :] if self._pairs else gap[gap.index("}") + 1 :]

    def _marked(self, calls: list[ToolCall]) -> str:
        return _EMPTY_THOUGHT.sub("", self._written(Message(role="assistant", tool_calls=calls)))

    def _written(self, turn: Message) -> str:
        """Returns what the model would write for this turn, as a server passes it on."""
        question = Message(role="user", content="Go on.")
        prompts = Prompts(self.model, [question, turn], _TOOLS if turn.tool_calls else [])
        text, start = prompts.answered(1)
        stops = [text.find(self.model.text([stop]), start) for stop in self.model.stop_ids]
        end = min((at for at in stops if at >= 0), default=len(text))
        return self.model.control_tokens.sub("", text[start:end])

    def _reads_back(self) -> bool:
        for calls in ([], [_TRIAL], [_TRIAL, _MARKED[1]]):
            turn = Message(role="assistant", content="qztext", reasoning="qzthought", tool_calls=calls)
            try:
                written = self._written(turn)
            except TemplateRefusal:
                continue
            reply = Message(role="assistant", content=written)
            take_think_tags(reply)
            self.read(reply, _TOOLS)
            wanted = [(call.name, call.arguments) for call in calls if call.name in written]
            texts = [text if text in written else "" for text in (turn.content, turn.reasoning)]
            if [(call.name, call.arguments) for call in reply.tool_calls] != wanted:
                return False
            if [reply.content.strip(), reply.reasoning.strip()] != texts:
                return False
        return True


def _loosely(literal: str) -> str:
    """Returns a pattern for a piece of markup, with any white space between its signs and any id for a call."""
    pieces = re.findall(r"\w+|\S", literal)
    return "".join((r"[\w.:-]*+" if _ID.fullmatch(each) else re.escape(each)) + r"\s*+" for each in pieces)


def _properties(tools: Sequence[Tool], name: str) -> Json:
    return next((as_object(tool.parameters.get("properties")) for tool in tools if tool.name == name), {})


def _typed(text: str, schema: Json) -> Any:
    """Where values are written bare, only a tool's definition tells text from the rest."""
    kinds = [each.get("type") for each in map(as_object, [schema, *schema.get("anyOf", [])])]
    if not schema or any(kind == "string" or (isinstance(kind, list) and "string" in kind) for kind in kinds):
        return text
    with suppress(ValueError):
        return decode(text)
    # Some templates write Python's True, None and lists.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return snapshot(ast.literal_eval(text))
    return text
