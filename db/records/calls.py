"""An episode's tool calls with their results, and what the `call` table holds of them."""

import re
from typing import Any, NamedTuple

from rollbook.db.jsontext import as_text, scrub
from rollbook.db.records import Episode, Json, Message, Step

LONGEST_ERROR = 160
_PARTICULAR = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|\u201c[^\u201d]*\u201d)|(?<![\w<])[~.]*/[\w./-]+|[$#]?\b[\w.@:/-]*\d(?:[\w.@:/-]*\w)?"""
)
_SAYS_NOTHING = re.compile(
    r"\W*(?:(?:exit|return)[ _]?code\W*\d+|(?:wall time|chunk id|output)\b.*|process exited.*)?\W*", re.I
)
_READS = frozenset(
    (
        *(
            "get",
            "list",
            "find",
            "search",
            "read",
            "lookup",
            "look",
            "fetch",
            "query",
            "show",
            "view",
            "check",
        ),
        *(
            "describe",
            "browse",
            "count",
            "calculate",
            "compute",
            "think",
            "info",
            "details",
            "status",
            "tree",
        ),
    )
)
_WRITES = frozenset(
    (
        "set",
        "update",
        "create",
        "add",
        "delete",
        "remove",
        "change",
        "modify",
        "edit",
        "write",
        "send",
        "in",
        "out",
    )
)


class Call(NamedTuple):
    step: int
    tool: str
    arguments: Any
    result: Any
    """None where none is recorded."""
    failed: bool | None
    """None where nothing says."""

    def row(self) -> tuple[int, str, bool | None, str | None]:
        return self.step, scrub(self.tool), self.failed, error_pattern(self.result) if self.failed else None


def calls_of(episode: Episode) -> list[Call]:
    """The calls that were made. One in a turn that gave no step, such as a failed try, was not."""
    calls: list[Call] = []
    for number, step in enumerate(episode.steps):
        if step.observation is None:
            calls += _logged_calls(number, step, episode.messages)
        elif isinstance(tool := step.action.get("tool_name"), str):
            is_last = number + 1 == len(episode.steps)
            seen = episode.final_observation if is_last else episode.steps[number + 1].observation
            result = seen and (seen.get("error") or seen.get("result", seen))
            calls.append(Call(number, tool, step.action.get("arguments") or {}, result, call_failed(seen)))
    return calls


def call_failed(observation: Json | None) -> bool | None:
    """OpenEnv reports a call that it could not make in `error`, and a tool's own failure as MCP does."""
    if observation is None:
        return None
    result = observation.get("result")
    flagged = isinstance(result, dict) and (result.get("is_error") or result.get("isError"))
    return bool(observation.get("error") or flagged)


def seems_to_read(tool: str) -> bool:
    """Says whether a tool is named like a lookup, such as `get_order` or `orderStatus`."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool)}
    return not words.isdisjoint(_READS) and words.isdisjoint(_WRITES)


def error_pattern(result: Any) -> str:
    """A failure's message without its numbers, ids, paths and quoted names, so that its like are counted together."""
    text = _text_in(result)
    if "Traceback (most recent call last)" in text:
        lines = text[-2000:].strip().split("\n")[::-1]
    else:
        lines = text[:2000].split("\n")
    line = next((line for line in lines if not _SAYS_NOTHING.fullmatch(line)), lines[0])
    pattern = " ".join(_PARTICULAR.sub("\u2026", line[: 2 * LONGEST_ERROR]).split())
    return scrub(pattern[:LONGEST_ERROR]) or "(no message)"


def _text_in(result: Any) -> str:
    if isinstance(result, list) and result:
        return _text_in(result[0])
    if isinstance(result, dict):
        key = next((key for key in ("message", "error", "text", "content") if result.get(key)), None)
        return _text_in(result[key]) if key else as_text(result)
    return "" if result is None else str(result)


def _logged_calls(number: int, step: Step, messages: list[Message]) -> list[Call]:
    """Results are looked for only up to the next turn, since some logs use one id for many calls."""
    if step.message is None or not 0 <= step.message < len(messages):
        return []
    results: dict[str, tuple[str, bool | None]] = {}
    for at in range(step.message + 1, len(messages)):
        if messages[at].resent:
            continue
        if messages[at].role == "assistant":
            break
        results[messages[at].tool_call_id] = messages[at].content, messages[at].failed
    return [
        Call(number, call.name, call.arguments, *results.get(call.id, (None, None)))
        for call in messages[step.message].tool_calls
    ]
