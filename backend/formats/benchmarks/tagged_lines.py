"""Finds the lines tagged [START], [STEP] and [END] in a script's output, and reads their fields.

Scripts print these with f-strings and escape nothing, so a value's end is told by the keys that follow it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from rollbook.backend.formats.shapes import values
from rollbook.backend.system.reading.results import not_utf8_record
from rollbook.backend.system.reading.text import UNDECODED
from rollbook.db import jsontext
from rollbook.db.records import Json

TEXT = "text"
"""The key of the words that come before a line's first field."""

_LONGEST_REPR = 2**16  # Python's parser takes a hundred times the memory of its text.
_FREE_TEXT = ("action", "error", "feedback", "message", "reason", "reasoning")

# Colours, and what joining files of several encodings leaves behind.
_INVISIBLE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]|[\x00\ufeff]")
# After a quote, a tag is part of a string in JSON or in code.
_TAG = re.compile(r"""([^"'`{]{0,200}?)\[(START|STEP|END)\][\s:|]*""")
_TAG_IN_OBJECT = re.compile(r"""\{\s*"(?:event|type|tag)":\s*"\[?(START|STEP|END)\]?",\s*""")
_OPENS_FIELDS = re.compile(r"\{|\w+=")
_KEY = re.compile(r"(?<![^\s,|;])([A-Za-z_][\w.]*+)=(?!=)")
_KEY_WITH_COLON = re.compile(r"(?<![^\s,|;])([A-Za-z_]\w*+): ")
_OWN_LINE = re.compile(r"\s*+(?![A-Z]+:)([A-Za-z_][\w ]{0,40}+)[:=](.*)")
_NUMBER = r"(?:[-+]?(?:\.?\d[\d.,e+-]*+|nan|inf)|null|none)"
_RESULT = re.compile(
    rf"(?<![^\s,|;])(?:(?:reward|score|steps|rewards)(?:=|: )(?:{_NUMBER}|\{{)|(?:done|success)(?:=|: )(?:true|false)"
    r"|error(?:=|: )(?:null|none))",
    re.I,
)
_ERROR = re.compile(r"(?<![^\s,|;])error=")
_NO_ERROR = re.compile(r"(?:null|none)[\s,|;]++\w++=", re.I)
_LOG_LEVEL = re.compile(r"\s*+\[[A-Z]++\]")
_REWARD_AND_DONE = re.compile(r"(?<![^\s,|;])reward=[^\s=]*+[\s|]++done=", re.I)
_ENDS_IN_REWARD = re.compile(rf"(?<!\S)reward={_NUMBER}\s*+$", re.I)
_BRACKET_OR_STRING = re.compile(r"""[\[\]{}]|"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?""", re.S)
_DIGIT = re.compile(r"\d")


@dataclass
class Tagged:
    """One tagged line, with any lines that continue it. `at` is its index among the file's lines."""

    at: int
    prefix: str
    tag: str
    body: str
    line_count: int = 1
    fields: Json = field(default_factory=dict)
    fault: str = ""


def tagged_lines(given: Sequence[str]) -> Iterator[Tagged]:
    """Yields the tagged lines in order. One that cannot be read has a `fault`."""
    lines = [_INVISIBLE.sub("", line) for line in given]
    found = [line for at, text in enumerate(lines) if (line := _tagged(at, text))]
    bounds = pairwise([*(line.at for line in found), len(lines)])
    for line, (start, stop) in zip(found, bounds, strict=True):
        below = [_without_prefix(text, line.prefix) for text in lines[start + 1 : stop]]
        _read(line, below)
        if UNDECODED.search(line.body):
            line.fault = not_utf8_record()
        yield line


def _tagged(at: int, text: str) -> Tagged | None:
    if match := _TAG_IN_OBJECT.match(text):
        return Tagged(at, "", match[1], "{" + text[match.end() :])
    match = _TAG.match(text)
    if not match:
        return None
    prefix, body = match[1], text[match.end() :]
    # A sentence may only mention a tag. A logger's prefix ends in punctuation, a digit or its level.
    is_in_sentence = prefix.rstrip()[-1:].islower()
    if is_in_sentence and not _OPENS_FIELDS.match(body):
        return None
    return Tagged(at, prefix, match[2], body)


def _without_prefix(text: str, prefix: str) -> str:
    """Docker puts its prefix, with another time, before each line of a value too."""
    if prefix.strip() and _DIGIT.sub("0", text[: len(prefix)]) == _DIGIT.sub("0", prefix):
        return text[len(prefix) :]
    return text


