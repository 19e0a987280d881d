"""Finds a credential by the name before it, as in `DB_PASS=…`, `"api_key": "…"` and `--token …`."""

import re
from enum import Enum, auto
from functools import lru_cache

from rollbook.backend.redaction.values import is_chosen, is_random, speaks_of_code, words_of

_PASSWORD_ABROAD = (
    "passwort",
    "kennwort",
    "mot de passe",
    "contraseña",
    "senha",
    "пароль",
    "密码",
    "パスワード",
    "비밀번호",
)
NAME_WORDS = ("key", "token", "secret", "pass", "pw", "auth", "cred", "jwt", *_PASSWORD_ABROAD)
"""Every name of a credential has one of these in it."""


class _Name(Enum):
    PASSWORD = auto()
    SECRET = auto()
    VAGUE = auto()
    """A name such as `token`, which programs also give to much that is no secret."""


class _Place(Enum):
    """Where a value stands, which decides what else than a credential it may be."""

    SETTING = auto()
    """In a variable of the environment, a flag, a query, a tag or a connection string. It is taken as it stands."""
    STRING = auto()
    """Assigned in quotes."""
    BARE = auto()
    """Assigned with no quotes, or told in a sentence or a table. It may be a name in a program."""
    NEARBY = auto()
    """Merely beside the name, as the next argument or the next line."""


_KEY_OWNERS = (
    "api|access|secret|private|account|app|auth|client|master|licen[sc]e|subscription|encryption|signing"
    "|service|admin|consumer|role|functions"
)
_TOKEN_OWNERS = "api|access|auth|authorization|bearer|refresh|bot|session|secret|private|personal|security"
_NAMES = {
    _Name.PASSWORD: re.compile(
        r"pass_?(?:word|wd|phrase|code)$|(?:^|_|db|ssh|require|store)(?:pass|pwd|pw)$"
    ),
    _Name.SECRET: re.compile(rf"(?:secret|(?:{_KEY_OWNERS})_?key|(?:{_TOKEN_OWNERS})_?token)s?$"),
    _Name.VAGUE: re.compile(r"(?:token|_key|(?:^|_)(?:auth|authorization|credentials?|creds?|jwt))$"),
}
_NO_SECRETS_NAME = re.compile(
    r"(?:^|_)(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|resume|client|request|public|pub"
    r"|publishable|site|cache|idempotency|idempotent|partition|sort|row|primary|foreign|object|lookup|dedup|hash"
    r"|host|gpg|pgp|ssh|blob|file|item|entity|project|issue|thread|task|cancellation|lock|trace"
    r"|change|update|action|key|routing|correlation|message|tag|idx|index|from|with|for|by|of)"
    r"_(?:token|key)$(?<!client_key)"
)
# One service may have several keys, such as API_KEY_2 and API_KEY_PROD.
_WHICH_ONE = re.compile(
    r"(?:_(?:v_)?\d+|_(?:base|value|string|hex|plain|prod|production|dev|staging|test|live|old|new|backup"
    r"|primary|secondary|admin|readonly|ci|confirm|confirmation))+$"
)
_NAMES_START = re.compile(r"(?:[A-Za-z]{1,20} )?[\w.-]{0,60}\Z", re.A)

