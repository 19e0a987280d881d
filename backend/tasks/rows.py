"""One row of a task file as a task, the same whichever format it came in."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from string import ascii_uppercase
from typing import Any, NamedTuple

from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.tasks.columns import plain
from rollbook.db.jsontext import as_text, decode
from rollbook.db.records import Json, Message

_WHOLE = re.compile(r"-?[0-9]+\.0")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*[1-9]|\.0)?")
_INDEX = re.compile(r"[0-9]{1,2}")
_LETTER = re.compile(r"\(?([A-Za-z])[).]?")
_LETTERED = re.compile(r"\(?([A-Z])(?:\)|[.:]\s)\s*(.+)", re.DOTALL)
_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](?i:role|content|from|value)["']\s*:""")
_TEXTS = re.compile(r"""\s*\[\s*["']""")

BY_LETTER, BY_TEXT = "a letter", "a choice's text"
FROM_ZERO, FROM_ONE = "an index from 0", "an index from 1"


class Row(NamedTuple):
    file: str
    place: str
    values: Json
    """Its keys are in lower case."""
    from_table: bool
    """Its values are then all text, whatever they stand for."""

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}"

    @property
    def sheet(self) -> str:
        return self.place.rpartition(", row")[0] if self.place.startswith("sheet ") else ""

    def get(self, column: str) -> Any:
        if column in self.values or "." not in column:
            return self.values.get(column)
        value: Any = self.values
        for part in column.split("."):
            inner = literal(value)
            if not isinstance(inner, dict):
                return None
            value = next((item for key, item in inner.items() if plain(key) == plain(part)), None)
        return value


class Choices(NamedTuple):
    texts: list[str]
    labels: list[str]
    """What the file calls them. A model always sees letters."""

    def readings(self, reference: str) -> dict[str, int]:
        """The choice that a reference means, by each way in which it can be read."""
        given, found = reference.strip(), {}
        letter = _LETTER.fullmatch(given)
        if (label := (letter[1] if letter else given).upper()) in self.labels:
            found[BY_LETTER] = self.labels.index(label)
        folded = [text.casefold() for text in self.texts]
        if (own := _LETTERED.fullmatch(given)) and given not in self.texts and own[2] in self.texts:
            given = own[2]
        if given in self.texts:
            found[BY_TEXT] = self.texts.index(given)
        elif folded.count(given.casefold()) == 1:
            found[BY_TEXT] = folded.index(given.casefold())
        if _INDEX.fullmatch(given) and given not in self.labels:
            for way, index in ((FROM_ZERO, int(given)), (FROM_ONE, int(given) - 1)):
                if 0 <= index < len(self.texts):
                    found[way] = index
        return found


