"""`table` and `alpaca`: a prompt and a response in columns, under their usual names or those that the user gives."""

from collections.abc import Mapping
from itertools import cycle

from rollbook.backend.formats.chats.chat_row import REFERENCE, ChatRow, column_name, is_turns, turns
from rollbook.backend.formats.log_fields import as_context
from rollbook.backend.formats.paths import paths_of
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, shown
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.values import is_blank, literal
from rollbook.backend.llm.codec import as_string
from rollbook.db.records import Json, Message

PROMPTS = (
    "prompt",
    "instruction",
    "question",
    "query",
    "problem",
    "user",
    "user_message",
    "input",
    "inputs",
    "questions",
    "prompts",
    "request",
)
RESPONSES = (
    *("response", "completion", "output", "model_response", "model_output", "model_answer", "generation"),
    *("prediction", "reply", "assistant", "solution", "answer", "outputs", "targets", "answers", "responses"),
)


class Table(Reader):
    description = "Tables of prompts and responses"

    def __init__(self, fields: Mapping[str, str] | None = None) -> None:
        self._fields = fields or {}

    def fits(self, document: Json) -> bool:
        if self._fields:
            return True
        # An object there holds more than the text, and the user must say which part is meant.
        said = [
            key for key, value in document.items() if not isinstance(value, list | dict) or is_turns(value)
        ]
        texts = set(map(column_name, said))
        return bool(texts.intersection(PROMPTS) and texts.intersection(RESPONSES))

    def read(self, document: Json, source: object) -> list[ReadResult]:
        row = ChatRow(document)
        # Named columns are taken first, so that none of them is also read by its usual name.
        given = {role: self._named(row, role, document) for role in ("messages", "prompt", "response")}
        if given["messages"]:
            messages = given["prompt"] + given["messages"] + given["response"]
            return [row.result(row.episode(messages))]
        prompt = as_context(given["prompt"]) or asked(row)
        response = given["response"] or _answered(row)
        reference = row.read_as("reference", *REFERENCE, "answer", "target", "expected")
        return [row.result(row.episode(prompt + response, reference=reference))]

    def _named(self, row: ChatRow, role: str, document: Json) -> list[Message]:
        if role not in self._fields:
            return []
        paths = [path.strip() for path in self._fields[role].split("+")]
        values = [row.take_path(path, role) for path in paths]
        if all(value is None for value in values):
            found = ", ".join(path for path, _ in paths_of(document, depth=2))[:300]
            raise BadRecord(f"'{paths[0]}', which is to be the {role}, is missing. The fields are: {found}")
        if role == "messages":
            named = zip(paths, values, strict=True)
            return [said for path, value in named if value for said in read_messages(value, path)]
        joined = "\n\n".join(as_string(value) for value in values if not is_blank(value))
        return turns(
            values[0] if len(values) == 1 else joined, "user" if role == "prompt" else "assistant", paths[0]
        )


class Alpaca(Table):
    description = "Alpaca"

    def fits(self, document: Json) -> bool:
        keys = {key.strip().lower() for key in document}
        return "instruction" in keys and bool(keys & {"output", "response"})


def asked(row: ChatRow) -> list[Message]:
    """A row's prompt, after any earlier turns."""
    earlier = _history(literal(row.take("history")))
    if row.has("instruction") and not row.name_of("prompt"):
        pieces = (row.take("instruction"), row.take("input", "context"))
        # As LLaMA-Factory joins them.
        if text := "\n".join(as_string(piece) for piece in pieces if piece is not None):
            return [*earlier, Message(role="user", content=text)]
    if not (name := row.name_of(*PROMPTS)):
        raise BadRecord("the prompt is missing or empty")
    row.roles[name] = "prompt"
    return earlier + as_context(row.take_turns("user", *PROMPTS))


def _answered(row: ChatRow) -> list[Message]:
    """By the columns that are there, so that an empty response is never replaced by the reference."""
    if not (name := next((name for name in RESPONSES if row.has(name)), "")):
        raise BadRecord("the response is missing")
    row.roles[row.name_of(name) or name] = "response"
    return row.take_turns("assistant", name)


def _history(given: object) -> list[Message]:
    """Pairs of a question and its answer, which are trained on too, or messages."""
    if is_blank(given):
        return []
    if not isinstance(given, list):
        raise BadRecord(f"'history' must be a list, not {shown(given)}")
    if all(isinstance(pair, list) and len(pair) == 2 for pair in given):
        roles = cycle(("user", "assistant"))
        given = [{"role": next(roles), "content": text} for pair in given for text in pair]
    return read_messages(given, "history")
