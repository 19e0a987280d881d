"""Gathers every text of records, lists and JSON objects, so that one search covers them all."""

import re
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from rollbook.backend.redaction.named import NAME_WORDS
from rollbook.backend.redaction.personal import IDENTITY_NAME

_BETWEEN = "\n\0\n"
"""No pattern matches across this."""
_TELLING_NAME = re.compile("|".join([*NAME_WORDS, "cookie", IDENTITY_NAME]), re.I)
_NUMBERS = (bool, int, float)


def is_image(text: str) -> bool:
    return text.startswith("data:image/") and " " not in text and "\n" not in text


def joined_texts(value: object) -> str:
    """Returns each text once. A field whose name may give its value away is there with that name too."""
    texts: dict[str, None] = {}
    _gather([value], texts)
    return _BETWEEN.join(text for text in texts if not text.startswith("data:") or not is_image(text))


def _gather(values: Any, texts: dict[str, None]) -> None:
    for value in filter(None, values):
        if isinstance(value, str):
            texts[value] = None
        elif type(value) in _NUMBERS:
            continue
        elif isinstance(value, dict):
            _gather_object(value, texts)
        elif isinstance(value, list | tuple):
            _gather(value, texts)
            if type(value[0]) is str and _is_command(value):
                texts[" ".join(value)] = None
        elif isinstance(value, BaseModel):
            _gather(vars(value).values(), texts)
            if value.__pydantic_extra__:
                _gather_object(value.__pydantic_extra__, texts)


def _gather_object(fields: dict[Any, Any], texts: dict[str, None]) -> None:
    _gather(fields.values(), texts)
    for name, value in fields.items():
        texts[str(name)] = None
        if name == "value":
            name = fields.get("name") or fields.get("key")
        if type(name) is str and _is_telling(name) and isinstance(value, str | int):
            # A number is no password, since a stand-in for one would not be a number.
            texts[f'"{name}": "{value}"' if isinstance(value, str) else f'"{name}": {value}'] = None


@lru_cache(4096)
def _is_telling(name: str) -> bool:
    return bool(_TELLING_NAME.search(name))


def _is_command(words: list[Any] | tuple[Any, ...]) -> bool:
    return all(type(word) is str for word in words) and any(word.startswith("-") for word in words)
