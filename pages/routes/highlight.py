"""Source code as tokens, for `static/code.js` to colour."""

import time
from functools import lru_cache

from pydantic import BaseModel, Field
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

from rollbook.pages.routes.endpoints import router

MAX_CHARACTERS = 100_000
_SECONDS = 0.5
_KINDS = {
    Comment: "comment",
    String: "string",
    Number: "number",
    Keyword: "keyword",
    Operator.Word: "keyword",
    Name.Builtin.Pseudo: None,
    Name.Builtin: "callable",
    Name.Function: "callable",
    Name.Class: "callable",
    Name.Tag: "callable",
    Name.Variable: "number",
    Generic.Inserted: "inserted",
    Generic.Deleted: "deleted",
    Generic.Subheading: "callable",
}


class Code(BaseModel):
    source: str = Field(max_length=MAX_CHARACTERS)
    language: str = Field(default="python", max_length=200)
    """Its name, or a file's."""


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        kind = find_lexer_class_for_filename(language)
        return kind() if kind else None


@router.post("/highlight")
def token_lines(asked: Code) -> list[list[tuple[str, str | None]]]:
    """Each line as (text, kind) pairs. Some text makes the lexer slow, and then the later lines are left out."""
    if not (lexer := _lexer(asked.language)):
        return []
    lines: list[list[tuple[str, str | None]]] = [[]]
    deadline = time.thread_time() + _SECONDS
    # Not `get_tokens`, which trims the text and drops a byte-order mark. Many lexers need the last line ended.
    for _, token, text in lexer.get_tokens_unprocessed(f"{asked.source}\n"):
        if time.thread_time() > deadline:
            return lines[:-1]
        kind = next((kind for family, kind in _KINDS.items() if token in family), None)
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
            if part:
                lines[-1].append((part, kind))
    return lines[:-1]
