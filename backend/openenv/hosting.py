"""Putting environment servers on a port. FastAPI is slow to load, so it is imported late."""

from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from rollbook.backend.core.environment import EnvFactory
from rollbook.backend.openenv.frames import MAX_REQUEST_BYTES
from rollbook.backend.system.origin import is_loopback
from rollbook.backend.system.ports import listen, url_of
from rollbook.backend.system.token import guarded, token_for_serving


def guarded_server(app: ASGIApp, host: str) -> uvicorn.Server:
    config = uvicorn.Config(
        guarded(app, token_for_serving(host)),
        log_level="warning",
        access_log=False,
        ws="websockets-sansio",
        ws_max_size=MAX_REQUEST_BYTES,
        ws_per_message_deflate=not is_loopback(host),
        # A policy may keep its whole process busy, pongs included, for as long as it thinks.
        ws_ping_timeout=None,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def serve(factory: EnvFactory, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `on_ready` is given the URL once connections to it are taken."""
    from rollbook.backend.openenv.server import create_app

    server = guarded_server(create_app(factory), host)
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        on_ready(url_of(listener))
        server.run([listener])
