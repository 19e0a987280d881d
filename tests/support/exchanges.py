"""Requests with their replies in the three model APIs: one for each trait, and any number made by chance."""

import json
import random
from typing import NamedTuple

from support.model_bodies import (
    call_item,
    chat_body,
    chat_call,
    messages_body,
    reasoning_item,
    responses_body,
    text_item,
    thinking_block,
    tool_use_block,
)
from support.streaming import DONE, chunk, event, pieces

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
PICTURE = f"data:image/png;base64,{PNG}"
SCHEMA = {"type": "object", "properties": {"password": {"type": "string", "default": "none"}}}
FUNCTION = {"name": "tide", "description": "Looks up a tide.", "parameters": SCHEMA}
TOOLS = {
    "chat": [{"type": "function", "function": FUNCTION}],
    "responses": [{"type": "function", **FUNCTION}],
    "messages": [{"name": "tide", "description": "Looks up a tide.", "input_schema": SCHEMA}],
}
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}},
    "responses": {"type": "input_image", "image_url": PICTURE, "detail": "auto"},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
}
CITATION = {"type": "url_citation", "url": "https://example.com/tides", "title": "Tides"}


class Exchange(NamedTuple):
    api: str
    request: dict
    reply: dict
    expected: dict
    """Fields of the reply's message. `needs` is part of why the episode is incomplete."""


def user(content):
    return {"role": "user", "content": content}


def text(said, kind="text"):
    return {"type": kind, "text": said}


ASK = user("When is high tide?")


def chat(said, expected, messages=(ASK,), reason="stop", **fields):
    reply = chat_body({"content": said} if isinstance(said, str | list) else said, reason)
    return Exchange("chat", {"model": "tiny", "messages": list(messages), **fields}, reply, expected)


def responses(output, expected, items=(ASK,), **fields):
    reply = responses_body(*([text_item("a", output)] if isinstance(output, str) else output))
    return Exchange("responses", {"model": "tiny", "input": list(items), **fields}, reply, expected)


def anthropic(blocks, expected, messages=(ASK,), reason="end_turn", **fields):
    reply = messages_body(*([text(blocks)] if isinstance(blocks, str) else blocks), stop_reason=reason)
    return Exchange("messages", {"model": "tiny", "messages": list(messages), **fields}, reply, expected)


def _run_by_the_client(kind, key, arguments, output):
    call = {"type": f"{kind}_call", "id": "x1", "call_id": "c1", "status": "completed", key: arguments}
    result = {"type": f"{kind}_call_output", "call_id": "c1", "output": output}
    again = call | {"id": "x2", "call_id": "c2"}
    return responses([again], {"calls": [(kind, arguments)]}, [ASK, call, result], tools=[{"type": kind}])


def _run_by_openai(kind):
    item = {"type": kind, "id": "x1", "status": "completed", "output": "06:12"}
    return responses([item, text_item("a", "At six.")], {"needs": kind})


def _run_by_anthropic(use, result):
    blocks = [
        {"type": use, "id": "s1", "name": "search", "input": {"port": "Brest"}},
        {"type": result, "tool_use_id": "s1", "content": [text("06:12")]},
    ]
    return anthropic([*blocks, text("At six.")], {"needs": result})


