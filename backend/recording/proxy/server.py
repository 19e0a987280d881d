"""The proxy on its port."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import uvicorn

from rollbook.backend.recording.proxy.app import Proxy
from rollbook.backend.recording.proxy.routes import Upstream
from rollbook.backend.recording.proxy.settings import RecordingSettings
from rollbook.backend.recording.proxy.writer import Writer
from rollbook.backend.system.origin import OriginGuard
from rollbook.backend.system.outbound import check_allowed
from rollbook.backend.system.ports import listen, url_of
from rollbook.backend.system.token import token_for_serving
from rollbook.db.errors import RollbookError

SHUTDOWN_SECONDS = 3
"""For how long the calls that are under way may go on."""
KEEP_ALIVE_SECONDS = 75
"""Longer than clients keep an idle connection, so that none is closed just as it is used."""


class ProxyServer:
    """Making one takes the port. Connections wait until it serves."""

    def __init__(self, settings: RecordingSettings) -> None:
        self.upstream = Upstream(settings.upstream)
        check_allowed(self.upstream.url)
        self._token = token_for_serving(settings.host)
        self._listener = listen(settings.host, settings.port)
        self.url = url_of(self._listener)
        self._thread: threading.Thread | None = None
        if self.upstream.url.replace("//localhost:", "//127.0.0.1:").startswith(f"{self.url}/"):
            self.close()
            raise RollbookError("The upstream is the recorder itself. Give the provider's own URL.")

    @property
    def is_serving(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def url_for(self, session: str) -> str:
        """Returns the base URL of a session, with the token if one is needed."""
        token = f"/t/{quote(self._token, safe='')}" if self._token else ""
        return f"{self.url}{token}/s/{session}"

    def close(self) -> None:
        self._listener.close()

    @contextmanager
    def serving(self, writer: Writer) -> Iterator[None]:
        """Serves in a thread. On the way out, every call that has passed is stored."""
        proxy = Proxy(self.upstream, writer, self._token)
        config = uvicorn.Config(
            OriginGuard(proxy, loopback_only=not self._token),
            # Its logs would hold URLs, and a URL may hold a key.
            log_level="critical",
            access_log=False,
            lifespan="off",
            ws="auto",
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)

        async def serve() -> None:
            await server.serve([self._listener])
            await proxy.relay.close()

        self._thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        self._thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            self._thread.join()
            writer.close()
