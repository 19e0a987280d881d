"""Finds the answer in what a command printed, among its logs and colour codes."""

import re
from collections.abc import Sequence

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f]")
_LEVEL = "(?:DEBUG|INFO|WARN|WARNING|ERROR|TRACE)"
_LOG_LINE = re.compile(
    rf"""\s*(?:
        \[?(?:\d{{4}}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d\S*\s+\S  # A time, and then a message.
        | {_LEVEL}(?::|\s+\S)
        | \[(?i:{_LEVEL}|step\ \d+|tool|agent|chain)\b[^\]\n]*\]
        | [\u2500-\u257f]  # A box or a rule, as Rich draws them.
        | (?i:(?:done|finished|completed)\ in|took|elapsed:?)\ \d[\d.:]*\ ?(?:m?s|sec\w*)\W*$
        | >\ (?:Entering\ new|Finished\ chain)
    )""",
    re.X,
)
_NUMBER = re.compile(r"[-+$]?\d[\d,./]*%?")
_FEW_WORDS = re.compile(r"\w[\w'-]*(?: [\w'-]+){0,3}")
_OPENS, _CLOSES = "<answer>", "</answer>"


def as_seen(output: str) -> str:
    """Returns output as a terminal would leave it: without colour codes, and lines that were written over."""
    lines = _ESCAPE.sub("", output).split("\n")
    return "\n".join(_CONTROL.sub("", line.rstrip("\r").rpartition("\r")[2]) for line in lines)


def answer_in(printed: str, replies: Sequence[str]) -> str:
    """Returns the end of the output that is its answer. `replies` are what its models said last, latest first."""
    lines = printed.rstrip().split("\n")
    replies = [reply.strip() for reply in replies if reply.strip()]
    whole = _whole_answer(lines, replies)
    if whole is not None:
        return whole
    end = len(lines)
    while end and (not lines[end - 1].strip() or _LOG_LINE.match(lines[end - 1])):
        end -= 1
    if not end:
        return printed.strip()  # An answer may well be drawn in a box.
    lines = lines[:end]
    whole = _whole_answer(lines, replies)
    if whole is not None:
        return whole
    start = max((at + 1 for at, line in enumerate(lines) if _LOG_LINE.match(line)), default=0)
    rest = "\n".join(lines[start:]).strip("\n").rstrip()
    is_quoted = any(rest in reply for reply in replies)
    if not is_quoted and _stands_alone(lines[start:], replies):
        return lines[-1].strip()
    return rest


def _whole_answer(lines: list[str], replies: Sequence[str]) -> str | None:
    """Returns the reply or the tagged text that these lines end with, if there is one."""
    text = "\n".join(lines).rstrip()
    for reply in replies:
        before = text.removesuffix(reply)
        if before != text and not before.rpartition("\n")[2].strip():
            return reply
    if text.endswith(_CLOSES) and _OPENS in text:
        return text.removesuffix(_CLOSES).rpartition(_OPENS)[2].strip()
    return None


def _stands_alone(lines: list[str], replies: Sequence[str]) -> bool:
    """Whether the last line is a bare value after lines of another kind, and so no item of a list."""
    *earlier, last = [line.rstrip() for line in lines if line.strip()]
    if not earlier:
        return False
    if _NUMBER.fullmatch(last):
        return not _NUMBER.fullmatch(earlier[-1])
    is_said_alone = any(last in reply and earlier[-1].strip() not in reply for reply in replies)
    return is_said_alone and bool(_FEW_WORDS.fullmatch(last))
