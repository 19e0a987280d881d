"""An Inspect sample's turns as release 0.1.0 read them, by which it is known when it is imported again.

Databases hold hashes of these, so nothing here may change, or follow the code that reads messages.
"""

import re
from contextlib import suppress
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.template import call_id
from rollbook.db.jsontext import as_text, as_written, decode
from rollbook.db.records import Json

_ROLES = {
    "developer": "system",
    "human": "user",
    **dict.fromkeys(("gpt", "model", "ai", "bot", "chatgpt"), "assistant"),
    **dict.fromkeys(("function", "observation", "ipython"), "tool"),
}
_THINK_TAGS = re.compile(r"<think>\n(.+?)\n</think>\n\n(.*)", re.S)


def stored_turns(sample: Json) -> list[Json]:
    """The sample's messages have been read, so they are sound."""
    said, given = sample.get("messages"), sample.get("input")
    if not said and isinstance(given, str):
        return [_turn("user") | {"content": given}]
    turns = []
    for message in said or given or []:
        for turn in _turns_of(message):
            if not said or message.get("source") == "input":
                turn["masked"] = turn["role"] == "assistant"
            turns.append(turn)
    _number_calls(turns)
    return turns


def _turn(role: str) -> Json:
    texts = dict.fromkeys(("content", "reasoning", "tool_call_id", "name"), "")
    return {"role": role, "tool_calls": [], "masked": False, **texts}


def _turns_of(message: Json) -> list[Json]:
    role = str(message.get("role")).strip().lower()
    turn, content = _turn(_ROLES.get(role, role)), message.get("content")
    if message.get("role") == "tool":
        content = content or as_object(message.get("error")).get("message")
        turn["name"] = str(message.get("function") or "")
        turn["tool_call_id"] = str(message.get("tool_call_id") or "")
    else:
        turn["name"] = str(message.get("name") or "")
    results = _fill(turn, content)
    calls = as_list(_decoded(message.get("tool_calls"))) or filter(None, [message.get("function_call")])
    turn["tool_calls"] += map(_call, calls)
    if turn["role"] == "assistant":
        turn["masked"] = any(message.get(key) == 0 for key in ("weight", "loss_weight", "train"))
        turn["reasoning"] = str(
            message.get("reasoning_content") or message.get("reasoning") or turn["reasoning"]
        )
        if not turn["reasoning"]:
            turn["reasoning"], turn["content"] = _split(turn["content"])
    return results if results and not turn["content"] else [*results, turn]


def _fill(turn: Json, content: Any) -> list[Json]:
    if not isinstance(content, list) or not all(isinstance(part, dict | str) for part in content):
        turn["content"] = content if isinstance(content, str) else "" if content is None else as_text(content)
        return []
    texts, results = [], []
    for given in content:
        part = {"type": "text", "text": given} if isinstance(given, str) else given
        kind = part.get("type")
        text = next((part[key] for key in ("text", "value", str(kind)) if isinstance(part.get(key), str)), "")
        if kind == "reasoning" and part.get("redacted"):
            turn["reasoning"] += part["summary"] if isinstance(part.get("summary"), str) else ""
        elif kind in ("reasoning", "thinking"):
            turn["reasoning"] += text
        elif kind in ("text", "input_text", "output_text", "refusal"):
            texts.append(text)
        elif kind == "tool_call":
            turn["tool_calls"].append(_call(text or part))
        elif kind == "tool_result":
            result = {"role": "tool", "content": part.get("content"), "tool_call_id": part.get("tool_use_id")}
            results += _turns_of(result)
        elif kind is None:
            texts.append(text or as_text(part))
        else:
            texts.append("[server_tool_use]" if kind == "tool_use" else f"[{kind}]")
    turn["content"] = "\n".join(texts)
    return results


def _split(text: str) -> tuple[str, str]:
    if exact := _THINK_TAGS.fullmatch(text):
        return exact[1], exact[2]
    before, closed, answer = text.partition("</think>")
    reasoning = before.strip().removeprefix("<think>").strip()
    return (reasoning, answer.strip()) if closed and reasoning else ("", text)


def _call(given: Any) -> Json:
    call = as_object(_decoded(given))
    function = call["function"] if isinstance(call.get("function"), dict) else call
    written = next((function[key] for key in ("arguments", "input", "parameters") if key in function), None)
    arguments = _decoded(written) if written else {}
    if not isinstance(arguments, dict):
        arguments = as_written(written)
    return {
        "id": str(call.get("id") or call.get("tool_call_id") or ""),
        "name": function.get("name") or call.get("function") or call.get("function_name"),
        "arguments": arguments,
    }


def _decoded(value: Any) -> Any:
    with suppress(ValueError):
        return decode(value) if isinstance(value, str) else value
    return None


def _number_calls(turns: list[Json]) -> None:
    waiting: list[str] = []
    number = 0
    for turn in turns:
        for call in turn["tool_calls"]:
            call["id"], number = call["id"] or call_id(number), number + 1
        if turn["role"] != "tool":
            waiting = [call["id"] for call in turn["tool_calls"]]
        elif waiting:
            turn["tool_call_id"] = turn["tool_call_id"] or waiting[0]
            waiting = [each for each in waiting if each != turn["tool_call_id"]]
