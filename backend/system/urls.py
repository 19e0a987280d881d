"""From whatever was pasted to a server's address."""

import re
from urllib.parse import SplitResult, urlsplit

from rollbook.backend.core.environment import Unreachable

MCP_URL = "mcp+"
"""A plan puts this before the URL of an MCP server."""
_SCHEMES = {"http": "http", "ws": "http", "https": "https", "wss": "https"}
_PORTS = {"http": 80, "https": 443}
_HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_EXAMPLE = "Write it like http://localhost:8000 or https://huggingface.co/spaces/OWNER/NAME."


def base_url(url: str) -> str:
    """The http or https address under which a server's routes lie, with no slash at its end."""
    parts = _split(url.strip())
    if parts.hostname in _HUB_HOSTS:
        return _space_url(parts.path)
    path = parts.path.rstrip("/").removesuffix("/ws").rstrip("/")
    return f"{_SCHEMES[parts.scheme]}://{parts.netloc.lower()}{path}"


def same_address(one: str, other: str) -> bool:
    """Whether two valid http or https URLs have the same scheme, host, port and path."""
    first, second = (
        (parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], parts.path)
        for parts in map(urlsplit, (one, other))
    )
    return first == second


def _split(url: str) -> SplitResult:
    # No message repeats the URL, which may hold a secret.
    if "://" not in url:
        public = url.startswith(_HUB_HOSTS) or url.partition("/")[0].endswith(".hf.space")
        url = f"{'https' if public else 'http'}://{url}"
    try:
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise Unreachable("The URL holds a user name or password. Take it out and pass a token instead.")
        usable = parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable or re.search(r"[\x00-\x20\x7f]", url):
        raise Unreachable(f"The URL has no valid host and port. {_EXAMPLE}")
    if parts.scheme not in _SCHEMES:
        raise Unreachable(f"The URL must start with http, https, ws or wss. {_EXAMPLE}")
    return parts


def _space_url(path: str) -> str:
    space = re.match(r"/spaces/([^/]+/[^/]+)", path)
    if space is None:
        raise Unreachable(f"That Hugging Face page is not a Space. {_EXAMPLE}")
    return f"https://{re.sub('[^a-z0-9]', '-', space[1].lower())}.hf.space"


def without_query(target: str) -> str:
    """Returns an env server's address without its query, which no client sends and which may hold a token."""
    return target.partition("?")[0] if is_url(target) else target


def is_url(target: str) -> bool:
    """Whether it is meant as an env server's address, and not an MCP server's."""
    if target.startswith(MCP_URL):
        return False
    return "://" in target or target.startswith(("huggingface.co/", "localhost:", "127.0.0.1:"))
