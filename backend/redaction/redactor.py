"""Puts stand-ins in the place of credentials and personal data, the same one for the same value."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

from ahocorasick_rs import AhoCorasick, MatchKind
from pydantic import BaseModel

from rollbook.backend.redaction import personal
from rollbook.backend.redaction.credentials import find_credentials
from rollbook.backend.redaction.texts import is_image, joined_texts
from rollbook.db.jsontext import scrub

Value = TypeVar("Value")
Kind = Literal["key"] | personal.Kind

_STAND_INS = {"key": "[KEY_{}]", "email": "person{}@example.com", "home": "user{}", "identity": "[ID_{}]"}
_SMALLEST_CARD = 10**14


def holds_credentials(*everything: object) -> bool:
    """Whether any text in these records, lists and objects holds a credential."""
    return any(find_credentials(joined_texts(everything)))


class Redactor:
    """Redacts what belongs in one row. A stand-in has no quote, and a number's is a number, so JSON stays valid."""

    def __init__(
        self,
        *everything: object,
        credentials: bool = True,
        personal_data: bool = False,
        known: Iterable[str] = (),
    ) -> None:
        """`known` are credentials that were found elsewhere."""
        self.counts: Counter[Kind] = Counter()
        """How many values of each kind were replaced."""
        self._replaces_credentials, self._replaces_personal_data = credentials, personal_data
        self._numbers: dict[tuple[Kind, str], int] = {}
        self._done: dict[str, str] = {}
        # These are found first, since a password may be named in one place and stand alone in an earlier one.
        self._known = self._find_values(scrub(joined_texts(everything)))
        self._known.update(dict.fromkeys(known, "key"))
        telling = [value for value in self._known if _is_telling(value, self._known[value])]
        self._search = AhoCorasick(telling, MatchKind.LeftmostLongest) if telling else None

    def of(self, value: Value) -> Value:
        """Returns a redacted copy, or the same object if nothing in it is to be replaced."""
        redacted: Value = self._value(value)
        return redacted

    def credentials_in(self, text: str) -> list[str]:
        """Returns those of its credentials that this other text holds too."""
        return [value for value, kind in self._known.items() if kind == "key" and value in text]

    def _find_values(self, text: str) -> dict[str, Kind]:
        known: dict[str, Kind] = {}
        if self._replaces_personal_data:
            found = personal.find_personal_data(text)
            known |= {text[start:end]: kind for start, end, kind in found if kind == "identity"}
        for start, end in find_credentials(text):
            # A password in a URL has its signs escaped, and may stand elsewhere as it is typed.
            known[text[start:end]] = known[unquote(text[start:end])] = "key"
        return known

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            new = self._text(scrub(value))
            return value if new == value else new
        if isinstance(value, BaseModel):
            fields = {name: self._value(old) for name, old in value}
            changes = {name: fields[name] for name, old in value if fields[name] is not old}
            return value.model_copy(update=changes) if changes else value
        if isinstance(value, list | tuple):
            items = [self._field(item) for item in value]
            is_same = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_same else items
        if isinstance(value, dict):
            fields = {self._value(name): self._field(item) for name, item in value.items()}
            is_same = all(name in value and new is value[name] for name, new in fields.items())
            return value if is_same else fields
        return value

    def _field(self, value: Any) -> Any:
        """Redacts an item of JSON, which may be a secret only by the name of its field."""
        if isinstance(value, str) and self._replaces_credentials and self._known.get(value) == "key":
            return self._stand_in("key", value)
        if type(value) is int and self._replaces_personal_data:
            is_personal = value >= _SMALLEST_CARD or self._known.get(str(value)) == "identity"
            if is_personal and self._text(str(value)) != str(value):
                return int(self._text(str(value)))
        return self._value(value)

    def _text(self, text: str) -> str:
        if len(text) < 6 or is_image(text):
            return text
        if text not in self._done:
            pieces, done_until = [], 0
            for start, end, kind in self._spans(text):
                is_kept = kind == "key" and not self._replaces_credentials
                if not is_kept:
                    pieces += [text[done_until:start], self._stand_in(kind, text[start:end])]
                    done_until = end
            self._done[text] = "".join([*pieces, text[done_until:]])
        return self._done[text]

    def _spans(self, text: str) -> list[tuple[int, int, Kind]]:
        """Returns what is to be replaced, in order. Values that overlap become one."""
        found: list[tuple[int, int, Kind]] = [(start, end, "key") for start, end in find_credentials(text)]
        if self._search:
            for _, start, end in self._search.find_matches_as_indexes(text):
                kind = self._known[text[start:end]]
                is_in_a_number = text[start - 1 : start].isdigit() or text[end : end + 1].isdigit()
                if kind == "key" or not is_in_a_number:
                    found.append((start, end, kind))
        if self._replaces_personal_data:
            found += personal.find_personal_data(text)
        merged: list[tuple[int, int, Kind]] = []
        for start, end, kind in sorted(found, key=lambda span: (span[0], -span[1])):
            if merged and start < merged[-1][1]:
                first_start, first_end, first_kind = merged.pop()
                start, end = first_start, max(end, first_end)
                kind = "key" if kind == "key" else first_kind
            merged.append((start, end, kind))
        return merged

    def _stand_in(self, kind: Kind, value: str) -> str:
        # A number is written with or without spaces, and a private key with or without escapes.
        spelling = "[ -]" if kind in ("card", "identity") else r"\\+[nr]?|\s"
        same = kind, unquote(re.sub(spelling, "", value))
        if same not in self._numbers:
            self.counts[kind] += 1
            self._numbers[same] = self.counts[kind]
        number = self._numbers[same]
        if kind in ("card", "identity") and re.fullmatch(r"[\d -]+", value):
            digits = iter(f"9{number:0{len(personal.digits_of(value)) - 1}d}")
            return re.sub(r"\d", lambda _: next(digits), value)
        return _STAND_INS.get(kind, _STAND_INS["identity"]).format(number)


def _is_telling(value: str, kind: Kind) -> bool:
    """Whether the value means nothing else wherever it stands. A short word or a number may."""
    if kind != "key":
        return True
    if not re.search(r"[^\W\d]", value) or re.search(r"""["\\]""", value):
        return False
    return len(value) >= 10 or (len(value) >= 6 and not value.isalpha())
