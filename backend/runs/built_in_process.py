"""The child process behind `BuiltInServer`. Its one argument is the port to try first."""

import asyncio
import os
import sys
import time

from starlette.responses import JSONResponse
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from rollbook.backend.envs.registry import ENVIRONMENTS, local_env_factory
from rollbook.backend.openenv.frames import write_error
from rollbook.backend.openenv.hosting import guarded_server
from rollbook.backend.openenv.server import create_app, turn_away
from rollbook.backend.system.ports import LOOPBACK, listen
from rollbook.backend.system.processes import tell_parent, when_dismissed
from rollbook.db.errors import RollbookError, describe

_EXIT_SECONDS = 5


class LateApp:
    """Loads an environment when it is first asked for, so a slow or broken one costs the others nothing."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._app: ASGIApp | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            app = await self._load()
        except Exception as error:
            await _report(describe(error), scope, receive, send)
        else:
            await app(scope, receive, send)

    async def _load(self) -> ASGIApp:
        async with self._loading:
            if self._app is None:
                self._app = await asyncio.to_thread(lambda: create_app(local_env_factory(self._name)))
            return self._app


async def _report(reason: str, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http":
        await JSONResponse({"detail": reason}, status_code=503)(scope, receive, send)
    else:
        socket = WebSocket(scope, receive, send)
        await socket.accept()
        await turn_away(socket, write_error("FACTORY_ERROR", reason))


def main(port: int) -> None:
    try:
        listener = listen(LOOPBACK, port)
    except RollbookError:
        listener = listen(LOOPBACK, 0)
    router = Router([Mount(f"/{name}", LateApp(name)) for name in ENVIRONMENTS.names()])
    server = guarded_server(router, LOOPBACK)

    def leave() -> None:
        server.should_exit = True
        # A step that never returns must not keep an orphan alive.
        time.sleep(_EXIT_SECONDS)
        os._exit(0)

    when_dismissed(leave)
    tell_parent(listener.getsockname()[1])
    # Nobody reads the pipe after that line, so what environments print goes to stderr.
    os.dup2(2, 1)
    server.run([listener])


if __name__ == "__main__":
    main(int(sys.argv[1]))
