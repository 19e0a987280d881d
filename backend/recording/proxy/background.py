"""Keeps each request that a provider answers in the background, until its client fetches the reply."""

from dataclasses import dataclass

from rollbook.backend.core.json_values import as_object
from rollbook.backend.llm.codec import as_string
from rollbook.backend.recording.proxy.exchange import MAX_BODY_BYTES, Exchange

MAX_REQUESTS = 10_000
MAX_BYTES = MAX_BODY_BYTES


@dataclass
class Poll(Exchange):
    """A request that was taken for the background, with the reply to one later fetch of its response."""

    response_id: str = ""

    @property
    def has_last_word(self) -> bool:
        """Whether the response is over. A fetch that fails says nothing about it, since the client can try again."""
        has_ended = self.events.has_ended if self.events else self.is_whole
        return self.status == 200 and has_ended and not self.is_pending


class Background:
    """The oldest requests are forgotten first, since a client may never come back. Only the writer changes it."""

    def __init__(self) -> None:
        self._waiting: dict[str, Poll] = {}
        self._bytes = 0

    def keep(self, exchange: Exchange) -> None:
        """Keeps the request of an exchange whose reply is pending."""
        response_id = as_string(as_object(exchange.reply_body).get("id"))
        self.forget(response_id)
        self._waiting[response_id] = _unanswered(exchange, response_id)
        self._bytes += len(exchange.body)
        while len(self._waiting) > MAX_REQUESTS or self._bytes > MAX_BYTES:
            self.forget(next(iter(self._waiting)))

    def poll(self, response_id: str) -> Poll | None:
        """Returns a new exchange for a fetch of this response, if its request is kept."""
        kept = self._waiting.get(response_id)
        return kept and _unanswered(kept, response_id)

    def forget(self, response_id: str) -> bool:
        """Returns whether the request was still kept."""
        kept = self._waiting.pop(response_id, None)
        self._bytes -= len(kept.body) if kept else 0
        return kept is not None


def _unanswered(exchange: Exchange, response_id: str) -> Poll:
    request = exchange.api, exchange.route, exchange.query, exchange.headers, exchange.body
    return Poll(*request, started_at=exchange.started_at, response_id=response_id)
