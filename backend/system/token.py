"""One shared token: programs send it as a bearer, and browsers trade it for a cookie."""

import hmac
import os
import time
from functools import partial
from urllib.parse import parse_qs, quote

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rollbook.backend.system.http import BodyTooLarge, read_request
from rollbook.backend.system.origin import OriginGuard, is_loopback
from rollbook.db.errors import RollbookError

VARIABLE = "ROLLBOOK_TOKEN"
SHORTEST = 16
"""Guesses are not slowed down, so the token's length has to defeat them."""
SESSION_SECONDS = 30 * 86_400
HEALTH_CHECKS = ("/health", "/_stcore/health")
SIGN_OUT = "/sign-out"
_MAX_FORM_BYTES = 4096
_ADVICE = (
    f"Set {VARIABLE} to {SHORTEST} or more printable ASCII characters, such as the output of "
    '`python -c "import secrets; print(secrets.token_urlsafe())"`.'
)
_SIGN_IN = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>Rollbook</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<form method="post" style="display:grid;gap:1rem;width:min(20rem,90vw);margin:20vh auto;font:1rem sans-serif">
<h1>Rollbook</h1><label for="token">Token</label>
<input id="token" name="token" type="password" required autofocus style="padding:.5rem">
<button style="padding:.5rem">Sign in</button><p role="status">{}</p></form></html>"""


def token_for_serving(host: str) -> str | None:
    """The token that guards a server on this address. Only loopback may go without."""
    token = os.environ.get(VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise RollbookError(f"Others could reach a server on {host}, so it needs a token. {_ADVICE}")
    if token and not (len(token) >= SHORTEST and token.isascii() and token.isprintable()):
        raise RollbookError(f"That token will not do. {_ADVICE}")
    return token or None


def is_set() -> bool:
    return bool(os.environ.get(VARIABLE, "").strip())


def guarded(app: ASGIApp, token: str | None) -> ASGIApp:
    return OriginGuard(TokenGuard(app, token) if token else app, loopback_only=not token)


class TokenGuard:
    """ASGI middleware for requests and sockets alike. It stands before the router, so it needs no list of routes."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        # Browsers share cookies between ports, so servers with different tokens use different names.
        self._cookie = f"rollbook_{self._signed('name')[:4]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and scope["path"] == SIGN_OUT:
            await self._sign_out()(scope, receive, send)
        elif scope["type"] == "lifespan" or self._admits(HTTPConnection(scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            response = await self._turn_away(Request(scope, receive))
            response.headers.update({"Cache-Control": "no-store", "X-Frame-Options": "DENY"})
            await response(scope, receive, send)

    def _admits(self, asking: HTTPConnection) -> bool:
        if asking.scope.get("method") in ("GET", "HEAD") and asking.scope["path"] in HEALTH_CHECKS:
            return True
        scheme, _, bearer = asking.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and is_same_secret(bearer.strip(), self._token):
            return True
        name = f"{self._cookie}_api" if asking.scope["path"].startswith("/api/") else self._cookie
        ends, _, signature = asking.cookies.get(name, "").partition(".")
        return is_same_secret(signature, self._signed(ends)) and ends.isdecimal() and int(ends) > time.time()

    async def _turn_away(self, request: Request) -> Response:
        if "text/html" not in request.headers.get("accept", ""):
            refusal = {"error": "This server needs its token. In a browser, reload the page to sign in."}
            return JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})
        if request.method != "POST":
            return HTMLResponse(_SIGN_IN.format("Ask whoever runs this dashboard for it."), 401)
        try:
            form = await read_request(request, _MAX_FORM_BYTES)
        except BodyTooLarge:
            form = b""
        if not is_same_secret(parse_qs(form.decode("latin-1")).get("token", [""])[0].strip(), self._token):
            return HTMLResponse(_SIGN_IN.format("That is not the token. Try again."), 401)
        return self._sign_in(request)

    def _sign_in(self, request: Request) -> Response:
        # One slash, since `//name` would lead to another site.
        page = "/" + quote(request.scope["path"].lstrip("/"))
        query = request.scope["query_string"].decode("latin-1")
        response = RedirectResponse(f"{page}?{query}" if query else page, 303)
        ends = str(int(time.time()) + SESSION_SECONDS)
        secure = request.headers.get("origin", "").startswith("https:")
        keep = partial(response.set_cookie, max_age=SESSION_SECONDS, secure=secure, httponly=True)
        # A link from elsewhere may open a page, but not start a download. Over plain HTTP, no header says which it is.
        keep(self._cookie, session := f"{ends}.{self._signed(ends)}", samesite="lax")
        keep(f"{self._cookie}_api", session, samesite="strict")
        return response

    def _sign_out(self) -> Response:
        response = RedirectResponse("/", 303, {"Clear-Site-Data": '"cache"'})
        for name in (self._cookie, f"{self._cookie}_api"):
            response.delete_cookie(name, httponly=True)
        return response

    def _signed(self, text: str) -> str:
        return hmac.new(self._token.encode(), text.encode(errors="replace"), "sha256").hexdigest()


def is_same_secret(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), known.encode())
