"""Finds e-mail addresses, card and identity numbers, and the name in a home folder's path."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

Kind = Literal["email", "card", "identity", "home"]

IDENTITY_NAME = r"(?i:\bssn|passport(?:[_ -]?(?:number|no))?|(?:national|tax)[_ -]?id)"
# In JSON inside a text, a line break is a backslash and a letter.
_START = r"(?:(?<![\w.+\\-])|(?<=\\[nrt]))"
_CARD_STARTS = re.compile(r"4\d{15}|(?:5[1-5]|2[2-7]|35|65)\d{14}|3[47]\d{13}|6011\d{12}|62\d{14,17}")

# These scripts put no space between an address and the words around it, so a change of script is its edge.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_ACCENTS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
# JSON inside a text may have a letter outside ASCII as an escape.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_ACCENTS}]|\\{{1,15}}u0(?:0[c-fC-F]|[1-9][\da-fA-F])[\da-fA-F])"
_AT = re.compile("@|%40")
_NOT_IN_AN_ESCAPE = r"(?!(?<=\\)[\\bfnrtu])(?<!\\u)(?<!\\u\w)(?<!\\u\w\w)(?<!\\u\w{3})"
_MAILBOX = re.compile(
    rf"{_NOT_IN_AN_ESCAPE}(?![bfru]{{1,2}}')"  # Python's strings may start with such letters.
    rf"(?:[{_UNSPACED}]{{1,64}}+|(?:{_LETTER}|_)(?:{_LETTER}|[._+-]|['\u2019](?={_LETTER})){{0,63}}+)\Z"
)
_DOMAIN = re.compile(
    rf"(?:(?:{_LETTER}|[{_UNSPACED}-]){{1,63}}+\.){{1,6}}"
    rf"(?P<top>xn--[a-z\d-]{{2,59}}|(?:(?!\d){_LETTER}){{2,24}}+|[{_UNSPACED}]{{2,3}})(?![A-Za-z\d_(\[])"
)
_COMMON_TOP_DOMAIN = re.compile(r"(?i)com|org|net|edu|gov|mil|info|biz|test|example|[a-z]{2}")
_FILE_ENDING = re.compile(r"(?i)png|jpe?g|gif|svg|webp|service|js|ts|json|py")
_OBJECT_IN_CODE = re.compile(r"(?:self|this|cls|np|jnp|torch|tf|\w{1,2})\.")
_USER_OF_A_URL = re.compile(r"""://[^\s/?"']*\Z""")

_NOBODYS_HOME = re.compile(
    r"(?i)shared|public|default|user\d*|username|you|me|runner|ubuntu|linuxbrew|node|app"
    # A web site has pages under /home too.
    r"|dashboard|index|about|contact|settings|profile|account|feed|news|search|login|logout|overview|page"
    r"|details?|list|welcome|main|privacy|error|api|.*\.(?:html?|php|aspx?|[jt]sx?|vue|css|png|jpe?g|svg)"
)
_BEFORE_A_ROUTE = re.compile(
    r"(?:\b(?:GET|POST|PUT|PATCH|DELETE) |(?:fetch|route|redirect|navigate|(?:app|router|axios)\.\w+)\("
    r"""|\b(?:href|to|action|url) ?[=:] ?)\\*["'`]?/home/\Z"""
)


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind


class _Rule(NamedTuple):
    kind: Kind
    pattern: re.Pattern[str]
    """Its group `value`, or else all of it, is what must go."""
    confirms: Callable[[str], object]


def find_personal_data(text: str) -> Iterator[Found]:
    yield from _addresses(text)
    for kind, pattern, confirms in _RULES:
        group = "value" if "value" in pattern.groupindex else 0
        for found in pattern.finditer(text):
            start, end = found.span(group)
            is_a_route = kind == "home" and _BEFORE_A_ROUTE.search(text, max(0, start - 40), start)
            if confirms(found[group]) and not is_a_route:
                yield Found(start, end, kind)