class RowReader:
    """Raises `BadRecord` for a row that is no task. `changes` counts the rows of each change that it made."""

    def __init__(self, roles: dict[str, list[str]], for_server: bool = False) -> None:
        self._roles, self._for_server = roles, for_server
        self._used = {column for columns in roles.values() for column in columns}
        self._ways = [BY_LETTER, BY_TEXT, FROM_ZERO]
        self.changes: Counter[str] = Counter()

    def learn_references(self, rows: Iterable[Row]) -> None:
        """A `2` may be a choice's text or its index. The whole file often tells which, where one row cannot."""
        ways = [BY_LETTER, BY_TEXT, FROM_ZERO, FROM_ONE]
        from_table = False
        for row in rows:
            from_table = row.from_table
            with suppress(BadRecord):  # `read` reports it, with its place.
                choices, reference = self._choices(row), self._reference(row)
                if choices and isinstance(reference, str) and (found := choices.readings(reference)):
                    ways = [way for way in ways if way in found]
            if not ways:
                break
        # Programs write JSON, and count from 0. People fill tables too, and may count from 1.
        if FROM_ZERO in ways and FROM_ONE in ways and not from_table:
            ways.remove(FROM_ONE)
        # Where no way fits every row, each row is read by itself.
        self._ways = ways or self._ways
        self.changes.clear()

    def read(self, row: Row, number: int) -> Json:
        """The fields of a `Task`, as plain JSON."""
        prompt, reference = self._prompt(row), self._reference(row)
        if isinstance(prompt, list):
            prompt, reference = self._without_answer(prompt, reference)
        columns = _cells(row, [key for key in row.values if key not in self._used])
        if choices := self._choices(row):
            columns["choices"] = choices.texts
            lines = "\n".join(f"{ascii_uppercase[at]}) {text}" for at, text in enumerate(choices.texts))
            if isinstance(prompt, str):
                prompt = f"{prompt.rstrip()}\n\n{lines}"
            else:
                last = next(message for message in reversed(prompt) if message.role == "user")
                last.content = f"{last.content.rstrip()}\n\n{lines}"
            self.changes["The choices were added to the prompt, with letters"] += 1
            if isinstance(reference, list):
                reference = [self._letter(choices, _text(each, "reference")) for each in reference]
            elif reference is not None:
                reference = self._letter(choices, _text(reference, "reference"))
        if not is_empty(system := self._one(row, "system")):
            prompt = self._with_system(prompt, _text(system, "system prompt"))
        if reference is None and "reference" in self._roles:
            self.changes["The reference is empty"] += 1
        task: Json = {
            "number": number,
            "id": self._id(row) if "id" in self._roles else str(number),
            "prompt": prompt if isinstance(prompt, str) else [message.model_dump() for message in prompt],
            "reference": reference,
            "columns": columns,
        }
        if self._for_server:
            task["role_cells"] = {role: _cells(row, used) for role, used in self._roles.items()}
        return task

    def _one(self, row: Row, role: str) -> Any:
        return row.get(self._roles[role][0]) if role in self._roles else None

    def _id(self, row: Row) -> str:
        """Empty if the row has none."""
        value = self._one(row, "id")
        text = "" if is_empty(value) else _text(value, "id").strip()
        return text[:-2] if row.from_table and _WHOLE.fullmatch(text) else text

    def _prompt(self, row: Row) -> str | list[Message]:
        columns = self._roles.get("prompt")
        if not columns:
            return ""
        parts = [value for column in columns if not is_empty(value := row.get(column))]
        if not parts:
            raise BadRecord(f"the prompt ('{columns[0]}') is empty. Fill it in, or remove the row.")
        if len(parts) > 1:
            self.changes[f"The prompt was joined from {' and '.join(map(repr, columns))}"] += 1
            return "\n\n".join(_text(part, "prompt") for part in parts)
        value = parts[0]
        if isinstance(value, str) and _MESSAGES.match(value):
            value = literal(value)
            if isinstance(value, str) and value.rstrip().endswith("]"):
                raise BadRecord(f"'{columns[0]}' looks like a list of messages, but is not valid JSON.")
        if not isinstance(value, list):
            return _text(value, "prompt")
        messages = read_messages(value, columns[0])
        if any(message.images or any(part.needed for part in message.unread) for message in messages):
            raise BadRecord(
                "the prompt holds an image or another part that is not text. Tasks are text only."
            )
        return messages

    def _reference(self, row: Row) -> Any:
        value = self._one(row, "reference")
        if is_empty(value):
            return None
        if not isinstance(value, str):
            return value if isinstance(value, list | dict) else _text(value, "reference")
        if row.from_table and _WHOLE.fullmatch(value.strip()):
            self.changes["A reference such as 18.0 was read as 18"] += 1
            return value.strip()[:-2]
        # Only lists of texts: [1, 2] may well be an interval.
        return literal(value) if row.from_table and _TEXTS.match(value) else value

    def _without_answer(self, messages: list[Message], reference: Any) -> tuple[list[Message], Any]:
        users = [at for at, message in enumerate(messages) if message.role == "user"]
        if not users or not messages[users[-1]].content.strip():
            raise BadRecord("the prompt has no message from the user, or the last one is empty.")
        end = next((at for at in range(users[-1], len(messages)) if messages[at].role == "assistant"), None)
        if end is not None:
            answer = next(each.content for each in reversed(messages) if each.role == "assistant")
            if reference is None and answer.strip():
                reference = answer
                self.changes["The final assistant turn was taken off the prompt, and is the reference"] += 1
            else:
                self.changes["The final assistant turn was taken off the prompt"] += 1
        for message in messages:
            message.masked = message.role == "assistant"
        return messages[:end], reference

    def _with_system(self, prompt: str | list[Message], system: str) -> list[Message]:
        messages = [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
        if messages[0].role == "system" and messages[0].content == system:
            return messages
        return [Message(role="system", content=system), *messages]

    def _choices(self, row: Row) -> Choices | None:
        columns = self._roles.get("choices")
        if not columns:
            return None
        given = [row.get(column) for column in columns] if len(columns) > 1 else literal(row.get(columns[0]))
        if is_empty(given):
            return None
        labels, texts = _labelled(given)
        while texts and is_empty(texts[-1]):  # A question with fewer choices than the others.
            texts = texts[:-1]
        if any(map(is_empty, texts)):
            raise BadRecord("one of the choices is empty. Fill it in, or move the later ones up.")
        if len(texts) > len(ascii_uppercase):
            raise BadRecord(f"there are {len(texts)} choices, and letters for only {len(ascii_uppercase)}.")
        names = [str(label).strip().upper() for label in labels or ascii_uppercase][: len(texts)]
        return (
            Choices(_unlettered([_text(text, "choice").strip() for text in texts]), names) if texts else None
        )

    def _letter(self, choices: Choices, reference: str) -> str:
        found = {way: at for way, at in choices.readings(reference).items() if way in self._ways}
        if not found:
            raise BadRecord(
                f"the reference {shown(reference)} is none of the {len(choices.texts)} choices. Write the "
                "letter of the right one, or use --field choices=none if these are not choices."
            )
        if len(set(found.values())) > 1:
            meanings = " or ".join(f"{way} ({ascii_uppercase[at]})" for way, at in found.items())
            raise BadRecord(
                f"the reference {shown(reference)} could be {meanings}. Write letters in every row."
            )
        way, index = next(iter(found.items()))
        if way != BY_LETTER:
            self.changes[f"The reference was read as {way}, and became its letter"] += 1
        return ascii_uppercase[index]


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value in ([], {}) or (isinstance(value, float) and math.isnan(value))


def _cells(row: Row, columns: Iterable[str]) -> Json:
    """Returns the values of those columns that are not empty, with the types that JSON would give them."""
    cells = {}
    for column in columns:
        value = row.get(column)
        if not is_empty(value):
            cells[column] = _whole(_typed(value) if row.from_table and isinstance(value, str) else value)
    return cells


def _text(value: Any, what: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        raise BadRecord(
            f"the {what} must be text, not {shown(value)}. Name a part with --field ROLE=COLUMN.KEY."
        )
    return as_text(_whole(value))


def _whole(value: Any) -> Any:
    """One empty cell makes pandas save a column's 18 as 18.0, and a spreadsheet does the reverse."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e16 else value


def _typed(cell: str) -> Any:
    """A cell as the number, list or object that JSON would hold. Text such as 007 or 1.10 stays text."""
    text = cell.lstrip(" ")
    if text in ("true", "false") or text.startswith(("[", "{")) or _NUMBER.fullmatch(text):
        with suppress(ValueError):
            return decode(text)
    return cell


def _unlettered(texts: list[str]) -> list[str]:
    """Choices that each begin with their own letter would otherwise show it twice."""
    found = [match for text in texts if (match := _LETTERED.fullmatch(text))]
    if "".join(match[1] for match in found) == ascii_uppercase[: len(texts)]:
        return [match[2] for match in found]
    return texts


def _labelled(given: Any) -> tuple[list[Any], list[Any]]:
    """The labels of choices, if they have any, and their texts."""
    if isinstance(given, list):
        if all(isinstance(item, dict) and {"label", "text"} <= item.keys() for item in given):
            return [item["label"] for item in given], [item["text"] for item in given]
        return [], given
    if isinstance(given, dict):
        labels, texts = given.get("label"), given.get("text")
        if isinstance(labels, list) and isinstance(texts, list) and len(labels) == len(texts):
            return labels, texts
        if all(len(label) == 1 for label in given):
            return sorted(given), [given[label] for label in sorted(given)]
    raise BadRecord(
        f'the choices must be a list such as ["yes", "no"], not {shown(given)}. '
        "If these are not choices, use --field choices=none."
    )