def _read(line: Tagged, below: list[str]) -> None:
    """Fills in the fields. `below` is the output up to the next tagged line."""
    is_bare = not line.body.strip()
    if line.body.startswith("{") or (is_bare and below and below[0].startswith("{")):
        _read_object(line, "\n".join([line.body, *below]))
    elif is_bare:
        own = [line.body]
        for match in map(_OWN_LINE.match, below):
            if not match:
                break
            line.fields.setdefault("_".join(match[1].lower().split()), match[2].strip())
            own.append(match[0])
        line.body = "\n".join(own)
    else:
        line.fields = _pairs(line.body)
        if line.tag == "STEP" and (rest := _rest_of_action(line, below)):
            line.body = "\n".join([line.body, *rest])
            line.fields = _pairs(line.body)
    line.line_count = line.body.count("\n") + 1


def _rest_of_action(line: Tagged, below: list[str]) -> list[str]:
    """An action with line breaks goes on to the line that has its reward."""
    if "action" not in line.fields or {"reward", "done"} <= line.fields.keys():
        return []
    for at, text in enumerate(below):
        if _LOG_LEVEL.match(text):
            continue
        if "reward" in line.fields:
            # Only a whole ending shows that the first line's reward was a word of the action.
            is_last = _REWARD_AND_DONE.search(text) and _ERROR.search(text)
        else:
            is_last = _REWARD_AND_DONE.search(text) or _ENDS_IN_REWARD.search(text)
        if is_last:
            return below[: at + 1]
    return []


def _read_object(line: Tagged, text: str) -> None:
    start = text.index("{")
    end = _closed_at(text, start)
    value = literal(text[start:end]) if end else None
    if not end or not isinstance(value, dict):
        line.fault = f"the object after [{line.tag}] is cut off, or is not valid JSON"
        return
    after = text[end:].partition("\n")[0]
    line.body = text[:end] + after
    line.fields = _pairs(after) | {key.lower(): item for key, item in value.items()}


def literal(text: str) -> object:
    """Returns the value that a text spells in JSON or in Python, or else the text."""
    try:
        return jsontext.decode(text)
    except ValueError:
        return text if len(text) > _LONGEST_REPR else values.literal(text)


def _pairs(body: str) -> Json:
    keys = _KEY if _KEY.search(body) else _KEY_WITH_COLON
    fields: Json = {}
    key = keys.search(body)
    lead = (body[: key.start()] if key else body).strip(" \t,|")
    if lead:
        fields[TEXT] = lead
    # A search that fails has read the whole line, so it is not made again.
    brackets_close, separator = True, ""
    while key:
        name, start = key[1].lower(), key.end()
        fields[name] = ""
        closed = start
        if brackets_close and body.startswith(("{", "[", '"', "'"), start):
            closed = _closed_at(body, start) or start
            brackets_close = closed > start
        is_text = name in _FREE_TEXT and not (name == "error" and _NO_ERROR.match(body, start))
        if is_text and name == "error" and closed == start and {"reward", "done"} <= fields.keys():
            key = None
        elif is_text:
            key = _key_after_text(body, start, closed, keys, fields)
        else:
            key = next((each for each in keys.finditer(body, closed) if each[1].lower() not in fields), None)
        value = body[start : key.start() if key else None].strip()
        # A comma may end an action too, so the other fields show whether it parts them.
        if key and not is_text and value.endswith((",", "|", ";")):
            separator = value[-1]
        fields[name] = _unquoted(value.removesuffix(separator).rstrip() if key else value)
    return fields


def _key_after_text(
    body: str, start: int, closed: int, keys: re.Pattern[str], known: Json
) -> re.Match[str] | None:
    """Finds the key after a value that may hold anything. It is in quotes or brackets from `start` to `closed`."""
    usual = [] if "reward" in known else [match.start() for match in _REWARD_AND_DONE.finditer(body, start)]
    if usual and usual[-1] >= closed:
        return keys.match(body, usual[-1])
    for pattern in (_RESULT, _ERROR):
        for match in pattern.finditer(body, closed):
            key = keys.match(body, match.start())
            if key and key[1].lower() not in known:
                return key
    # A value that was cut short may seem to close only after the keys that end it.
    return keys.match(body, usual[-1]) if usual else None


def _closed_at(text: str, start: int) -> int | None:
    """Returns the end of the string or the brackets that open at `start`."""
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        if token[0] in ("{", "["):
            depth += 1
        elif token[0] in ("}", "]"):
            depth -= 1
        elif len(token[0]) < 2 or token[0][0] != token[0][-1]:
            return None
        if depth == 0:
            return token.end()
    return None


def _unquoted(value: str) -> str:
    if not value.startswith(('"', "'")) or _closed_at(value, 0) != len(value):
        return value
    inside = literal(f"[{value}]")
    return inside[0] if isinstance(inside, list) else value[1:-1]
