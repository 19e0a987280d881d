"""Finds the secrets among a config's values, and hides them wherever a server repeats them."""

import base64
import json
import os
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote

from rollbook.backend.redaction.credentials import find_credentials
from rollbook.backend.redaction.values import is_chosen, is_random, words_of

HIDDEN = "[secret]"
_SHORTEST = 4
_SHORTEST_WITHIN_A_WORD = 8
_SHORTEST_UNNAMED = 12
_SECRETS_NAME = re.compile(
    r"(?:key|token|secret|pass(?:word|wd|phrase|code)?|pwd|auth|authorization|cred(?:ential)?s?|cookie|signature"
    r"|(?:^|_)(?:pw|pat|pin|sig|jwt|bearer|session(?:_id)?))(?:_\d+)?$|secret|password"
)
# These may stand under a secret's name, but hiding them would garble ordinary results and protect nothing.
_COMMON_WORD = re.compile(
    r"true|false|none|null|auto|basic|bearer|oauth2?|default|disabled|enabled|required|optional|production"
    r"|development|name|test|admin|root|guest|postgres|mysql|redis|password|secret|token",
    re.IGNORECASE,
)
_WORDS_AND_NUMBERS = re.compile(r"(?:(?:[a-z]++|v?\d++[a-z]?)(?:[-._:/,@ ]|$))+", re.IGNORECASE)
_URL = re.compile(r"\b[a-z][a-z\d+.-]{0,30}://(?:([^/\s]*)@)?[^/?#\s]*([^?#\s]*)", re.IGNORECASE)
# The value is only looked at, since it may hold another setting, as in --env=TOKEN=VALUE.
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]++)["']?(?:=|: ?)(?!//)(?=["']?(?:(?i:bearer|basic|token) )?([^\s"'&;,]+))"""
)
_SCHEME = re.compile(r"^(?:bearer|basic|token|api-?key) +", re.IGNORECASE)


def secrets_in(name: str, value: str) -> set[str]:
    """Returns the parts of a named value that must not be shown."""
    found = {value[start:end] for start, end in find_credentials(value)}
    for user, path in _URL.findall(value):
        if user:
            found |= {f"{user}@", base64.b64encode(unquote(user).encode()).decode()}
            found |= _if_secret("password", unquote(user.split(":", 1)[-1]) if ":" in user else "")
            found |= _if_secret("", user)
        found.update(*(_if_secret("", part) for part in path.split("/")))
    for setting, text in _SETTING.findall(value):
        found |= _if_secret(setting, unquote(text))
    if not _URL.match(value):
        found |= _if_secret(name, _SCHEME.sub("", value.strip()))
    return found


def secrets_in_arguments(arguments: Sequence[str]) -> set[str]:
    """Returns the secrets of a command line, in which a flag names the argument after it."""
    found: set[str] = set()
    flag = ""
    for argument in arguments:
        is_flag = bool(re.fullmatch(r"--?[a-zA-Z][a-z_-]*", argument))
        if not is_flag:
            found |= secrets_in(flag, argument)
        flag = argument if is_flag and not argument.startswith("--no-") else ""
    return found


def _if_secret(name: str, value: str) -> set[str]:
    if len(value) < _SHORTEST or _COMMON_WORD.fullmatch(value) or _is_path(value):
        return set()
    words = words_of(name)
    if _SECRETS_NAME.search(words):
        return {value}
    # A model must be able to read an id, such as that of a project, and to send it back.
    if words.endswith("_id") or re.search(r"^@|[=:]..|\.[a-z][a-z\d]{1,7}$", value):
        return set()
    if is_random(value) and not (len(value) < 2 * _SHORTEST_UNNAMED and _WORDS_AND_NUMBERS.fullmatch(value)):
        return {value}
    may_be_password = len(value) >= _SHORTEST_UNNAMED and is_chosen(value, plain_words=False)
    return {value} if name and may_be_password and not _WORDS_AND_NUMBERS.fullmatch(value) else set()


def _is_path(value: str) -> bool:
    """A key in base64 may start with a slash too, but not with a folder that exists."""
    if value.startswith(("./", "../", "~/", "${")) or re.match(r"[A-Za-z]:[/\\]", value):
        return True
    return value.startswith("/") and os.path.exists("/".join(value.split("/")[:2]))


class Secrets:
    """Hides each of the values, also where it is escaped as in JSON or in a URL."""

    def __init__(self, values: Iterable[str]) -> None:
        spellings = {
            spelling
            for value in values
            for spelling in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace"))
        }
        patterns = [
            re.escape(each) if len(each) >= _SHORTEST_WITHIN_A_WORD else rf"(?<!\w){re.escape(each)}(?!\w)"
            for each in sorted(spellings, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join(patterns)) if patterns else None

    def hide(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text) if self._pattern else text
