"""Which servers a process may call, and with which token.

A dashboard keeps this in variables, so that the workers that it starts are bound too.
"""

import os
import re
from urllib.parse import unquote

from rollbook.backend.core.environment import Unreachable
from rollbook.backend.system import token
from rollbook.backend.system.urls import base_url, same_address
from rollbook.db.errors import RollbookError

ALLOWED = "ROLLBOOK_ALLOWED_URLS"
ENV_TOKEN = "ROLLBOOK_ENV_TOKEN"
ENV_URL = "ROLLBOOK_ENV_URL"
_SHARED = "_ROLLBOOK_SHARED"
_BUILT_IN = "_ROLLBOOK_BUILT_IN_URL"


def restrict_to_listed() -> None:
    listed()
    os.environ[_SHARED] = "1"


def is_restricted() -> bool:
    return _SHARED in os.environ


def note_built_in_server(url: str) -> None:
    os.environ[_BUILT_IN] = url


def check_allowed(url: str) -> None:
    """Every client calls this with its base URL, and none follows a redirect."""
    if is_restricted() and not (_is_built_in(url) or any(_is_under(url, entry) for entry in listed())):
        entries = ", ".join(listed()) or "none"
        raise Unreachable(
            f"A shared dashboard calls only the servers that its operator listed ({entries}). "
            f"The operator can add this one with --allow, or in {ALLOWED}."
        )


def env_token(url: str) -> str | None:
    """The token that belongs to this env server, if any does."""
    if _is_built_in(url):
        return os.environ.get(token.VARIABLE) or None
    given = os.environ.get(ENV_TOKEN)
    if given and any(same_address(base_url(url), paired) for paired in _urls_in(ENV_URL)):
        return given
    return None


def how_to_pair_token(url: str) -> str:
    """Advice for a server that was sent no token."""
    return (
        f"Commands and pages send {ENV_TOKEN} only to the URL in {ENV_URL}. "
        f"Export both, with {ENV_URL}={url}. In Python, pass a token to the client."
    )


def listed() -> list[str]:
    return _urls_in(ALLOWED)


def _urls_in(variable: str) -> list[str]:
    try:
        return [base_url(entry) for entry in os.environ.get(variable, "").replace(",", " ").split()]
    except Unreachable as error:
        raise RollbookError(f"An entry of {variable} cannot be used. {error}") from None


def _is_built_in(url: str) -> bool:
    return _BUILT_IN in os.environ and _is_under(url, os.environ[_BUILT_IN])


def _is_under(url: str, entry: str) -> bool:
    # A dot segment or an escape could climb out of the entry's path.
    climbs = re.search(r"\.\.|[%\\]", unquote(url.removeprefix(entry)))
    return f"{url}/".startswith(f"{entry}/") and not climbs
