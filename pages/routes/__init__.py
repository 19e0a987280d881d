"""Every route that the dashboard adds to Streamlit's own."""

from importlib import import_module
from importlib.resources import files
from types import ModuleType

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from rollbook.pages.components.frame import STATIC

_SCRIPTS = {path.name: str(path) for path in STATIC.glob("*.js")}
_SCRIPTS["plotly.js"] = str(files("plotly") / "package_data" / "plotly.min.js")


def _script(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _SCRIPTS:
        return Response(status_code=404)
    caching = "max-age=86400" if name == "plotly.js" else "no-cache"
    return FileResponse(_SCRIPTS[name], media_type="text/javascript", headers={"Cache-Control": caching})


class _LazyApi:
    """Imports FastAPI at the first request, since that would add a third to the dashboard's start."""

    _module: ModuleType | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._module = self._module or await run_in_threadpool(import_module, "rollbook.pages.routes.api")
        await self._module.app(scope, receive, send)


_api = _LazyApi()
PUBLIC_ROUTES = [Route(f"/api/{path}", _api) for path in ("export", "dataset", "judgements/file")]
"""Programs may rely on these. The others serve only the pages, and change with them."""
ROUTES = [*PUBLIC_ROUTES, Route("/api/static/{name}", _script), Route("/api/{path:path}", _api)]
