"""Finds keys, tokens and passwords: by their form, by the syntax around them, or by their name."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from rollbook.backend.redaction.named import NAME_WORDS, named_value
from rollbook.backend.redaction.values import is_chosen, is_random

Span = tuple[int, int]
Finder = Callable[[str, int, int], tuple[int, int, bool] | None]
"""Given a text and the span of a word in it, returns the span of a value and whether that is a credential."""

_READ_AGAIN = 200
"""A value's last characters are searched again for another. Searching all of it again would take quadratic time."""
# A word also starts after an escaped line break, a URL's escape, or a terminal's colour.
_START = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=%[\dA-F]{2})|(?<=\dm))"
_QUOTE = r"""(?:\\{0,15}["'])"""
_ARGUMENT = rf"""{_QUOTE}?(?P<value>[^\s"'`\\]{{6,300}}+)"""
_OTHER_ARGUMENTS = r"[^\n|;&]{0,200}?"
_KEYS_LINE = r"[A-Za-z\d+/=]"
# Between a private key's lines may stand line numbers, a diff's marks, escapes or the quotes of joined strings.
_KEYS_GAP = r"""(?:[\s"',|:>#*→-]|\\{1,15}[nrt/]?|\d{1,6}(?![A-Za-z\d+/])|\+(?=\s)){1,60}+"""


class _Rule(NamedTuple):
    """A pattern that is tried wherever one of its words stands. Its group `value`, or all of it, is the value."""

    words: tuple[str, ...]
    pattern: re.Pattern[str]
    confirms: Callable[[str], bool]

    def find(self, text: str, word_start: int, word_end: int) -> tuple[int, int, bool] | None:
        found = self.pattern.match(text, word_start)
        if not found:
            return None
        group = "value" if "value" in self.pattern.groupindex else 0
        return found.start(group), found.end(group), self.confirms(found[group])


def _rule(words: str, pattern: str, confirms: Callable[[str], bool]) -> _Rule:
    return _Rule(tuple(words.lower().split("|")), re.compile(pattern, re.A), confirms)


def _prefixed(prefixes: str, body: str) -> _Rule:
    """Makes the rule for a service's keys, which start with one of these prefixes."""
    either = "|".join(map(re.escape, prefixes.split("|")))

    def is_key(key: str) -> bool:
        return _is_keys_body(re.sub(either, "", key, count=1))

    return _rule(prefixes, rf"{_START}(?:{either}){body}", is_key)


def _is_keys_body(body: str) -> bool:
    """Names such as `sk-toggleable-label-arrow` have no long stretch of letters and digits."""
    if is_random(body):
        return True
    longest = max(re.split(r"[_.-]", body), key=len)
    is_filler = set(longest.lower()) <= {"x", "0"} or "your" in longest.lower()
    return len(longest) >= 16 and not is_filler


def _is_password(value: str) -> bool:
    return is_random(value) or is_chosen(value, plain_words=True)


def _is_strong_password(value: str) -> bool:
    return is_random(value) or is_chosen(value, plain_words=False)


def _is_token(value: str) -> bool:
    return len(value) >= 16 and is_random(value)


def _is_bearers_token(value: str) -> bool:
    return is_random(value) or (len(value) >= 16 and is_chosen(value, plain_words=False))


