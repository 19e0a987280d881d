"""Puts Rollbook's style sheets into Streamlit's HTML page.

Styles that a script sends arrive after its first elements, and the page then jumps away under a click.
"""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rollbook.pages.components.frame import STATIC

# Without these, Streamlit answers with the whole page as plain text, which can be added to.
_DROPPED = (b"accept-encoding", b"if-modified-since", b"if-none-match", b"range")


class WithStyles:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        sheets = b"".join(path.read_bytes() for path in sorted(STATIC.glob("*.css"), reverse=True))
        self._styles = b"<style>" + sheets + b"</style>"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _asks_for_a_page(scope):
            await self._app(scope, receive, send)
            return
        is_html = False

        async def send_with_styles(message: Message) -> None:
            nonlocal is_html
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                is_html = headers.get("content-type", "").startswith("text/html")
                if is_html:
                    del headers["content-length"]
            elif is_html and not message.get("more_body"):
                # At the end, they win over Streamlit's own rules of the same weight.
                message["body"] = message.get("body", b"") + self._styles
            await send(message)

        kept = [(name, value) for name, value in scope["headers"] if name not in _DROPPED]
        await self._app({**scope, "headers": kept}, receive, send_with_styles)


def _asks_for_a_page(scope: Scope) -> bool:
    """A download is asked for as a page is, but comes from `/api`."""
    if scope.get("method") != "GET" or scope["path"].startswith("/api/"):
        return False
    return "text/html" in Headers(scope=scope).get("accept", "")
