"""A connection to one MCP server that any thread may use. It works on both major versions of the `mcp` package."""

import asyncio
import logging
import re
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache
from typing import Any, TypeVar

from rollbook.backend.system.extras import require
from rollbook.backend.tools.mcp_config import Server
from rollbook.backend.tools.mcp_transports import (
    HttpTransport,
    ProcessLoop,
    StdioTransport,
    allow_more_open_files,
)
from rollbook.db.errors import describe
from rollbook.db.records import Json

T = TypeVar("T")
_THREAD = "rollbook-mcp"
_CLOSING_SECONDS = 10
_REASON_SECONDS = 1
_LONGEST_REASON = 300
_INVALID_PARAMS = -32602
_UNSUPPORTED_VERSION = -32022
# A message that cannot be parsed or used, an unknown method, an ended session and a relay's timeout.
_FAULT_CODES = (-32700, -32600, -32601, 32600, -32001)
_CONNECTION_LOST = re.compile(r"Connection closed|SSE stream|HTTP request failed")
_BROKE_ITS_SCHEMA = re.compile(
    r"(?:MCP error -?\d+: )*(?:Output validation error|Invalid structured content)"
)
_starting = threading.Lock()


class Broken(Exception):
    """The server failed. The message says how, holds no secret, and goes on from the server's name."""


class TooSlow(Broken):
    """The server did not answer in time. The message has its last words, if any."""


