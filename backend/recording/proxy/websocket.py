"""Refuses a WebSocket, whose calls would not be recorded, in the way that its client can act on."""

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from rollbook.backend.recording.proxy.relay import error_body

REASON = (
    "Rollbook's recorder takes no WebSocket. Make the call over HTTP, which is recorded, streamed or not."
)
"""It must fit the 123 bytes of a close frame."""
UPGRADE_REQUIRED = 426
POLICY_VIOLATION = 1008


async def refuse_websocket(scope: Scope, receive: Receive, send: Send) -> None:
    """Answers the handshake with 426, on which Codex falls back to HTTP.

    Python's clients show only the status of a refused handshake, so they are let in and told the reason.
    """
    refusal = error_body(REASON)
    if scope["type"] != "websocket" or "python" not in Headers(scope=scope).get("user-agent", "").lower():
        await JSONResponse(refusal, UPGRADE_REQUIRED)(scope, receive, send)
        return
    socket = WebSocket(scope, receive, send)
    try:
        await socket.accept()
        await socket.send_json(refusal | {"status": UPGRADE_REQUIRED})
        await socket.close(POLICY_VIOLATION, REASON)
    except WebSocketDisconnect:
        pass