# JSON inside a text has its quotes and line breaks escaped, once for each level.
_QUOTE = r"""(?:\\{0,15}["'`])"""
_BREAK = r"(?:\s|\\{1,15}[nrt])"
_LINE_NUMBER = r"(?:(?:\d{1,6}(?:[→:|\t]|\\+t)|[+-])[ \t]{0,40}+)"
_ESCAPE = r"\\{1,15}(?:/|u[\da-fA-F]{4})"
_AFTER_THE_WORD = re.compile(
    rf"""
    (?=(?:word|wort|wd|phrase|code|d|orization|ential)?s?(?![a-z]))  # Most words merely hold such letters.
    (?P<rest>[\w-]{{0,40}}+) (?P<closed>{_QUOTE})? \]? \*{{0,2}}
    (?: ,?{_BREAK}{{0,40}}+ {_LINE_NUMBER}? {_QUOTE}? (?i:value) {_QUOTE}? \ ?[:=]\ ?  # The next field of a pair.
      | \ \{{ [^{{}}]{{0,200}}? \ default \ +=\ +  # Terraform's variables.
      | (?P<shell> :[-=?] ) (?=[^}}\n]{{1,300}}\}})
      | (?::\ [\w.|\[\]\ ]{{1,30}}(?=\ =))?  # A type.
        (?P<sign> [ \t]{{0,40}}+ (?::=|=>|=(?!=)|:|\uff1a) \*{{0,2}} [ \t]{{0,40}}+ )
        (?:(?:\[\]byte|SecretStr|Buffer\.from|String::from)\()?
      | (?P<tag> > (?=[^<\n]{{6,8000}}+</) )
      | (?P<told> (?:\ for(?:\ [\w.@-]{{1,40}}){{1,3}}?)? \ (?:is|was|to|ist|est|es|é)(?:\ now)?:?\ \*{{0,2}}
                | [是为は는][:\uff1a]?\ ? )
      | (?P<nearby> \)?\ (?:or|\|\|?|\?\?|===?|--body|--value)\ + | [ \t]{{1,40}}+ | (?(closed),\ ?|\() )
      | (?P<announced> (?:\ [\w.@'-]{{1,40}}+){{0,6}}+ (?::|(?=\n\n)) {_BREAK}{{1,9}}+ (?:```\w*{_BREAK})? )
    )
    (?: [bru]?\\{{0,15}}" (?P<double>(?:[^"\\\n]|{_ESCAPE}){{6,8000}}+) (?=["\\])
      | [bru]?\\{{0,15}}' (?P<single>(?:[^"'\\\n]|{_ESCAPE}){{6,8000}}+) (?=['\\])
      | `? (?P<bare>[!#-&(-\[\]-_a-~]{{6,8000}}+)
    )""",
    re.X | re.A,
)
# A password may hold any sign, so only the start of the next field or tag ends it for certain.
_END_OF_A_BARE_VALUE = re.compile(r"[&;,](?:amp;)?[A-Za-z][\w.-]{0,40}[=:]|</|&&|[.,;:)\]}>|*&]{1,9}$")
_DEFINES = re.compile(r"""(?i:define|env|environ\.get|setdefault|fill)\(\\*["']#?\w*\Z""")
_ENDS_IN_A_NUMBER = re.compile(r"[A-Za-z][\w-]*(?<!\d)(?!(?:16|32|64|128|256|384|509|512)$)\d{2,}")
_A_WORD = re.compile(r"[A-Za-z][a-z_]{5,10}")
_NO_EXPRESSION = re.compile(r"[\w!@#$%^&*+/=?~-]+|[\w.+/=~|:-]{24,}", re.A)


def named_value(text: str, word_start: int, word_end: int) -> tuple[int, int, bool] | None:
    """Returns the span of the value that is named at this word, and whether it is a credential."""
    found = _AFTER_THE_WORD.match(text, word_end)
    if not found:
        return None
    quoting = found.lastgroup or ""
    start, value = found.start(quoting), found[quoting]
    if quoting == "bare":
        value = _END_OF_A_BARE_VALUE.split(value, maxsplit=1)[0]
    is_loosely_named = found["nearby"] or found["announced"]
    if len(value) < 6 or (is_loosely_named and quoting == "bare" and _A_WORD.fullmatch(value)):
        return None
    names_start = _NAMES_START.search(text, max(0, word_start - 80), word_start)
    phrase = text[names_start.start() if names_start else word_start : found.end("rest")]
    # The word before the name counts too, as in "API key".
    kind, name = _kind_of(phrase), phrase.rpartition(" ")[2]
    name_start = found.end("rest") - len(name)
    sign_before = text[name_start - 1] if name_start else " "
    if name == "key" and sign_before in "?&":
        kind = _Name.VAGUE
    # Such a name is a part of a longer one, as in AWS::KMS::ReplicaKey and arn:…:secret:NAME.
    is_in_an_arn = sign_before == ":" and text[found.end("rest")] == ":"
    if kind is None or is_in_an_arn or found["shell"] == ":?" or text.endswith("::", 0, name_start):
        return start, start + len(value), False
    place = _place_of(name, sign_before, found)
    return start, start + len(value), _is_credential(value, kind, place, name)


