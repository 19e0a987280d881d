"""An agent's command line, and the environment that points it at the recorder."""

import os
import re
import shutil
import signal
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from urllib.parse import urlsplit

from rollbook.backend.recording.proxy.routes import SCORE_PATH
from rollbook.backend.redaction.redactor import Redactor
from rollbook.backend.redaction.values import is_random
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest, scrub

PLACEHOLDER = "{prompt}"
NO_CALL = (
    "The command made no model call through the recorder. It must take its base URL from OPENAI_BASE_URL or "
    "ANTHROPIC_BASE_URL, and not from its own code or settings."
)
# LiteLLM and LangChain read the later names of each.
_OPENAI_URLS = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_ANTHROPIC_URLS = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")
_WITHOUT_MESSAGES = (".api.openai.com", ".openai.azure.com", ".generativelanguage.googleapis.com")
_CLIENT_PROXIES = ("OPENAI_PROXY", "ANTHROPIC_PROXY")
"""LangChain sends every call through these, whatever NO_PROXY says."""
_SCRIPT = re.compile(r"[\w.-]+\.(py|[cm]?[jt]s|sh|rb|pl|php|jar)")
_SHELL = re.compile(r"(ba|da|z|k|fi|a)?sh|cmd|powershell|pwsh")
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|ruby|perl")
_TAKES_CODE = re.compile(r"-[a-z]*[ce]|--eval|/c|-command", re.I)
_SECRET_NAME = re.compile(r"((api|access|secret|private).?key|token|secret|password|passwd)$", re.I)
_PLAIN_WORD = re.compile("[a-z]{1,11}")
_SHORTEST_SECRET = 8


class Command:
    """A program and its arguments, which no shell reads. They may hold a key, so they are never stored."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        if PLACEHOLDER in self.words[0]:
            raise RollbookError(f"A task cannot name the program. Put {PLACEHOLDER} in one of its arguments.")
        program = shutil.which(self.words[0])
        if program is None:
            raise RollbookError(
                f"There is no program '{self.words[0].partition(' ')[0].partition('=')[0][:80]}' that can be run "
                "as it was typed. No shell reads the command, so give it as separate words, as in "
                "-- python my_agent.py, and set variables before `rollbook`."
            )
        self._program = program
        self._secrets = _secrets_in(self.words)

    @property
    def name(self) -> str:
        """Its script, its module or else its program, without folders."""
        for before, word in pairwise(["", *self.words]):
            is_module = before == "-m" and _INTERPRETER.fullmatch(_stem(self.words[0]))
            if is_module or _SCRIPT.fullmatch(PurePath(word).name):
                return scrub(PurePath(word).name[:80])
        return scrub(PurePath(self.words[0]).name[:80])

    @property
    def fingerprint(self) -> str:
        """A short hash that tells commands apart. It stays the same with another key, or the program elsewhere."""
        words = [PurePath(self.words[0]).name, *self.words[1:]]
        return digest([self._without_known(scrub(word)) for word in words], size=4)

    def check_placeholder(self) -> None:
        """Refuses a command that would run a task's text as code."""
        programs = [_stem(word) for word in self.words]
        for at, word in enumerate(self.words):
            if PLACEHOLDER not in word:
                continue
            has_runner = any(_SHELL.fullmatch(name) or _INTERPRETER.fullmatch(name) for name in programs[:at])
            has_script = any(_SCRIPT.fullmatch(PurePath(each).name) for each in self.words[:at])
            is_code = has_runner and not has_script and _TAKES_CODE.fullmatch(self.words[at - 1])
            # Windows hands the arguments of a batch file to its shell.
            if is_code or self._program.lower().endswith((".bat", ".cmd")):
                raise RollbookError(
                    f"{PLACEHOLDER} stands where a task's text would be run as code. "
                    'Read it there from the variable instead, as in "$ROLLBOOK_TASK".'
                )

    def arguments(self, prompt: str | None = None) -> list[str]:
        """Returns what to start. A prompt takes the placeholder's place, and stays within that argument."""
        arguments = [self._program]
        for word in self.words[1:]:
            if prompt is not None:
                # With a space before it, no parser takes it for an option, or for a file of options.
                is_misread = word.startswith(PLACEHOLDER) and prompt.startswith(("-", "@"))
                word = (" " if is_misread else "") + word.replace(PLACEHOLDER, prompt)
            arguments.append(word)
        return arguments

    def without_secrets(self, output: str, *, is_log: bool = False) -> str:
        """Replaces the keys that it was given. In a log, that goes for all that looks like a credential."""
        output = self._without_known(output)
        return Redactor(output).of(output) if is_log else output

    def _without_known(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text


def environment(url: str, session: str, upstream_host: str) -> dict[str, str]:
    """Returns our own variables, with those that send a client's calls to a session's base URL."""
    variables = {name: value for name, value in os.environ.items() if name not in _CLIENT_PROXIES}
    # An agent may use both providers, and neither may be sent the other's key.
    if upstream_host != "api.anthropic.com":
        variables |= dict.fromkeys(_OPENAI_URLS, f"{url}/v1")
    if not f".{upstream_host}".endswith(_WITHOUT_MESSAGES):
        variables |= dict.fromkeys(_ANTHROPIC_URLS, url)
    variables |= {"ROLLBOOK_SESSION": session, "ROLLBOOK_SCORE_URL": url + SCORE_PATH}
    direct = ",".join(os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY")).split(",")
    hosts = [host.strip() for host in (*direct, "localhost", urlsplit(url).hostname or "") if host.strip()]
    # A star means every host only where it stands alone.
    variables["no_proxy"] = variables["NO_PROXY"] = "*" if "*" in hosts else ",".join(dict.fromkeys(hosts))
    return variables


def describe_exit(code: int) -> str:
    """Says how a command ended. A negative code is the signal that ended it."""
    if code >= 0:
        return f"The command exited with status {code}."
    names = {each.value: each.name for each in signal.Signals}
    return f"The command was ended by {names.get(-code, f'signal {-code}')}."


def _stem(word: str) -> str:
    return PurePath(word).name.lower().removesuffix(".exe")


def _secrets_in(words: list[str]) -> list[str]:
    """Returns the values of the variables and options that are named like a key, and what looks like one."""
    named = [*os.environ.items(), *(word.partition("=")[::2] for word in words)]
    named += [(flag, value) for flag, value in pairwise(words) if flag.startswith("-")]
    found = {value.strip() for name, value in named if _is_secret(name, value.strip())}
    found.update(Redactor(words).credentials_in(scrub(" ".join(words))))
    return sorted((value for value in found if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def _is_secret(name: str, value: str) -> bool:
    """A word that may well be in an answer must stay, as that of SORT_KEY, or a local server's "anything"."""
    if _SECRET_NAME.search(name):
        return not _PLAIN_WORD.fullmatch(value)
    return name.lower().endswith("key") and is_random(value)
