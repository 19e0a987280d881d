"""The proxy as an ASGI application: who is let in, and what becomes of their request."""

import asyncio

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from rollbook.backend.recording.proxy.conversations import ConversationChange, changes_a_conversation
from rollbook.backend.recording.proxy.exchange import MAX_BODY_BYTES, Exchange
from rollbook.backend.recording.proxy.relay import Relay, answer, end_to_end, refuse
from rollbook.backend.recording.proxy.routes import SCORE_PATH, Route, Upstream, read_route
from rollbook.backend.recording.proxy.websocket import refuse_websocket
from rollbook.backend.recording.proxy.writer import Writer
from rollbook.backend.recording.scores import score
from rollbook.backend.system.http import BodyTooLarge, read_request
from rollbook.backend.system.outbound import check_allowed
from rollbook.backend.system.token import is_same_secret
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.jsontext import decode

_TOKEN_HEADERS = ("x-rollbook-token", "authorization", "x-api-key")
_NEEDS_TOKEN = (
    "This recorder needs its token. Put /t/TOKEN before /v1 in the URL, or send it as X-Rollbook-Token."
)


class Proxy:
    def __init__(self, upstream: Upstream, writer: Writer, token: str | None) -> None:
        self._upstream, self._writer, self._token = upstream, writer, token
        self.relay = Relay(upstream.host, writer)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if scope["type"] == "websocket" or headers.get("upgrade", "").lower() == "websocket":
            self._writer.counts.websockets += 1
            await refuse_websocket(scope, receive, send)
            return
        try:
            route = read_route(scope["raw_path"].decode("latin-1"))
            if self._token and not any(map(self._is_token, (route.token, *map(headers.get, _TOKEN_HEADERS)))):
                await refuse(send, 401, _NEEDS_TOKEN)
                return
            if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
                raise BodyTooLarge
            body = await read_request(Request(scope, receive), MAX_BODY_BYTES)
            if route.path.removeprefix("/v1").startswith("/rollbook/"):
                await self._score(scope["method"], route, body, send)
            else:
                await self._forward(scope, route, headers, body, receive, send)
        except BodyTooLarge:
            await refuse(
                send, 413, f"Rollbook's recorder takes requests of up to {MAX_BODY_BYTES >> 20} MiB."
            )
        except (RollbookError, httpx.InvalidURL) as error:
            await refuse(send, 503 if isinstance(error, StorageError) else 400, str(error))
        except ClientDisconnect:
            pass

    def _is_token(self, given: str | None) -> bool:
        text = (given or "").removeprefix("Bearer ").strip()
        return bool(self._token and is_same_secret(text, self._token))

    async def _score(self, method: str, route: Route, body: bytes, send: Send) -> None:
        if method != "POST" or route.path.removeprefix("/v1") != SCORE_PATH:
            await refuse(send, 404, f"Rollbook's only route is POST {SCORE_PATH}.")
            return
        try:
            fields = decode(body)
        except ValueError as error:
            raise RollbookError(f"The body is not JSON: {error}.") from None
        if route.session and isinstance(fields, dict) and not fields.get("response_id"):
            fields = {"session": route.session} | fields
        episodes = await asyncio.to_thread(score, self._writer.db, fields, self._writer.run_id)
        await answer(send, 200, {"episodes": episodes, "waiting": not episodes})

    async def _forward(
        self, scope: Scope, route: Route, headers: dict[str, str], body: bytes, receive: Receive, send: Send
    ) -> None:
        query = scope["query_string"].decode("latin-1")
        url = self._upstream.url_for(route, query, "anthropic-version" in headers)
        check_allowed(url.partition("?")[0])
        ours = [name.encode() for name, value in headers.items() if self._is_ours(name, value)]
        sent = end_to_end(scope["headers"], b"content-length", *ours)
        exchange = None
        if route.api and scope["method"] == "POST":
            exchange = Exchange(route.api, route, query, headers, body)
        elif route.response_id and scope["method"] == "GET":
            exchange = self._writer.background.poll(route.response_id)
        elif changes_a_conversation(scope["method"], route.path):
            exchange = ConversationChange("responses", route, query, headers, body)
        if exchange:
            sent = [*end_to_end(sent, b"accept-encoding"), (b"accept-encoding", b"identity")]
        else:
            self._writer.counts.passed += 1
        request = httpx.Request(scope["method"], url, headers=sent, content=body)
        await self.relay.forward(request, exchange, receive, send)

    def _is_ours(self, name: str, value: str) -> bool:
        """A browser sends the dashboard's cookie to every port."""
        if self._is_token(value):
            return True
        return name.startswith("x-rollbook-") or (name == "cookie" and "rollbook_" in value)