@lru_cache(4096)
def _kind_of(name: str) -> _Name | None:
    if name.lower().endswith(_PASSWORD_ABROAD):
        return _Name.PASSWORD
    words = _WHICH_ONE.sub("", words_of(name))
    if _NO_SECRETS_NAME.search(words):
        return None
    return next((kind for kind, pattern in _NAMES.items() if pattern.search(words)), None)


def _place_of(name: str, sign_before: str, found: re.Match[str]) -> _Place:
    is_quoted = found["bare"] is None
    if found["announced"]:
        return _Place.NEARBY
    if found["shell"]:
        return _Place.SETTING
    if found["tag"]:
        return _Place.SETTING if sign_before == "<" else _Place.NEARBY
    if found["nearby"]:
        is_flag_or_sql = found["nearby"] == " " and (name.startswith("--") or name == "PASSWORD")
        # As in define("DB_PASSWORD", "…"), a variable's default, and a form that a script fills.
        is_defined = is_quoted and _DEFINES.search(found.string, max(0, found.start() - 80), found.start())
        is_next_cell = found["nearby"] == " | " and not is_quoted and "." not in name
        if not (is_flag_or_sql or is_defined or is_next_cell):
            return _Place.NEARBY
    if found["told"] and name.lower() == "pass":
        return _Place.NEARBY
    if found["sign"] == "=":
        is_in_a_list = sign_before in "?&" or (sign_before == ";" and name[0].isupper())
        if name.isupper() or name.startswith("--") or is_in_a_list:
            return _Place.SETTING
    return _Place.STRING if is_quoted else _Place.BARE


def _is_credential(value: str, kind: _Name, place: _Place, name: str) -> bool:
    is_doubtful = kind is _Name.VAGUE or place in (_Place.BARE, _Place.NEARBY)
    if is_doubtful and not _NO_EXPRESSION.fullmatch(value):
        return False
    if is_random(value):
        return len(value) >= _least_length(value, kind, place)
    if kind is _Name.VAGUE or place is _Place.NEARBY:
        return False
    if place is _Place.SETTING:
        return is_chosen(value.replace(" ", "-"), plain_words=kind is _Name.PASSWORD)
    if place is _Place.STRING:
        # A compiler and a renderer have passes too, and a word with a capital is a label's translation.
        may_be_words = not name.lower().endswith("pass") and not value.istitle()
        return is_chosen(value, plain_words=kind is _Name.PASSWORD and may_be_words)
    return kind is _Name.PASSWORD and _is_bare_password(value.rstrip("!?"))


def _is_bare_password(value: str) -> bool:
    """Tells `Summer2024` and `walnut-guitar-orbit-tide` from `sha256Hash`, `args.pw2` and `8-characters`."""
    may_be_a_name = re.fullmatch(r"[\w.-]+", value) and not _ENDS_IN_A_NUMBER.fullmatch(value)
    if may_be_a_name and (re.search(r"\.|^\d|_.*\D$|^\w{,9}_\d$", value) or speaks_of_code(value)):
        return False
    return is_chosen(value, plain_words=value.count("-") >= 3)


def _least_length(value: str, kind: _Name, place: _Place) -> int:
    """A short name in a program can look random, and more easily so if it has no digit."""
    if kind is not _Name.VAGUE and place in (_Place.SETTING, _Place.STRING):
        return 8
    is_doubtful = kind is _Name.VAGUE or (place is _Place.NEARBY and kind is not _Name.PASSWORD)
    length = 16 if is_doubtful else 8
    return length if re.search(r"\d", value) else length + 4