class Connection:
    """Starts to connect at once, and does not wait. `shown` takes the secrets out of what its errors repeat."""

    def __init__(self, server: Server, shown: Callable[[str], str]) -> None:
        with _starting:
            self._mcp, self._loop = _start_loop()
        self.server, self._shown = server, shown
        self._lost: Future[BaseException] = Future()
        self._transport = HttpTransport(server, self._lose) if server.url else StdioTransport(server)
        self._session: Any = None
        self._connected, self._closing = asyncio.Event(), asyncio.Event()
        self._failed = False
        self._held = self._submit(self._hold())
        self._listed = self._submit(self._greet_and_list())

    def tools(self, seconds: float) -> list[Json]:
        """Waits until the server has started, and returns its tools. Raises `Broken`."""
        return self._result(self._listed, seconds)

    def call(self, name: str, arguments: Json, seconds: float) -> Json:
        """Sends the call once, and returns its result under the protocol's own names. Raises `Broken`."""
        if self._failed:
            raise Broken("failed earlier in this attempt, so the call was not sent.")
        return self._result(self._submit(self._call(name, arguments)), seconds)

    def start_closing(self) -> None:
        if self._closing.is_set():
            return
        self._transport.before_closing(at_once=self._failed or not self._listed.done())
        self._listed.cancel()
        self._loop.call_soon_threadsafe(self._closing.set)

    def finish_closing(self) -> None:
        # A server that never answered has no session to end.
        is_stuck = self._failed and self.server.url and not self._connected.is_set()
        if wait([self._held], 0 if is_stuck else _CLOSING_SECONDS).not_done:
            self._held.cancel()
        self._transport.after_closing()

    async def _hold(self) -> None:
        """Enters and leaves the client in this one task, as its cancel scopes demand."""
        try:
            async with (
                self._transport.open() as streams,
                self._mcp.ClientSession(*streams[:2]) as self._session,
            ):
                self._connected.set()
                await self._closing.wait()
        except Exception as error:
            self._lose(error)

    def _lose(self, error: BaseException) -> None:
        if not self._lost.done():
            self._lost.set_result(error)

    async def _greet_and_list(self) -> list[Json]:
        await self._connected.wait()
        try:
            greeting = await self._session.initialize()
        except Exception as error:
            # A server that speaks only the protocol of 2026 has no handshake. Version 2 of the client knows it.
            if _code_of(error) != _UNSUPPORTED_VERSION or not hasattr(self._session, "discover"):
                raise
            greeting = await self._session.discover()
        try:
            return await self._list_tools()
        except Exception as error:
            if _code_of(error) is not None and greeting.capabilities.tools is None:
                return []
            raise

    async def _list_tools(self) -> list[Json]:
        """Every connection lists them, since the client checks a result against the schema that it was told."""
        tools: dict[str, Json] = {}
        cursor, seen = None, set[str]()
        while True:
            params = self._mcp.types.PaginatedRequestParams(cursor=cursor) if cursor else None
            page = _as_json(await self._session.list_tools(params=params))
            tools |= {tool["name"]: tool for tool in page["tools"]}
            cursor = page.get("nextCursor")
            if not cursor or cursor in seen:
                return list(tools.values())
            seen.add(cursor)

    async def _call(self, name: str, arguments: Json) -> Json:
        self._transport.before_call()
        try:
            result = _as_json(await self._session.call_tool(name, arguments))
        except Exception as error:
            if not self._is_failed_call(error):
                raise
            result = {"isError": True, "content": [{"type": "text", "text": str(error)}]}
        if result.get("isError") and result["content"]:
            said = result["content"][0].get("text", "")
            if _BROKE_ITS_SCHEMA.match(said):
                raise RuntimeError(said)
        return result

    def _is_failed_call(self, error: Exception) -> bool:
        """Many servers report bad arguments, and even a tool's own failure, as an error of the protocol."""
        code = _code_of(error)
        if code == _INVALID_PARAMS:
            return True
        return not (code is None or code in _FAULT_CODES or _is_lost(error) or self._transport.has_failed())

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _result(self, work: Future[T], seconds: float) -> T:
        either: list[Future[Any]] = [work, self._lost]
        wait(either, min(seconds, threading.TIMEOUT_MAX), FIRST_COMPLETED)
        error = work.exception() if work.done() else None
        if work.done() and error is None:
            return work.result()
        self._failed = True
        work.cancel()
        if error and _is_lost(error) and self.server.url:
            wait([self._lost], _REASON_SECONDS)  # The request may fail before the transport has said why.
        if self._lost.done():
            error = self._lost.result()
        if error is None:
            raise TooSlow(self._transport.last_words(self._shown))
        raise Broken(self._explain(error) + self._transport.last_words(self._shown))

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        lost = _is_lost(error)
        if known := self._transport.explain(error, lost):
            return self._shown(known)
        if lost:
            return "closed the connection."
        is_worded = _code_of(error) is not None or type(error) is RuntimeError
        reason = self._shown(str(error) if is_worded else describe(error))
        first_line = reason.partition("\n")[0]
        return f"gave an answer that cannot be used ({first_line[:_LONGEST_REASON]})."


@cache
def _start_loop() -> tuple[Any, asyncio.AbstractEventLoop]:
    """Returns the `mcp` package, and the one loop that serves all connections."""
    mcp = require("mcp", "mcp")
    for module in ("types", "client.stdio", "client.sse", "client.streamable_http"):
        require(f"mcp.{module}", "mcp")
    # The client logs what servers send, with tracebacks, and that may hold a secret.
    known = list(logging.root.manager.loggerDict)
    for name in ["", "client", "asyncio", *(name for name in known if name.startswith(("mcp", "httpx")))]:
        logging.getLogger(name).addFilter(lambda record: record.threadName != _THREAD)
    allow_more_open_files()
    loop = ProcessLoop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return mcp, loop


def _as_json(model: Any) -> Json:
    """The two versions name their fields differently, but write the same JSON."""
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _code_of(error: BaseException) -> int | None:
    """Returns the code of an error of the protocol, and None for any other."""
    return getattr(getattr(error, "error", None), "code", None)


def _is_lost(error: BaseException) -> bool:
    if _code_of(error) is not None:
        return bool(_CONNECTION_LOST.match(str(error)))
    return isinstance(error, ConnectionError) or type(error).__module__.startswith("anyio")
