"""Opens the `mcp` package's transports, and learns what they do not tell: a process's fate, and HTTP statuses."""

import asyncio
import importlib
import inspect
import os
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

import psutil

from rollbook.backend.system import keeper
from rollbook.backend.system.http import is_local, tls_context
from rollbook.backend.system.outbound import check_allowed
from rollbook.backend.tools.mcp_config import Server
from rollbook.db.errors import RollbookError

_LARGEST_MESSAGE = 100 * 2**20
_CONNECT_SECONDS = 10
_EXIT_SECONDS = 1
_OPEN_FILES = 10_000
_STDERR_READ, _STDERR_SHOWN = 2**16, 800
_owner: ContextVar["StdioTransport"] = ContextVar("owner")

if sys.platform == "win32":
    _PlatformLoop = asyncio.ProactorEventLoop
else:
    _PlatformLoop = asyncio.SelectorEventLoop


class ProcessLoop(_PlatformLoop):
    """Hands each process that it starts to the transport that asked for it, since the client keeps it hidden."""

    async def subprocess_exec(self, *arguments: Any, **options: Any) -> Any:
        process, protocol = await super().subprocess_exec(*arguments, **options)
        _owner.get().process = process
        return process, protocol


def allow_more_open_files() -> None:
    """Each process takes three, and a shell's usual limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class StdioTransport:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.process: asyncio.SubprocessTransport | None = None
        self._descendants: list[psutil.Process] = []
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        stdio: Any = importlib.import_module("mcp.client.stdio")
        server = self._server
        parameters = stdio.StdioServerParameters(
            command=server.command,
            args=server.args,
            env=server.env | keeper.marks(),
            cwd=server.cwd,
            encoding_error_handler="replace",
        )
        _owner.set(self)
        async with stdio.stdio_client(parameters, errlog=self._stderr) as streams:
            yield streams

    def before_call(self) -> None:
        """A pipe has nothing to forget from one call to the next."""

    def has_failed(self) -> bool:
        return self._status() is not None

    def explain(self, error: BaseException, lost: bool) -> str | None:
        """Returns what became of the process, if that is the reason for the error."""
        if self.process is None:
            return f"could not be started: {self._why_not_started(error)}"
        deadline = time.monotonic() + _EXIT_SECONDS
        while lost and self._status() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        status = self._status()
        if status is None:
            return None
        return f"was killed by signal {-status}." if status < 0 else f"ended with exit status {status}."

    def last_words(self, shown: Callable[[str], str]) -> str:
        """Returns a sentence with the end of its stderr. It is cut after `shown`, so that no secret is cut in two."""
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _STDERR_READ))
        text = shown(self._stderr.read(_STDERR_READ).decode(errors="replace"))
        tail = "".join(each for each in text[-_STDERR_SHOWN:] if each.isprintable() or each == "\n").strip()
        return f" Its stderr ends:\n{tail}" if tail else ""

    def before_closing(self, at_once: bool) -> None:
        """Notes what the server has started, which cannot be traced to it once it has ended."""
        if self.process and self._status() is None:
            with suppress(psutil.Error):
                self._descendants = psutil.Process(self.process.get_pid()).children(recursive=True)
        if at_once:
            self._kill()

    def after_closing(self) -> None:
        self._kill()
        self._stderr.close()

    def _kill(self) -> None:
        """The client ends only a server that lingers, and not what one that has left was running."""
        if self.process and sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.get_pid(), signal.SIGKILL)
        for descendant in self._descendants:
            with suppress(psutil.Error):
                descendant.kill()

    def _status(self) -> int | None:
        return self.process.get_returncode() if self.process else None

    def _why_not_started(self, error: BaseException) -> str:
        command = self._server.command
        if not os.path.isdir(self._server.cwd):
            return f"its 'cwd', {self._server.cwd}, is no folder."
        if not isinstance(error, FileNotFoundError):
            return f"its command cannot be run ({getattr(error, 'strerror', None) or type(error).__name__})."
        if " " in command:
            return "its command was not found. Give only the program in 'command', and the rest in 'args'."
        return f"its command '{command}' was not found. Install it, or give its path."


class HttpTransport:
    """`lose` is told when an answer breaks off, for which version 1 of the client would go on waiting."""

    def __init__(self, server: Server, lose: Callable[[BaseException], None]) -> None:
        self._server, self._lose = server, lose
        self._refusal: int | None = None
        self._streamable: Any = importlib.import_module("mcp.client.streamable_http")
        # Version 2 of the client is built on a fork of httpx.
        self._httpx: Any = getattr(self._streamable, "httpx2", None) or self._streamable.httpx

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._server.url
        if self._server.legacy_sse:
            connect = importlib.import_module("mcp.client.sse").sse_client
            async with connect(url, httpx_client_factory=self._client, **_size_limit(connect)) as streams:
                yield streams
        else:
            connect = self._streamable.streamable_http_client
            async with (
                self._client() as client,
                connect(url, http_client=client, **_size_limit(connect)) as streams,
            ):
                yield streams

    def before_call(self) -> None:
        self._refusal = None

    def has_failed(self) -> bool:
        return self._refusal is not None

    def explain(self, error: BaseException, lost: bool) -> str | None:
        """Returns what went wrong in HTTP, if that is the reason for the error."""
        if isinstance(error, RollbookError):
            return f"may not be called. {error}"
        if isinstance(error, self._httpx.TransportError):
            failure = "could not be reached" if "Connect" in type(error).__name__ else "lost the connection"
            return f"{failure} ({str(error) or type(error).__name__}). Check its URL, and that it is running."
        if self._refusal in (401, 403):
            return (
                f"refused access (HTTP {self._refusal}). Check its key, which goes in a config's 'headers'."
            )
        if self._refusal and self._refusal < 400:
            return f"redirects elsewhere (HTTP {self._refusal}), which is not followed. Give the final URL."
        return f"answered HTTP {self._refusal}." if self._refusal else None

    def last_words(self, shown: Callable[[str], str]) -> str:
        return ""

    def before_closing(self, at_once: bool) -> None:
        """The client ends the session itself."""

    def after_closing(self) -> None:
        """No process is left to end."""

    def _client(self, **_: Any) -> Any:
        return self._httpx.AsyncClient(
            headers=self._server.headers,
            verify=tls_context(),
            trust_env=not is_local(urlsplit(self._server.url).hostname or ""),
            timeout=self._httpx.Timeout(None, connect=_CONNECT_SECONDS),
            # Under uvicorn's and Node's 5 s, so that no call meets a connection as it closes.
            limits=self._httpx.Limits(keepalive_expiry=1),
            event_hooks={"request": [self._before_request], "response": [self._after_response]},
        )

    async def _before_request(self, request: Any) -> None:
        """Checks every request, since the client follows a redirect that stays on the host."""
        try:
            check_allowed(str(request.url.copy_with(userinfo=b"", query=None, fragment=None)))
        except RollbookError as error:
            self._lose(error)
            raise
        if self._carries_answers(request):
            request.extensions["trace"] = self._trace

    async def _after_response(self, response: Any) -> None:
        if self._carries_answers(response.request):
            self._refusal = None if response.is_success else response.status_code
            if self._server.legacy_sse and response.is_error:
                self._lose(ConnectionError())

    async def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("receive_response_body.failed") and isinstance(details["exception"], Exception):
            self._lose(ConnectionError())

    def _carries_answers(self, request: Any) -> bool:
        """The newer transport's GET stream is optional, and so is its DELETE."""
        return request.method == "POST" or self._server.legacy_sse


def _size_limit(connect: Callable[..., Any]) -> dict[str, int]:
    """Version 2 takes messages of only 1 MB by default, which is less than a screenshot."""
    option = "max_sse_event_size"
    return {option: _LARGEST_MESSAGE} if option in inspect.signature(connect).parameters else {}
