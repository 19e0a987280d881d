"""One row of a task file as a task."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from rollbook.backend.formats.reader import BadRecord, shown
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.scoring.graders.reading import is_stand_in
from rollbook.backend.tasks import names
from rollbook.backend.tasks.called_names import how_tests_call
from rollbook.backend.tasks.cells import Row, is_empty, is_text, text_of, texts_in, typed_cells
from rollbook.backend.tasks.choice_columns import series_among
from rollbook.backend.tasks.choices import BY_LETTER, BY_TEXT, FROM_ONE, FROM_ZERO, Choices, read_choices
from rollbook.backend.tasks.expected import expected_cells
from rollbook.backend.tasks.fields import IGNORE, Roles, choice_of
from rollbook.backend.tasks.images import add_images, has_image_tag
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json, Message

_WHOLE = re.compile(r"-?[0-9]+\.0")
_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](?i:role|content|from|value)["']\s*:""")
_TEXTS = re.compile(r"""\s*\[\s*["']""")
_MARKDOWN_IMAGE = re.compile(r"!\[[^\[\]\n]*\]\([^()\s]+\)")

LACKS_ITS_IMAGE = "The prompt has an <image> tag, and is sent with no image"

Prompt = str | list[Message]


class RowReader:
    """Raises `BadRecord` for a row that is no task. `changes` counts the rows of each change that it made."""

    def __init__(self, roles: Roles, for_server: bool = False) -> None:
        self._roles = {role: columns for role, columns in roles.items() if role != IGNORE}
        self._for_server = for_server
        self._used = {column for columns in self._roles.values() for column in columns}
        if len(roles.get("prompt", [])) > 1:  # A grader may want a passage by itself.
            self._used -= {
                column
                for column in roles["prompt"]
                if names.is_among(column, names.BACKGROUND + names.WRITINGS)
            }
        self._used -= set(roles.get("scenario", []))  # A task's setup and its graders may want them too.
        reference = roles.get("reference", [""])[0]
        self._right = reference if reference in roles.get("choices", []) else ""
        """The column that is both the reference and among the choices."""
        self._ways = [BY_LETTER, BY_TEXT, FROM_ZERO]
        self.changes: Counter[str] = Counter()
        self.image_files: set[str] = set()
        self.has_references = False

    def learn_references(self, rows: Iterable[Row]) -> None:
        """A `2` may be a choice's text or its index. The whole file often tells which, where one row cannot."""
        if self._right or not {"choices", "reference"} <= self._roles.keys():
            return
        ways = [BY_LETTER, BY_TEXT, FROM_ZERO, FROM_ONE]
        from_table = False
        for row in rows:
            from_table = row.from_table
            with suppress(BadRecord):  # `read` reports it, with its place.
                choices = read_choices(row, self._roles["choices"])
                for reference in texts_in(self._reference(row)):
                    if choices and (found := choices.readings(reference)):
                        ways = [way for way in ways if way in found]
            if not ways:
                break
        if FROM_ZERO in ways and FROM_ONE in ways:
            unlikely = self._unlikely_counting(from_table)
            ways = [way for way in ways if way != unlikely]
        # Where no way fits every row, each row is read by itself.
        self._ways = ways or self._ways
        self.changes.clear()

    def _unlikely_counting(self, from_table: bool) -> str | None:
        """Returns the way to count that is not meant, where the references fit both."""
        start = next((series.start for series in series_among(self._roles["choices"])), "")
        if start == "0":
            return FROM_ONE
        # A `label` counts from 0 even beside `choice1` and `choice2`.
        if start == "1" and not re.search("label|idx|index", self._roles["reference"][0]):
            return FROM_ZERO
        # Programs write JSON, and count from 0. People fill tables too, and may count from 1.
        return None if from_table else FROM_ONE

    def read(self, row: Row, number: int) -> Json:
        """The fields of a `Task`, as plain JSON."""
        columns = typed_cells(row, [key for key in row.values if key not in self._used])
        columns |= expected_cells(row)
        if "scenario" in self._roles:
            self._add_scenario(row, columns)
        prompt, reference = self._question(row, columns)
        prompt = self._with_system(self._with_images(prompt, row), row)
        if reference is None and "reference" in self._roles:
            self.changes["The reference is empty"] += 1
        self.has_references = self.has_references or reference is not None
        task: Json = {
            "number": number,
            "id": self._id(row) if "id" in self._roles else str(number),
            "prompt": prompt if isinstance(prompt, str) else [message.model_dump() for message in prompt],
            "reference": reference,
            "columns": columns,
        }
        if self._for_server:
            task["role_cells"] = {role: typed_cells(row, used) for role, used in self._roles.items()}
        return task

    def _add_scenario(self, row: Row, columns: Json) -> None:
        """Puts the scenario where a task is known to have it, if its own columns are called otherwise."""
        given = self._roles["scenario"]
        cells = typed_cells(row, given)
        if not cells and "prompt" not in self._roles:
            raise BadRecord(f"the scenario ('{given[0]}') is empty. Fill it in, or remove the row.")
        if not cells:
            self.changes["The scenario is empty, so the simulated user is told the prompt"] += 1
        elif len(given) > 1 or given[0] not in names.SCENARIOS:
            columns["scenario"] = cells if len(given) > 1 else cells[given[0]]
        start = columns.get("initial_state")
        if isinstance(start, dict) and start.get("message_history"):
            self.changes[
                "The earlier turns in initial_state are shown to neither the agent nor its user"
            ] += 1

    def text_sent(self, row: Row) -> str:
        """Returns all the text of a row's prompt, whatever is wrong with its reference or its images."""
        prompt = self._prompt(row)
        if isinstance(prompt, list):
            prompt, _ = self._without_answer(prompt, None)
        prompt, _ = self._with_choices(prompt, row)
        return _all_text(self._with_system(prompt, row))

    def _question(self, row: Row, columns: Json) -> tuple[Prompt, Any]:
        """Returns the prompt with its options, and the reference. The options are added to `columns` too."""
        prompt, reference = self._prompt(row), None if self._right else self._reference(row)
        if isinstance(prompt, list):
            prompt, reference = self._without_answer(prompt, reference)
        prompt, choices = self._with_choices(prompt, row)
        if choices:
            columns["choices"] = choices.texts
            letters = self._letters(choices, reference)
            if isinstance(letters, list) and len(letters) > 1:
                self.changes["Several choices are right, and any one of them counts"] += 1
            return prompt, letters
        if prompt and reference and (calls := how_tests_call(_all_text(prompt), reference, columns)):
            self.changes["The names that the tests call were added to the prompt"] += 1
            return _followed_by(prompt, calls), reference
        return prompt, reference

    def _one(self, row: Row, role: str) -> Any:
        return row.get(self._roles[role][0]) if role in self._roles else None

    def _id(self, row: Row) -> str:
        """Empty if the row has none."""
        value = self._one(row, "id")
        text = "" if is_empty(value) else text_of(value, "id").strip()
        return text[:-2] if row.from_table and _WHOLE.fullmatch(text) else text

    def _prompt(self, row: Row) -> Prompt:
        columns = self._roles.get("prompt")
        if not columns:
            return ""
        cells = {column: value for column in columns if not is_empty(value := row.get(column))}
        # A passage without its question asks nothing.
        questions = [column for column in columns if column in self._used] or columns
        if not cells and typed_cells(row, self._roles.get("scenario", [])):
            return ""
        if cells.keys().isdisjoint(questions):
            raise BadRecord(f"the prompt ('{questions[0]}') is empty. Fill it in, or remove the row.")
        parts = [_part(cell, column, is_alone=len(columns) == 1) for column, cell in cells.items()]
        if len(parts) == 1:
            return parts[0]
        self.changes[f"The prompt was joined from {' and '.join(map(repr, columns))}"] += 1
        return _joined(parts)

    def _reference(self, row: Row) -> Any:
        columns = self._roles.get("reference", [])
        found = [answer for column in columns if (answer := self._answer(row, column)) is not None]
        if len(found) < 2:
            return found[0] if found else None
        return list(dict.fromkeys(texts_in(found)))

    def _answer(self, row: Row, column: str) -> Any:
        value = row.get(column)
        if is_empty(value):
            return None
        listed = _listed_answers(literal(value) if row.from_table else value)
        if listed is not None:
            return list(dict.fromkeys(listed)) or None
        if not isinstance(value, str):
            return value if isinstance(value, list | dict) else text_of(value, "reference")
        if row.from_table and _WHOLE.fullmatch(value.strip()):
            self.changes["A reference such as 18.0 was read as 18"] += 1
            return value.strip()[:-2]
        # Only lists of texts: [1, 2] may well be an interval.
        if row.from_table and _TEXTS.match(value):
            return literal(value)
        if ";" in value and names.is_among(column, names.FURTHER_ANSWERS):
            self.changes[f"'{column}' was divided into answers at its semicolons"] += 1
            return [answer.strip() for answer in value.split(";") if answer.strip()] or None
        return value

    def _without_answer(self, messages: list[Message], reference: Any) -> tuple[list[Message], Any]:
        users = [at for at, message in enumerate(messages) if message.role == "user"]
        if not users or not (messages[users[-1]].content.strip() or messages[users[-1]].images):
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

    def _with_system(self, prompt: Prompt, row: Row) -> Prompt:
        if is_empty(given := self._one(row, "system")):
            return prompt
        messages, system = _as_messages(prompt), text_of(given, "system prompt")
        if messages[0].role == "system" and messages[0].content == system:
            return messages
        return [Message(role="system", content=system), *messages]

    def _with_images(self, prompt: Prompt, row: Row) -> Prompt:
        columns = self._roles.get("image", [])
        if isinstance(prompt, str) and not columns and "<image" not in prompt and "![" not in prompt:
            return prompt
        messages = _as_messages(prompt)
        self.image_files.update(add_images(messages, row, columns))
        if any(message.images for message in messages):
            self.changes["The prompt holds an image"] += 1
            return messages
        if has_image_tag(messages):
            if columns:
                raise BadRecord(f"the prompt has an <image> tag, and '{columns[0]}' is empty. Fill it in.")
            self.changes[LACKS_ITS_IMAGE] += 1
        if _MARKDOWN_IMAGE.search(_all_text(prompt)):
            self.changes["The prompt links to an image in Markdown, which is sent as mere text"] += 1
        return prompt

    def _with_choices(self, prompt: Prompt, row: Row) -> tuple[Prompt, Choices | None]:
        choices = read_choices(row, self._roles["choices"], self._right) if "choices" in self._roles else None
        if not choices:
            return prompt, None
        question = prompt if isinstance(prompt, str) else _last_question(prompt).content
        # Files tend to list the right answer first.
        if self._right and not choices.are_in(question):
            given, choices = choices, choices.mixed(question)
            self.changes["The choices were put in a fixed order that does not give the answer away"] += 1
            if len(choices.texts) < len(given.texts):
                self.changes["A choice that was given twice is shown once"] += 1
        if choices.are_in(question):
            self.changes["The prompt already lists its choices"] += 1
            return prompt, choices
        self.changes["The choices were added to the prompt, with letters"] += 1
        return _followed_by(prompt, choices.lines()), choices

    def _letters(self, choices: Choices, reference: Any) -> str | list[str] | None:
        if self._right:
            letters = [ascii_uppercase[at] for at, text in enumerate(choices.texts) if text in choices.right]
            return letters[0] if len(letters) == 1 else letters or None
        if isinstance(reference, list):
            return [self._letter(choices, text_of(each, "reference")) for each in reference]
        if reference is None:
            return None
        text = text_of(reference, "reference")
        if is_stand_in(text) and not choices.readings(text):
            return None  # It counts as an empty one, which the check names.
        return self._letter(choices, text)

    def _letter(self, choices: Choices, reference: str) -> str:
        found = {way: at for way, at in choices.readings(reference).items() if way in self._ways}
        if not found and _are_letters(reference, choices):
            raise BadRecord(
                f"the reference {shown(reference)} asks for several choices at once, and a reply can give "
                "only one. Remove the row."
            )
        if not found:
            raise BadRecord(
                f"the reference {shown(reference)} is none of the {len(choices.texts)} choices. Write the "
                f"letter of the right one, or use {choice_of('choices', 'none')} if these are not choices."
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


def _are_letters(reference: str, choices: Choices) -> bool:
    letters = re.sub(r"[\s,;]", "", reference)
    return len(set(letters)) == len(letters) > 1 and set(letters) <= set(
        ascii_uppercase[: len(choices.texts)]
    )


def _part(cell: Any, column: str, is_alone: bool) -> Prompt:
    """Returns one column's share of a prompt. Beside other columns, it may also be a list or an object."""
    if isinstance(cell, str) and _MESSAGES.match(cell):
        cell = literal(cell)
        if isinstance(cell, str) and cell.rstrip().endswith("]"):
            raise BadRecord(f"'{column}' looks like a list of messages, but is not valid JSON.")
    if isinstance(cell, list) and (is_alone or _MESSAGES.match(as_text(cell[:1]))):
        messages = read_messages(cell, column)
        lost = [part.what for message in messages for part in message.unread if part.needed]
        if lost:
            raise BadRecord(f"the prompt holds {lost[0]}. A task can hold only text and images.")
        return messages
    if is_alone or not isinstance(cell, list | dict):
        text = text_of(cell, "prompt")
    else:
        text = "\n\n".join(cell) if is_text(cell) else as_text(cell)
    if not is_alone and names.is_among(column, names.LABELLED):
        return f"{column.rpartition('.')[2].capitalize()}: {text}"
    return text


def _joined(parts: list[Prompt]) -> Prompt:
    """Joins texts. Beside a conversation, they go before or after its last question."""
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "\n\n".join(texts)
    (place, messages), *others = [(at, part) for at, part in enumerate(parts) if isinstance(part, list)]
    if others:
        raise BadRecord(f"two lists of messages cannot be joined. Choose one with {choice_of('prompt')}.")
    question, before = _last_question(messages), "".join(f"{text}\n\n" for text in texts[:place])
    question.content = "\n\n".join([before + question.content, *texts[place:]])
    for image in question.images:
        image.at += len(before)
    return messages


def _as_messages(prompt: Prompt) -> list[Message]:
    return [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt


def _all_text(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else "\n\n".join(message.content for message in prompt)


def _last_question(messages: list[Message]) -> Message:
    for message in reversed(messages):
        if message.role == "user":
            return message
    raise BadRecord("the prompt has no message from the user.")


def _followed_by(prompt: Prompt, text: str) -> Prompt:
    if isinstance(prompt, str):
        return f"{prompt.rstrip()}\n\n{text}"
    question = _last_question(prompt)
    question.content = question.content.rstrip()
    for image in question.images:
        image.at = min(image.at, len(question.content))
    question.content += f"\n\n{text}"
    return prompt


def _listed_answers(value: Any) -> list[str] | None:
    """Returns the right answers in a cell that holds them with their places in a passage, or with aliases."""
    if isinstance(value, list):
        are_spans = all(isinstance(item, dict) and {"text", "answer_start"} <= item.keys() for item in value)
        return texts_in([item["text"] for item in value]) if are_spans else None
    if not isinstance(value, dict):
        return None
    parts = {key.lower(): item for key, item in value.items()}
    if {"text", "answer_start"} <= parts.keys():
        return texts_in(parts["text"])
    if {"value", "aliases"} <= parts.keys():
        return texts_in([parts["value"], parts["aliases"]])
    return None
