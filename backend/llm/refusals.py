"""What an endpoint's refusal means: to wait, to give up one episode, or to stop the run."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.policy import CannotPlay, PolicyError
from rollbook.backend.llm.advice import AFTER_PAIRING, RAISE_TIMEOUT
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.settings import ModelSettings, normal_url, own_url
from rollbook.backend.system.http import retry_after
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json, Message

_WRONG_MODEL = re.compile(
    r"model.{0,200}(not.found|does not exist)|(invalid|unknown|not a valid).model|pinned to", re.I | re.S
)
# Gemini, xAI and Anthropic send these as 400, and OpenAI its spent quota as 429.
_NO_ACCESS = re.compile(
    r"(valid|incorrect).api.key|api.key.(not valid|invalid|expired)|credit balance is too low|insufficient_quota",
    re.I,
)
_FLAGGED = re.compile(r"flagged|moderation|guardrail|content.(policy|filter)", re.I)
_BAD_INPUT = re.compile(r"invalid_(prompt|image|base64)|image_|_policy")
_ECHOES = ("input", "flagged_input", "failed_generation")
_SHOWN = 500
_DEEPEST = 8


class RetryableError(Exception):
    """A failure that may be gone on the next try."""

    def __init__(
        self, cause: str, detail: str = "", retry_after: float | None = None, *, status: int | None = None
    ) -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause, self.detail, self.retry_after, self.status = cause, detail, retry_after, status

    @property
    def may_be_the_requests_fault(self) -> bool:
        """Some servers answer 500, or never, to a prompt that is too long."""
        return self.status in (None, 200, 408, 500, 504)


class NoConnection(RetryableError):
    may_be_the_requests_fault = False


class TimedOut(RetryableError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"no answer within {seconds:g} s", f"{RAISE_TIMEOUT} if the model needs longer")


class NoReply(PolicyError):
    """Every try of a call has failed in a way that may pass. Its cause is the last failure."""


class Flagged(PolicyError):
    """The provider's moderation refused one input. The key and the model are in order."""


class Refusal(Exception):
    """An answer with an error in place of a reply."""

    def __init__(self, status: int, headers: Mapping[str, str], body: Any) -> None:
        self._headers, self._said = headers, as_string(body)[:_SHOWN]
        if isinstance(body, list) and body:
            body = body[0]  # As Gemini wraps it.
        self._error = as_object(as_object(body).get("error")) or as_object(body)
        self.status = _status_within(self._error) if status == 200 else status
        self.cause = f"HTTP {self.status}: {self._said}"
        self.complaints = list(_complaints(body, _DEEPEST))
        """Its texts, without what it repeats of the request."""

    def failed_reply(self) -> Message | None:
        """For a refusal that is about what the model wrote, and not about the request."""
        if self.status != 400:
            return None
        if self._error.get("code") in ("tool_use_failed", "output_parse_failed"):
            text = as_string(self._error.get("failed_generation"))
            meta = {"finish_reason": self._error["code"], "unusable": "its tool call was malformed"}
            return Message(role="assistant", content=text, meta=meta)
        if any("model output limit was reached" in text for text in self.complaints):
            return Message(role="assistant", meta={"finish_reason": "length"})
        return None

    @property
    def may_be_about_a_field(self) -> bool:
        """Whether the request might be taken with a field less. A router answers 404 if no provider takes one."""
        if self.status == 403:
            return not self._was_flagged()
        return 400 <= self.status < 500 and self.status not in (401, 402, 408, 409, 429)

    def _was_flagged(self) -> bool:
        said = "\n".join(self.complaints)
        return bool(_FLAGGED.search(said)) or "flagged_input" in as_object(self._error.get("metadata"))

    def failure(self, settings: ModelSettings) -> Exception:
        status, cause, said = self.status, self.cause, "\n".join(self.complaints)
        if status == 403 and self._was_flagged():
            return Flagged(f"The endpoint flagged this input ({cause}).")
        if status in (401, 402, 403) or (status < 500 and _NO_ACCESS.search(said)):
            return CannotPlay(f"{settings.place} refused access ({cause}). {_key_advice(settings)}")
        # A redirect is not followed, since the key is for this endpoint alone.
        if 300 <= status < 400 or status in (404, 405) or (status != 429 and _WRONG_MODEL.search(said)):
            return CannotPlay(
                f"{settings.place} answered {cause}. Check the model's name, the base URL, "
                f"and that it has the {settings.api} API."
            )
        if status in (200, 408, 409, 429) or status >= 500:
            return RetryableError(f"HTTP {status}", self._said, self._retry_after(), status=status)
        return PolicyError(f"The endpoint refused the request ({cause}).")

    def _retry_after(self) -> float | None:
        """The header gives seconds or a date. Gemini gives seconds in the body, as in "13s"."""
        delays = [as_object(detail).get("retryDelay") for detail in as_list(self._error.get("details"))]
        return retry_after(self._headers.get("retry-after") or as_string(next(filter(None, delays), None)))


def _status_within(error: Json) -> int:
    """An error that came after the headers were sent has its status, or a code for it, in the body."""
    code = error.get("code")
    if type(code) is int and 400 <= code < 600:
        return code
    return 400 if _BAD_INPUT.search(as_string(code)) else 200


def _complaints(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value[: 20 * _SHOWN]
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _complaints(item, depth - 1)
    elif isinstance(value, dict) and depth:
        # Pydantic and OpenAI name the field apart from what is wrong with it.
        if place := as_list(value.get("loc")):
            yield f"{place[-1]}: {value.get('msg') or value.get('type')}"
        elif value.get("param"):
            yield f"{value['param']}: {value.get('message')}"
        for key, item in value.items():
            if key not in _ECHOES:
                yield from _complaints(item, depth - 1)


def _key_advice(settings: ModelSettings) -> str:
    if variable := settings.key_to_send():
        return f"Check the key in {variable}, and its account."
    if settings.key_named:
        return "No key was sent, since 'No key' was chosen. Choose one under 'Key'."
    candidates = dict.fromkeys([settings.key_variable or "", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"])
    elsewhere = "".join(_where_it_belongs(each) for each in candidates if os.environ.get(each))
    return (
        f"No key was sent, since none is paired with this URL.{elsewhere} "
        f"Export this endpoint's key as MY_API_KEY, with MY_BASE_URL={settings.base_url}. {AFTER_PAIRING}."
    )


def _where_it_belongs(variable: str) -> str:
    try:
        # This refuses a URL that holds a password, which no message may repeat.
        return f" {variable} belongs to {normal_url(own_url(variable) or '')}."
    except RollbookError:
        return ""
