"""Marks the start of a request for the provider's cache, where a provider caches nothing unless it is asked."""

from urllib.parse import urlsplit

from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.jsontext import encode
from rollbook.db.records import Json

FIELD = "cache_control"
_MARK = {FIELD: {"type": "ephemeral"}}
_LEAST_BYTES = 1000
"""No model caches a shorter prefix."""


def marked(body: Json, settings: ModelSettings, *, goes_on: bool) -> Json:
    """`goes_on` says that the next request will begin with all of this one. To cache any other costs a quarter more."""
    if FIELD in settings.sampling:
        return body  # The user has chosen.
    if settings.api == "messages":
        return _with_breakpoints(body, goes_on)
    is_passed_on = urlsplit(settings.base_url).hostname == "openrouter.ai" and body["model"].startswith(
        "anthropic/"
    )
    return body | _MARK if goes_on and is_passed_on else body


def _with_breakpoints(body: Json, goes_on: bool) -> Json:
    """Marks blocks, since not every server of this API takes the field for the whole request."""
    body = dict(body)
    # The tools come first and the system prompt second, and every episode of a run shares both.
    if len(encode([body.get("tools"), body.get("system")])) >= _LEAST_BYTES:
        shared = "system" if body.get("system") else "tools"
        body[shared] = _with_mark(body[shared])
    if goes_on and len(encode(body)) >= _LEAST_BYTES:
        messages = body["messages"] = list(body["messages"])
        ends = [at - 1 for at, said in enumerate(messages) if said["role"] == "assistant" and at]
        # The cache is searched only 20 blocks back from a mark, so the end of the last request gets one too.
        for at in [*ends[-1:], len(messages) - 1]:
            if messages[at]["role"] == "user" and messages[at]["content"]:
                messages[at] = messages[at] | {"content": _with_mark(messages[at]["content"])}
    return body


def _with_mark(content: str | list[Json]) -> list[Json]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*blocks[:-1], blocks[-1] | _MARK]
