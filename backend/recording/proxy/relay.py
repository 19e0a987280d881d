"""Passes one request on to the upstream, and its reply back as it arrives."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import Future
from contextlib import suppress

import httpx
from starlette.types import Receive, Send

from rollbook.backend.llm.streams import Events
from rollbook.backend.recording.proxy.exchange import Exchange
from rollbook.backend.recording.proxy.writer import Writer
from rollbook.backend.system.http import is_local, tls_context
from rollbook.db.jsontext import encode
from rollbook.db.records import Json

CONNECT_SECONDS = 10
STORE_SECONDS = 5
"""For how long the end of a reply waits for a database that another program has locked."""
IDLE_CLIENTS = 256
Headers = list[tuple[bytes, bytes]]
_OF_ONE_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade host expect".split()
)
_TIMEOUT = {"timeout": httpx.Timeout(None, connect=CONNECT_SECONDS).as_dict()}


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> Headers:
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in _OF_ONE_HOP and name.lower() not in dropped
    ]


async def refuse(send: Send, status: int, message: str) -> None:
    """In a shape that OpenAI's and Anthropic's clients both read."""
    await answer(send, status, error_body(message))


def error_body(message: str) -> Json:
    return {"type": "error", "error": {"type": "rollbook_error", "message": message}}


async def answer(send: Send, status: int, value: object) -> None:
    body = encode(value)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class Relay:
    def __init__(self, host: str, writer: Writer) -> None:
        self._host, self._writer = host, writer
        # One a call under way: a shared pool searches all of its connections for every request.
        self._idle = [self._new_client()]

    async def forward(
        self, request: httpx.Request, exchange: Exchange | None, receive: Receive, send: Send
    ) -> None:
        """With an `exchange`, the call is stored before the client has the end of its reply."""
        request.extensions.update(_TIMEOUT)
        call = _Call(exchange, self._writer, send)
        client = self._idle.pop() if self._idle else self._new_client()
        passing = asyncio.create_task(call.run(client, request))
        # The body has been read, so the next message says that the client has gone or has its reply.
        watching = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([passing, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            if not call.has_read_all:
                passing.cancel()
            call.finish("The client hung up before the reply came")
        await asyncio.wait([passing])
        if passing.cancelled() or len(self._idle) >= IDLE_CLIENTS:
            await client.aclose()
        else:
            self._idle.append(client)
            passing.result()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _new_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=tls_context(), trust_env=not is_local(self._host))


class _Call:
    def __init__(self, exchange: Exchange | None, writer: Writer, send: Send) -> None:
        self._exchange, self._writer, self._send = exchange, writer, send
        self.has_read_all = False
        if exchange:
            writer.begin(exchange)

    def finish(self, failure: str = "") -> Future[None] | None:
        """Only the first time counts."""
        exchange, self._exchange = self._exchange, None
        return self._writer.finish(exchange, failure) if exchange else None

    async def run(self, client: httpx.AsyncClient, request: httpx.Request) -> None:
        try:
            response = await client.send(request, stream=True)
        except httpx.HTTPError as error:
            # Only the kind of a protocol error, whose text may repeat a header.
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            failure = f"Rollbook got no answer from {request.url.netloc.decode()} ({cause})"
            self.finish(failure)
            await refuse(self._send, 502, f"{failure}. Check the upstream URL.")
            return
        try:
            await self._pass_back(response)
        except httpx.HTTPError:
            # The reply is left unfinished, so the client sees the break too.
            await self._store()
        finally:
            await response.aclose()
            # httpx ties a response and its stream in a cycle, which would keep the request's body until the
            # collector runs. That counts objects and not bytes, so gigabytes of screenshots could wait for it.
            response.stream = httpx.ByteStream(b"")

    async def _pass_back(self, response: httpx.Response) -> None:
        headers, chunks = self._open(response)
        length = next((int(value) for name, value in headers if name.lower() == b"content-length"), None)
        start = {"type": "http.response.start", "status": response.status_code, "headers": headers}
        await self._send(start)
        async for chunk in chunks:
            if exchange := self._exchange:
                exchange.add(chunk)
                if exchange.size == length or (exchange.events and exchange.events.has_ended):
                    await self._store(is_whole=True)
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        self.has_read_all = True
        await self._store(is_whole=True)
        await self._send({"type": "http.response.body"})

    def _open(self, response: httpx.Response) -> tuple[Headers, AsyncIterator[bytes]]:
        headers = end_to_end(response.headers.raw)
        encoding = response.headers.get("content-encoding", "identity")
        if exchange := self._exchange:
            exchange.status = response.status_code
            if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                exchange.events = Events()
            if encoding in ("gzip", "deflate"):
                return end_to_end(headers, b"content-encoding", b"content-length"), response.aiter_bytes()
            if encoding != "identity":
                exchange.unreadable = f"a reply came in the encoding {encoding[:20]}"
        return headers, response.aiter_raw()

    async def _store(self, is_whole: bool = False) -> None:
        if self._exchange:
            self._exchange.is_whole = is_whole
        if stored := self.finish():
            with suppress(TimeoutError):
                async with asyncio.timeout(STORE_SECONDS):
                    await asyncio.shield(asyncio.wrap_future(stored))
