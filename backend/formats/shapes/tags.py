"""Tools, calls and results that are written into the text as tags, as Hermes and Qwen write them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.reader import BadRecord
from rollbook.backend.formats.shapes.calls import chat_call, read_tools
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.llm.chat_api import add_call
from rollbook.backend.llm.codec import as_string
from rollbook.db.records import Json, Message, Tool, Unread

_FUNCTION = re.compile(r"<function=([^>\n]+)>(.*)</function>", re.S)
_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.S)
_QWENS_SECTION = re.compile(
    r"\s{0,2}# Tools\s+You may call one or more functions.{0,600}</tool_call>\Z", re.S
)
BROKEN_CALL = Unread(what="the call in a broken <tool_call> tag (its text stays in the answer)")


class Tagged(NamedTuple):
    start: int
    end: int
    body: str


def read_tags(messages: list[Message]) -> tuple[list[Message], list[Tool]] | None:
    """The conversation with real calls and results, and the tools that it defines. None if it has no tags."""
    if not any("<tool_call>" in said.content or "<tools>" in said.content for said in messages):
        return None
    tools = _take_tools(messages[0]) if messages[0].role == "system" else []
    read: list[Message] = []
    called = changed = False
    for message in messages:
        if message.role == "assistant":
            called = not message.tool_calls and _take_calls(message, tools)
            changed = changed or called
        read += _results(message) if called and message.role in ("user", "tool") else [message]
    if tools and not read[0].content:
        del read[0]
    return (read, tools) if changed or tools else None


def _tagged(text: str, name: str) -> Iterator[Tagged]:
    """Each pair of tags that is not in a code fence."""
    opening, closing = f"<{name}>", f"</{name}>"
    after = fences = 0
    while (end := text.find(closing, after)) >= 0:
        start = text.rfind(opening, after, end)
        fences += text.count("```", after, max(start, after))
        after = end + len(closing)
        if start >= 0 and fences % 2 == 0 and text[start - 1 : start] != "`":
            yield Tagged(start, after, text[start + len(opening) : end].strip())


def _without(text: str, spans: list[Tagged]) -> str:
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return "\n".join(
        piece for start, end in zip(starts, ends, strict=True) if (piece := text[start:end].strip())
    )


def _take_tools(system: Message) -> list[Tool]:
    """They leave the prompt, since a chat template writes them there again."""
    for span in _tagged(system.content, "tools"):
        listed = literal(span.body)
        if not isinstance(listed, list):
            listed = [literal(line) for line in span.body.split("\n") if line.strip()]
        try:
            tools = read_tools(listed)
        except BadRecord:
            continue
        if tools:
            system.content = _QWENS_SECTION.sub("", _without(system.content, [span]))
            return tools
    return []


def _take_calls(message: Message, tools: list[Tool]) -> bool:
    """All of a turn's calls, or none, so that its results still line up."""
    spans, trial = list(_tagged(message.content, "tool_call")), Message(role="assistant")
    try:
        for span in spans:
            add_call(trial, chat_call(_in_xml(span.body, tools) or literal(span.body)))
    except BadRecord:
        message.unread.append(BROKEN_CALL)
        return False
    if _ends_in_an_open_call(message.content):
        message.unread.append(BROKEN_CALL)
    if spans:
        message.content, message.tool_calls = _without(message.content, spans), trial.tool_calls
        message.unread += trial.unread
    return bool(spans)


def _ends_in_an_open_call(text: str) -> bool:
    """Only a tag that starts a line counts, since prose may speak of the tag."""
    before, tag, after = f"\n{text}".rpartition("\n<tool_call>")
    return bool(tag) and "</tool_call>" not in after and before.count("```") % 2 == 0


def _in_xml(body: str, tools: list[Tool]) -> Json | None:
    """Qwen3-Coder's form, in which only a tool's definition tells text from other values."""
    if not (call := _FUNCTION.fullmatch(body)) or _PARAMETER.sub("", call[2]).strip():
        return None
    schema: Any = next((tool.parameters.get("properties") for tool in tools if tool.name == call[1]), None)
    arguments = {}
    for name, text in _PARAMETER.findall(call[2]):
        wanted = schema.get(name) if isinstance(schema, dict) else None
        is_text = not isinstance(wanted, dict) or wanted.get("type", "string") == "string"
        values = None if is_text else literal(f"[{text}]")
        arguments[name] = values[0] if isinstance(values, list) and len(values) == 1 else text
    return {"name": call[1], "arguments": arguments}


def _results(message: Message) -> list[Message]:
    if not (spans := list(_tagged(message.content, "tool_response"))):
        return [message]
    results = []
    for span in spans:
        given = literal(span.body)
        result = Message(role="tool", content=span.body)
        if as_object(given).keys() == {"name", "content"}:
            result.name, result.content = as_string(given["name"]), as_string(given["content"])
        results.append(result)
    message.content = _without(message.content, spans)
    if message.content or message.images:
        message.role = "user"
        return [*results, message]
    results[0].meta, results[0].unread, results[0].failed = message.meta, message.unread, message.failed
    results[0].name = results[0].name or message.name
    return results