_SIX = {"content": "At six."}
_HALVES = ("The answer is 4", "2.")
_WHOLE = {"content": "The answer is 42."}
_FITS = {"reply_schema": SCHEMA}
_SYSTEMS = [{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "Be kind."}]
_ONE_SYSTEM = {"system": "Be brief.\n\nBe kind."}
_FREE_TEXT = {"calls": [("patch", {"input": "+ six"})]}
TRAITS = {
    "chat: text parts": chat([text(half) for half in _HALVES], _WHOLE),
    "responses: text parts": responses(
        [text_item("a", "", content=[text(half, "output_text") for half in _HALVES])], _WHOLE
    ),
    "messages: text blocks": anthropic([text(half) for half in _HALVES], _WHOLE),
    **{
        f"{make.__name__}: {name}": make(said, {"reasoning": reasoning, "content": content})
        for make in (chat, responses, anthropic)
        for name, said, reasoning, content in (
            ("an unclosed think tag", "<think>It may be", "It may be", ""),
            ("think tags", "<think>Hm.</think>\nAt six.", "Hm.", "At six."),
            ("empty think tags", "<think>\n\n</think>\n\nAt six.", "", "At six."),
        )
    },
    "chat: reasoning in two places": chat(
        {"content": "<think>Hm.</think>At six.", "reasoning": "Hm."}, _SIX | {"reasoning": "Hm."}
    ),
    "chat: Mistral's reasoning": chat(
        [{"type": "thinking", "thinking": [text("H"), text("m.")]}, text("At six.")], {"reasoning": "Hm."}
    ),
    "chat: signed reasoning": chat(
        _SIX | {"reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "signature": "c2ln"}]},
        {"reasoning": "Hm."},
    ),
    "messages: signed thinking": anthropic(
        [thinking_block("a", "Hm."), {"type": "redacted_thinking", "data": "c2ln"}, text("At six.")],
        _SIX | {"reasoning": "Hm."},
    ),
    "chat: several user texts": chat("At six.", {"user": "A\nB"}, [user([text("A"), text("B")])]),
    "messages: several user texts": anthropic("At six.", {"user": "A\nB"}, [user([text("A"), text("B")])]),
    "chat: a refusal": chat({"content": None, "refusal": "No."}, {"content": "No.", "masked": False}),
    "responses: a refusal": responses(
        [text_item("a", "", content=[{"type": "refusal", "refusal": "No."}])],
        {"content": "No.", "masked": False},
    ),
    "messages: a refusal": anthropic("First, take", {"masked": True}, reason="refusal"),
    "chat: a filter": chat("First, take", {"masked": True}, reason="content_filter"),
    "chat: the token limit": chat("At", {"needs": "token limit"}, reason="length"),
    "chat: a developer": chat("At six.", _ONE_SYSTEM, [*_SYSTEMS, ASK]),
    "responses: a developer": responses("At six.", _ONE_SYSTEM, [_SYSTEMS[1], ASK], instructions="Be brief."),
    "messages: system blocks": anthropic(
        "At six.",
        _ONE_SYSTEM,
        system=[text("x-anthropic-billing-header: cch=1;"), text("Be brief."), text("Be kind.")],
    ),
    "messages: a prefill": anthropic(" six.", _SIX, [ASK, {"role": "assistant", "content": "At"}]),
    "chat: a custom tool": chat(
        {"tool_calls": [{"id": "c1", "type": "custom", "custom": {"name": "patch", "input": "+ six"}}]},
        _FREE_TEXT | {"tools": ["patch"]},
        tools=[{"type": "custom", "custom": {"name": "patch"}}],
    ),
    "responses: a custom tool": responses(
        [{"type": "custom_tool_call", "id": "x1", "call_id": "c1", "name": "patch", "input": "+ six"}],
        _FREE_TEXT | {"tools": ["patch"]},
        tools=[{"type": "custom", "name": "patch"}],
    ),
    "chat: functions": chat("At six.", {"tools": ["tide"]}, functions=[FUNCTION]),
    "responses: a namespace": responses(
        "At six.",
        {"tools": ["tide"]},
        tools=[{"type": "namespace", "name": "sea", "tools": TOOLS["responses"]}],
    ),
    "responses: tools as an item": responses(
        "At six.",
        {"tools": ["tide"]},
        [{"type": "additional_tools", "role": "developer", "tools": TOOLS["responses"]}, ASK],
    ),
    "responses: shell": _run_by_the_client("shell", "action", {"commands": ["date"]}, [{"stdout": "Monday"}]),
    "responses: local shell": _run_by_the_client("local_shell", "action", {"command": ["date"]}, "Monday"),
    "responses: a patch": _run_by_the_client("apply_patch", "operation", {"path": "a.py"}, "Done"),
    "responses: a computer": _run_by_the_client(
        "computer", "action", {"type": "screenshot"}, {"type": "computer_screenshot", "image_url": PICTURE}
    ),
    **{
        f"responses: {kind}": _run_by_openai(kind)
        for kind in ("mcp_call", "web_search_call", "file_search_call", "code_interpreter_call")
    },
    "messages: a search": _run_by_anthropic("server_tool_use", "web_search_tool_result"),
    "messages: MCP": _run_by_anthropic("mcp_tool_use", "mcp_tool_result"),
    "chat: a search's citations": chat(_SIX | {"annotations": [CITATION]}, {"needs": "annotations"}),
    "chat: a search that is asked for": chat("At six.", {"needs": "web_search"}, web_search_options={}),
    "chat: sound": chat("At six.", {"needs": "input_audio"}, [user([text("A"), {"type": "input_audio"}])]),
    "messages: a document": anthropic("At six.", {"needs": "document"}, [user([{"type": "document"}])]),
    "responses: an item reference": responses(
        "At six.", {"needs": "item_reference"}, [ASK, {"type": "item_reference", "id": "msg_0"}, ASK]
    ),
    "responses: a stored prompt": responses("At six.", {"needs": "'prompt'"}, prompt={"id": "pmpt_1"}),
    "chat: a schema": chat(
        "{}", _FITS, response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
    ),
    "chat: JSON mode": chat(
        "{}", {"reply_schema": {"type": "object"}}, response_format={"type": "json_object"}
    ),
    "chat: plain text": chat("At six.", {"reply_schema": None}, response_format={"type": "text"}),
    "chat: guided JSON": chat("{}", _FITS, guided_json=json.dumps(SCHEMA)),
    "chat: structured outputs": chat("{}", _FITS, structured_outputs={"json": SCHEMA}),
    "responses: a schema": responses("{}", _FITS, text={"format": {"type": "json_schema", "schema": SCHEMA}}),
    "messages: a schema": anthropic(
        "{}", _FITS, output_config={"format": {"type": "json_schema", "schema": SCHEMA}}
    ),
    "messages: a schema in beta": anthropic(
        "{}", _FITS, output_format={"type": "json_schema", "schema": SCHEMA}
    ),
    "chat: a choice": chat("six", {"needs": "choice"}, guided_choice=["six", "seven"]),
    "chat: a pattern": chat("6", {"needs": "regex"}, structured_outputs={"regex": r"\d"}),
    "chat: a column's name is no constraint": chat("At six.", {}, json=True, output_format="prose"),
    "chat: a search's results": Exchange(
        "chat",
        {"model": "tiny", "messages": [ASK]},
        chat_body(_SIX) | {"search_results": [CITATION]},
        {"needs": "search_results"},
    ),
    "chat: a part of no known type": chat([text("At six."), {"type": "chart"}], {"needs": "chart"}),
    "chat: a grammar": chat("6", {"needs": "grammar"}, grammar='root ::= "6"'),
}


def by_chance(seed):
    """A conversation of a few turns, of any API."""
    chance = random.Random(seed)
    api = chance.choice(list(TOOLS))
    history, turn = [], []
    for number in range(chance.randint(1, 3)):
        history += turn + _results(chance, api, turn) + [user(_asked(chance, api))]
        turn = _turn(chance, api, number)
    if api == "responses":
        return responses(turn, {}, history, tools=TOOLS[api], instructions=_words(chance))
    if api == "chat":
        return chat(turn[0], {}, history, tools=TOOLS[api])
    return anthropic(turn[0]["content"], {}, history, tools=TOOLS[api], system=_words(chance))


def _words(chance):
    return "w" + "".join(chance.choices(["a", " ", "\n", "é", '"', "{", "`", "<think>", "</think>"], k=4))


def _asked(chance, api):
    kind = "input_text" if api == "responses" else "text"
    parts = [chance.choice([text(_words(chance), kind), IMAGES[api]]) for _ in range(chance.randint(0, 3))]
    return parts or _words(chance)


def _turn(chance, api, number):
    """The messages or the items of one reply."""
    kinds = ["text", *chance.choices(["thought", "text", "call"], k=chance.randint(0, 3))]
    chance.shuffle(kinds)
    row = []
    for at, kind in enumerate(kinds):
        name, said = f"c{number}{at}", _words(chance)
        if kind == "call":
            make = {"chat": chat_call, "responses": call_item, "messages": tool_use_block}[api]
            row.append(make(name, "tide", {"password": said}))
        elif kind == "thought":
            row.append((reasoning_item if api == "responses" else thinking_block)(name, said))
        else:
            row.append(text_item(name, said) if api == "responses" else text(said))
    if api != "chat":
        return row if api == "responses" else [{"role": "assistant", "content": row}]
    said = {"role": "assistant", "content": [part for part in row if part["type"] == "text"]}
    if "thought" in kinds:
        said[chance.choice(["reasoning", "reasoning_content"])] = _words(chance)
    return [said | {"tool_calls": [part for part in row if part["type"] == "function"]}]


def _results(chance, api, turn):
    if not turn:
        return []
    if api == "chat":
        ids = [call["id"] for call in turn[0]["tool_calls"]]
        return [{"role": "tool", "tool_call_id": each, "content": _words(chance)} for each in ids]
    if api == "responses":
        ids = [item["call_id"] for item in turn if "call_id" in item]
        return [
            {"type": "function_call_output", "call_id": each, "output": _asked(chance, api)} for each in ids
        ]
    blocks = [
        {"type": "tool_result", "tool_use_id": block["id"], "content": _asked(chance, api), "is_error": True}
        for block in turn[0]["content"]
        if "id" in block
    ]
    return [user(blocks)] if blocks else []


def streamed(api, body):
    """The events of a reply. Its texts come in pieces, and all else comes whole."""
    if api == "responses":
        done = [
            event({"type": "response.output_item.done", "output_index": at, "item": item})
            for at, item in enumerate(body["output"])
        ]
        return [*done, event({"type": "response.completed", "response": body | {"output": []}})]
    if api == "chat":
        [choice] = body["choices"]
        events = []
        for key, value in choice["message"].items():
            events += [
                chunk({key: piece}) for piece in (pieces(value) if isinstance(value, str) else [value])
            ]
        return [*events, chunk({}, choice["finish_reason"]), event(body | {"choices": []}), DONE]
    events = [{"type": "message_start", "message": body | {"content": []}}]
    for index, block in enumerate(body["content"]):
        start = block | {"text": ""} if "text" in block else block
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        for piece in pieces(block.get("text", "")):
            events.append({"type": "content_block_delta", "index": index, "delta": text(piece, "text_delta")})
    return [event(each) for each in (*events, {"type": "message_stop"})]
