"""What every HTTP client and server shares."""

import ipaddress
import ssl
import time
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING

import httpx

if TYPE_CHECKING:
    from starlette.requests import Request


class BodyTooLarge(Exception):
    """The caller knows whose body it is, and words the refusal."""


class _Body(bytearray):
    def add(self, chunk: bytes, limit: int) -> None:
        if len(self) + len(chunk) > limit:
            raise BodyTooLarge
        self.extend(chunk)


def read_response(response: httpx.Response, limit: int, deadline: float) -> bytes:
    """A streamed response's body, of at most `limit` bytes. `deadline` is on the clock of `time.monotonic`.

    The bytes are taken as sent, so ask for `Accept-Encoding: identity`: unpacking would get round the limit.
    """
    body = _Body()
    for chunk in response.iter_raw():
        body.add(chunk, limit)
        # httpx times each read alone, so a server that trickles would never time out.
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the answer took too long")
    return bytes(body)


def retry_after(given: str | None) -> float | None:
    """Reads a Retry-After header, which gives seconds or a date."""
    if not given:
        return None
    try:
        if given[0].isdigit():
            return float(given.removesuffix("s"))
        return parsedate_to_datetime(given).timestamp() - time.time()
    except ValueError:
        return None


async def read_request(request: "Request", limit: int) -> bytes:
    """A request's body, of at most `limit` bytes."""
    body = _Body()
    async for chunk in request.stream():
        body.add(chunk, limit)
    return bytes(body)


@cache
def tls_context() -> ssl.SSLContext:
    """Shared, because loading the certificates takes longer than a whole episode."""
    return httpx.create_ssl_context()


def is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    # Servers print 0.0.0.0 as their address, and people paste it.
    return address.is_loopback or address.is_unspecified