_BY_FORM = (
    # Model APIs, and the tools around them.
    _prefixed("sk-", r"[\w-]{20,}+"),
    _prefixed("hf_|api_org_|gsk_|r8_|fw_|sk_|esecret_", r"[A-Za-z\d]{22,}+(?!_)"),
    _prefixed("xai-|pplx-|nvapi-|csk-|tvly-|tgp_v1_|pcsk_|lsv2_|wandb_v1_", r"[\w-]{30,}+"),
    # Code hosts and registries.
    _prefixed("ghp_|gho_|ghu_|ghs_|ghr_|npm_", r"[A-Za-z\d]{30,}+"),
    _prefixed("github_pat_|glpat-|glrt-|gldt-|glptt-|dckr_pat_|rubygems_", r"[\w-]{20,}+"),
    _prefixed("pypi-Ag|ATATT3", r"[\w=-]{50,}+"),
    # Clouds.
    _prefixed("AKIA|ASIA", r"[A-Z\d]{16}(?![A-Za-z\d])"),
    _prefixed("AIza", r"[\w-]{35,}+"),
    _prefixed("GOCSPX-|ya29.|hvs.|hvb.|dop_v1_|doo_v1_|tskey-|dp.pt.|dp.st.|pscale_", r"[\w.-]{23,}[\w-]"),
    _prefixed("dapi", r"[\da-f]{32}\b"),
    _prefixed("AGE-SECRET-KEY-1", r"[A-Z\d]{58}"),
    # Other services.
    _prefixed("sk_live_|sk_test_|rk_live_|rk_test_|whsec_", r"[A-Za-z\d]{20,}+"),
    _prefixed(
        "xoxa-|xoxb-|xoxc-|xoxe-|xoxp-|xoxr-|xoxs-|xapp-|xkeysib-|PMAK-|sq0atp-|sq0csp-", r"[\w-]{20,}+"
    ),
    _prefixed(
        "shpat_|shpss_|shpca_|lin_api_|ntn_|sbp_|sb_secret_|sntrys_|sntryu_|glsa_|figd_", r"[\w-]{30,}+"
    ),
    _prefixed("SG.", r"[\w-]{16,32}\.[\w-]{32,}+"),
    _rule("eyJ", rf"{_START}eyJ[\w-]{{10,2000}}+\.eyJ[\w-]{{10,}}+\.[\w-]*+", bool),
    _rule(":AA", r"(?<=\d{8}):(?P<value>AA[\w-]{32,33})(?![\w-])", is_random),  # Telegram's bots.
    _rule(
        "-----BEGIN ",
        rf"-----BEGIN [A-Z\d ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----"
        rf"(?:{_KEYS_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.()-]{{1,80}}+){{0,3}}"
        rf"(?:{_KEYS_GAP})?{_KEYS_LINE}{{20,}}+(?:{_KEYS_GAP}{_KEYS_LINE}{{20,}}+)*+"
        rf"(?:(?:{_KEYS_GAP}{_KEYS_LINE}{{1,80}}+){{0,9}}(?:{_KEYS_GAP})?(?<=-----)END [A-Z\d ]{{1,40}}-----)?",
        bool,
    ),
)
_BY_SYNTAX = (
    # URLs.
    _rule("://", r"""://[\w.%+@-]{0,100}:(?P<value>[^\s"'`\\/]{6,300})@(?=[\w\[$<{])""", _is_password),
    _rule(
        "://",
        r"(?<=https)://(?P<value>[\w-]{20,200}+):?(?:x-oauth-basic)?@(?!\w*\.?(?:ingest|sentry))",
        _is_token,
    ),
    _rule("/services/T", r"/services/T[A-Z\d]{5,15}/B[A-Z\d]{5,15}/(?P<value>\w{20,}+)", _is_keys_body),
    _rule("/api/webhooks/", r"/api/webhooks/\d{10,25}/(?P<value>[\w-]{40,}+)", is_random),
    _rule(
        "sig=|signature=",
        r"(?:(?<=[?&;])sig|(?<=X-Amz-|-Goog-)Signature)=(?P<value>[\w%+/=-]{20,}+)",
        is_random,
    ),
    # Headers.
    _rule("bearer ", rf"(?i:{_START}bearer) (?P<value>[\w.~+/|-]{{8,}}[\w/+]=*)", _is_bearers_token),
    _rule(
        "authorization",
        rf"(?i:authorization){_QUOTE}?\]? ?[:=,] ?{_QUOTE}?[A-Za-z-]{{3,20}} (?P<value>[\w.~+/:-]{{8,}}[\w/+]=*)",
        is_random,
    ),
    _rule(
        "session|sessid|sid=",
        r"(?i:session|session_?id|sessid|(?<=[. ])sid)(?<!session_id)=(?P<value>[\w.%+/:-]{8,}[\w/+]=*)",
        is_random,
    ),
    # Commands, whose short flags say nothing by themselves.
    _rule("sshpass", rf"sshpass -p ?{_ARGUMENT}", _is_password),
    _rule(
        "mysql|mariadb", rf"(?:mysql|mariadb)[a-z-]{{0,8}}(?= ){_OTHER_ARGUMENTS} -p{_ARGUMENT}", _is_password
    ),
    _rule(
        "login |mongo|sqlcmd ",
        rf"(?:login|mongo[a-z]{{0,8}}|sqlcmd)(?= ){_OTHER_ARGUMENTS} -[pP] (?![\d:]+\s){_ARGUMENT}",
        _is_strong_password,
    ),
    _rule("redis-cli ", rf"redis-cli{_OTHER_ARGUMENTS} -a {_ARGUMENT}", _is_password),
    _rule(" -u | --user ", rf" (?:-u|--user) {_QUOTE}?(?!\d+:)[\w.@+-]{{1,100}}:{_ARGUMENT}", _is_password),
    _rule(
        "echo ",
        rf"echo (?:-n )?{_ARGUMENT}{_QUOTE}? ?\| ?(?:sudo -S|[^\n|]{{0,200}}--(?:password-stdin|with-token))",
        _is_password,
    ),
    _rule(
        "echo ", rf"echo {_QUOTE}?[\w.-]{{1,40}}:{_ARGUMENT}{_QUOTE}? ?\| ?(?:sudo )?chpasswd", _is_password
    ),
    _rule(
        "echo $|printenv ",
        rf"(?:echo \$|printenv )\w{{0,60}}(?:KEY|TOKEN|SECRET|PASSWORD)\n{_ARGUMENT}",
        is_random,
    ),
    _rule("-SecureString ", rf"-SecureString (?:-String )?(?={_QUOTE}){_ARGUMENT}", _is_password),
    _rule("login", rf"(?:(?<=wandb )login |login\({_QUOTE})(?P<value>[\w.-]{{32,}}+)", is_random),
    # People tell a user and a password as a pair, and Google shows an app's password in groups.
    _rule(
        "log in|login|sign in|credentials",
        r"(?i:log ?in|sign in|credentials)[\w :]{0,60} [\w.@-]{1,64} / (?P<value>[^\s\"'`\\]{7,99}[^\s\"'`\\.,])",
        _is_strong_password,
    ),
    _rule(
        "pass",
        rf"(?i:pass(?:word)?){_QUOTE}? ?[:=] ?{_QUOTE}?(?P<value>(?:[a-z]{{4}} ){{3}}[a-z]{{4}})\b",
        lambda groups: is_random(groups.replace(" ", "-")),
    ),
    # Files and drivers that know a password by its place.
    _rule(":5432:", rf":5432:[\w*-]{{1,64}}:[\w.*-]{{1,64}}:{_ARGUMENT}", _is_password),  # .pgpass
    _rule("login ", rf"login \S{{1,100}}\s{{1,9}}password {_ARGUMENT}", _is_strong_password),  # .netrc
    # SQL, and libraries that take a user and a password as a pair.
    _rule("identified ", rf"(?i:identified (?:with \w{{1,40}} )?by) (?={_QUOTE}){_ARGUMENT}", _is_password),
    _rule(
        "auth|login(|NetworkCredential(|getConnection(",
        rf"(?i:auth ?= ?|auth|login|NetworkCredential|getConnection)\( ?(?:[^\s,()]{{1,200}}, ?){{1,2}}"
        rf"(?={_QUOTE}){_ARGUMENT}{_QUOTE} ?\)",
        _is_strong_password,
    ),
    _rule(
        "jwt.",
        rf"jwt\.(?:sign|verify|encode|decode)\((?:\{{[^{{}}\n]{{0,200}}\}}|\w{{1,40}}), ?(?={_QUOTE}){_ARGUMENT}",
        _is_strong_password,
    ),
    _rule("mysql", r"""mysql\\*", ?\\*"\w{1,64}:(?P<value>[^\s"\\]{6,300})@(?:tcp|unix)\(""", _is_password),
)
_FINDERS: list[tuple[str, Finder]] = [
    *((word, rule.find) for rule in (*_BY_FORM, *_BY_SYNTAX) for word in rule.words),
    *((word, named_value) for word in NAME_WORDS),
]
# One pass finds every word. A pass of each pattern over the whole text would take many times as long.
_WORDS = BytesAhoCorasick([word.encode() for word, _ in _FINDERS], implementation=Implementation.DFA)
_WORDS_OUTSIDE_ASCII = [
    (number, spelling)
    for number, (word, _) in enumerate(_FINDERS)
    if not word.isascii()
    for spelling in {word, word.title()}
]


def find_credentials(text: str) -> Iterator[Span]:
    """Yields the span of each credential. Spans come in no order, and may overlap."""
    read_until: dict[int, int] = {}
    for number, word_start, word_end in _words_in(text):
        if word_start < read_until.get(number, 0):
            continue
        found = _FINDERS[number][1](text, word_start, word_end)
        if found:
            start, end, is_credential = found
            read_until[number] = end - _READ_AGAIN
            if is_credential:
                yield start, end


def _words_in(text: str) -> list[tuple[int, int, int]]:
    """Returns the number and the span of each word at which a finder starts."""
    # Each character becomes one byte, so that positions stay the same.
    found = _WORDS.find_matches_as_indexes(text.encode("ascii", "replace").lower(), overlapping=True)
    if not text.isascii():
        others = [(number, word) for number, word in _WORDS_OUTSIDE_ASCII if word in text]
        found += sorted((number, *each.span()) for number, word in others for each in re.finditer(word, text))
    return found
