"""Tells a secret value from a name, a placeholder or a piece of code, by how it reads."""

import re
from itertools import pairwise

# The letters that commonly follow each letter in English and in code. Random text keeps to few of these pairs.
_FOLLOWERS = {
    "a": "bcdfgiklmnprstuvwxy",
    "b": "aeilorsuy",
    "c": "acehiklorstuy",
    "d": "adeilorsuy",
    "e": "acdefglmnopqrstvwxy",
    "f": "aefilorstuy",
    "g": "aehilnorsu",
    "h": "aeiortu",
    "i": "abcdefglmnoprstvxz",
    "j": "eosu",
    "k": "aeis",
    "l": "adeilostuy",
    "m": "abeimopsu",
    "n": "acdefgiklnopstuvy",
    "o": "abcdfgiklmnoprstuvw",
    "p": "aehiloprstuy",
    "q": "u",
    "r": "acdefgiklmnoprstuvy",
    "s": "acehiklopstuwy",
    "t": "acdefhilmoprstuy",
    "u": "abcdegilmnprst",
    "v": "aeio",
    "w": "aehior",
    "x": "eipt",
    "y": "mnpst",
    "z": "ae",
}
_ABBREVIATION = re.compile(
    r"id|to|is|of|db|by|in|on|as|or|my|js|io|ui|pw|pwd|jwt|jwk|jws|utf|rsa|aes|aws|gcp|ssh|ssl|tls|sql|xml"
    r"|ctx|cfg|tmp|src|dst|buf|msg|obj|idx|ptr|csrf|xsrf|hmac|html|https?|pkcs|pbkdf|kwargs|uuid|ecdsa"
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NAME_OF_WORDS = re.compile(r"[a-z]*(?:[A-Z][a-z]{2,})+|[a-z]+(?:_[a-z]+)+|[A-Z]+(?:_[A-Z]+)+")
_HEX = re.compile(r"(?=.*\d)(?=.*[a-f])[\da-f-]{16,}", re.I)
_DIGITS_THROUGHOUT = re.compile(r"(?=.{20})[a-z]*+(?:\d++[a-z]++){4,}+\d*")
_FILLED_IN_LATER = re.compile(
    r"\$[{(]|\{\{|\{[\w.\[\]]*\}|%\(\w+\)|<[\w -]+>|\[[\w -]+\]|\.\.\.|…|\*{3}|•|[xX]{4}|0{8}"
    r"|^[$%@:]+(?:[A-Z_\d]+|[a-z_]+\d?)%?$|^\$env:|^%[sdr]|^\{.*\}$|\(\)|^0x[\da-fA-F]{1,8}$"
)
_MADE_UP_WORD = re.compile(
    r"your|my_?(?:pass|secret|token|api|key)[a-z_]*$|example|sample|dummy|fake|mock|placeholder"
    r"|change_?(?:me|it|this)|replace|insert|redacted|invalid|wrong"
    r"|(?:^|_)(?:here|foo|bar|baz|foobar|test|testing|some|todo|abc|xyz)(?:_|$)"
)
_WORD_OF_CODE = re.compile(
    r"(?<![a-z])pass|passw|pwd|secret|token|auth|hash|crypt|user|login|required|optional|default|unknown|undefined"
    r"|(?:^|_)(?:pw|key|keys|cred|creds|credentials?|true|false|null|none|empty|hidden|str|string|text|type|value|field|input|name|error|env|config"
    r"|data|id|arg|args|param|params|u?int|float|base|sha|utf|md|bytes|buffer|array|boolean|number|object)(?:_|$)"
)
_FACTORY_PASSWORD = re.compile(
    r"(?i:postgres(?:ql)?|mysql|redis|mongo(?:db)?|oracle|tiger|root|admin|guest|p[a@]ssw[o0]rd|secret)\d?"
    r"|123456(?:7|78|789|7890)?"
)
_LOCATION = re.compile(r"[.~]{0,2}/|[A-Za-z]:[/\\]|arn:|urn:|.*\.[a-z]{2,4}$")


def words_of(text: str) -> str:
    """Returns the words of a name in lower case, joined by underscores, however the name was written."""
    return "_".join(_PIECE.findall(text)).lower()


def is_random(value: str) -> bool:
    """Whether a machine seems to have drawn this value: less than half of its letters make words."""
    if _HEX.fullmatch(value) or _DIGITS_THROUGHOUT.fullmatch(value):
        return not _FILLED_IN_LATER.search(value)
    pieces = [piece.lower() for piece in _PIECE.findall(value) if not piece.isdigit()]
    letters = sum(map(len, pieces))
    if len(value) < 8 or letters < 3 or "://" in value or re.search(r"\s", value):
        return False
    if _NAME_OF_WORDS.fullmatch(value) or value.lower().startswith("your"):
        return False
    in_words = sum(len(piece) for piece in pieces if _is_word(piece))
    # A long value holds an unlucky stretch, such as "xxxx", by mere chance.
    is_unfilled = len(value) < 40 and _FILLED_IN_LATER.search(value)
    return in_words < letters / 2 and len(set(value)) > 3 and not is_unfilled


def is_placeholder(value: str) -> bool:
    """Whether the value shows where a secret goes, as `your-key-here`, `${TOKEN}` and `xxxx` do."""
    return (
        bool(_FILLED_IN_LATER.search(value) or _MADE_UP_WORD.search(words_of(value))) or len(set(value)) < 3
    )


def is_chosen(value: str, *, plain_words: bool) -> bool:
    """Whether a person may have chosen this value as a password. Only with `plain_words` may it be mere words."""
    if len(value) < 6 or is_placeholder(value) or _FACTORY_PASSWORD.fullmatch(value):
        return False
    if _LOCATION.match(value) or "://" in value or re.search(r"\s", value):
        return False
    if re.search(r"[\d!@#$%^&*+?]", value):
        return True
    return plain_words and not speaks_of_code(value)


def speaks_of_code(value: str) -> bool:
    """Whether the value has a word that programs name such things by, as `sha256Hash` and `new_password` have."""
    return bool(_WORD_OF_CODE.search(words_of(value)))


def _is_word(piece: str) -> bool:
    if _ABBREVIATION.fullmatch(piece):
        return True
    rare_pairs = sum(second not in _FOLLOWERS[first] for first, second in pairwise(piece))
    return len(piece) >= 3 and rare_pairs <= len(piece) // 5