def digits_of(text: str) -> str:
    return re.sub(r"\D", "", text)


def _addresses(text: str) -> Iterator[Found]:
    for sign in _AT.finditer(text):
        domain = _DOMAIN.match(text, sign.end())
        if not domain:
            continue
        mailbox = _MAILBOX.search(text, max(0, sign.start() - 200), sign.start())
        if not (mailbox and _is_address(mailbox[0], domain)):
            continue
        if not _USER_OF_A_URL.search(text, max(0, mailbox.start() - 300), mailbox.start()):
            yield Found(mailbox.start(), domain.end(), "email")


def _is_address(mailbox: str, domain: re.Match[str]) -> bool:
    """Tells an address from a product of matrices, a picture's name and a git remote."""
    top = domain["top"]
    if (
        mailbox == "git"
        or _FILE_ENDING.fullmatch(top)
        or (top.isascii() and not (top.islower() or top.isupper()))
    ):
        return False
    return bool(
        _COMMON_TOP_DOMAIN.fullmatch(top) or not top.isascii() or not _OBJECT_IN_CODE.match(domain[0])
    )


def _is_card(text: str) -> bool:
    digits = digits_of(text)
    doubled = sum(sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits)))
    return bool(_CARD_STARTS.fullmatch(digits)) and doubled % 10 == 0


def _is_iban(text: str) -> bool:
    plain = text.replace(" ", "")
    return len(plain) >= 15 and int("".join(str(int(each, 36)) for each in plain[4:] + plain[:4])) % 97 == 1


def _is_chinese_id(text: str) -> bool:
    values = [10 if each == "X" else int(each) for each in text]
    return sum(value * 2**at for at, value in enumerate(reversed(values))) % 11 == 1


def _is_somebodys(name: str) -> bool:
    return not _NOBODYS_HOME.fullmatch(name)


def _rule(kind: Kind, pattern: str, confirms: Callable[[str], object] = bool) -> _Rule:
    return _Rule(kind, re.compile(pattern, re.A), confirms)


_RULES = [
    _rule("identity", rf"{_START}[A-Z]{{2}}\d\d(?: ?[A-Z\d]{{4}}){{2,7}}(?: ?[A-Z\d]{{1,3}})?\b", _is_iban),
    _rule("identity", rf"{_START}\d{{6}}(?:19|20)\d{{9}}[\dX](?![\w-])", _is_chinese_id),
    _rule(
        "card",
        rf"{_START}(?:\d{{15,19}}|\d{{4}}([ -])(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{5}}))(?![\w-]|\.\d)",
        _is_card,
    ),
    _rule("identity", rf"{_START}(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}(?![\w-])"),
    _rule("identity", rf"{_START}[A-CEGHJ-PR-TW-Z]{{2}}( ?)\d\d\1\d\d\1\d\d\1[A-D]\b"),
    _rule(
        "identity",
        rf"""{IDENTITY_NAME}(?:\\*",\s{{0,9}}\\*"value)?\\*["']?\*{{0,2}}\s{{0,3}}[:=>]\*{{0,2}}\s{{0,3}}\\*["'`]?"""
        r"(?P<value>[A-Z]{0,3}\d[\dA-Z-]{5,18})(?![\w-]|\.\d)",
    ),
    _rule(
        "home",
        r"(?:(?:(?<![\w.~-])|(?<=\\[nrt])|(?<=/mnt/c))/(?:home|Users)/|[A-Za-z]:(?:\\{1,4}|/)Users(?:\\{1,4}|/))"
        r"(?P<value>(?u:[^\W\d](?:[\w.-]{0,62}\w)?))",
        _is_somebodys,
    ),
    # As coding agents name a project's folder.
    _rule("home", r"(?<![\w-])-(?:home|Users)-(?P<value>[A-Za-z_]\w{0,62})(?=-)", _is_somebodys),
]
