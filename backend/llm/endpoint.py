"""A model's endpoint, of any API. It waits out an outage, learns from refusals and keeps a budget."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rollbook.backend.core.json_values import as_list, without_nulls
from rollbook.backend.core.policy import CannotPlay, PolicyError
from rollbook.backend.core.wording import dollars
from rollbook.backend.jobs.waiting import Backoff, current_waiter, notify
from rollbook.backend.llm import caching
from rollbook.backend.llm.adjustments import NO_CACHE, Adjustment, adjusted, asked_for, left_out, wrong_value
from rollbook.backend.llm.advice import GIVE_SAMPLING
from rollbook.backend.llm.codec import CacheUse, Reply, Request, reply_limits, without
from rollbook.backend.llm.history import sendable
from rollbook.backend.llm.refusals import NoConnection, NoReply, Refusal, RetryableError, TimedOut
from rollbook.backend.llm.registry import CODECS
from rollbook.backend.llm.routes import Route, ServedRoute
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.llm.structured import SchemaSupport, schema_fields
from rollbook.db.episodes.packing import CHARACTERS_PER_TOKEN, LEFT_OUT
from rollbook.db.records import Json, Message, Tool
from rollbook.db.records.credentials import were_removed, without_credentials
from rollbook.db.records.cut_prompts import WAY_OUT, fewest_tokens, was_prompt_cut

TRIES_BEFORE_A_PROBE = 5
PROBE_TOKENS = 16
"""The least that the Responses API takes."""
WORKED_SECONDS = 30
"""A model has worked on a request that fails after this long, and its provider may charge for that."""
SLOW_TRIES = 2
LOST_REPLY_TOKENS = 4096
"""What a reply that never came counts against the budget, where its request set no limit."""
_SHORTENING = ("truncation", "truncate_prompt_tokens", "context_management", "transforms")
"""With one of these, the user has asked the server to shorten a prompt."""
_GAVE_UP_WAITING = (None, 408, 504, 524)
_AS_IF_IT_CRASHED = (None, 200, 500, 501, 502)
"""How a server, or a gateway before it, fails on a field that it cannot handle."""


class _SchemaRefused(Exception):
    """A request with a schema was refused, in words that point to none of its other fields."""


class CallBudget:
    """How many more calls may be made. Several endpoints can share one."""

    def __init__(self, calls: int) -> None:
        self.left = calls
        self._lock = threading.Lock()

    def spend(self, count: int) -> None:
        with self._lock:
            if self.left < count:
                raise CannotPlay("The budget of calls is spent.")
            self.left -= count


def budget_spent(settings: ModelSettings, tokens: int, cost: float) -> str:
    """Says which budget is spent, if any is."""
    if settings.token_budget and tokens >= settings.token_budget:
        return f"The budget of {settings.token_budget:,} tokens is spent. Resuming allows as many again."
    if settings.budget and cost >= settings.budget:
        return f"The budget of {dollars(settings.budget)} is spent. Resuming allows as much again."
    return ""


class ChatEndpoint:
    """Safe to share between threads. Raises `CannotPlay` for what no later call could do better."""

    def __init__(self, settings: ModelSettings) -> None:
        for name, value in settings.sampling.items():
            if were_removed({name: value}):
                raise CannotPlay(
                    f"The setting {name} held a credential, which is never stored. {GIVE_SAMPLING}."
                )
        self.settings = settings
        self.tokens_used = 0
        self.call_budget: CallBudget | None = None
        self._codec = CODECS[settings.api]
        self._route = ServedRoute(settings) if settings.served else Route(settings)
        self._learned: dict[str, list[Adjustment]] = {}
        self._took_sampling: set[str] = set()
        """The models that have answered a request with the user's settings."""
        self._schemas = SchemaSupport()
        self._whom = f"the model at {settings.place}"
        self._lock = threading.Lock()

    def list_models(self) -> list[str]:
        if self.settings.served:
            return [self.settings.name]
        try:
            try:
                listed = as_list(self._route.connection.request("/models", None).get("data"))
            except Refusal as refusal:
                raise refusal.failure(self.settings) from None
        except RetryableError as failure:
            raise CannotPlay(self._unreachable(failure)) from None
        return sorted({str(model["id"]) for model in listed if isinstance(model, dict) and "id" in model})

    def sampling_used(self, model: str) -> Json:
        """The user's settings, as they may be stored, and without those that the model has refused so far."""
        sampling = without_credentials(self.settings.sampling)
        return without(
            sampling,
            *left_out(self._learned.get(self.settings.id_of(model), []), self.settings.api, sampling),
        )

    def complete(
        self,
        model: str,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        *,
        tries: int | None = None,
        reply_schema: Json | None = None,
        goes_on: bool = False,
        **fields: Any,
    ) -> Message:
        """The model's next turn, with the `meta` of a `Reply` and its latency. The settings outrank `fields`.

        An outage is waited out for as long as this thread's job allows, or for at most `tries` tries.
        `reply_schema` is asked for where the model takes one, so the reply may or may not fit it.
        A conversation that `goes_on` is sent again with its next turn, so it is worth caching.
        """
        self._need_budget()
        if self.call_budget:
            self.call_budget.spend(1)
        if self.settings.api != "chat":
            fields = without(fields, "seed")  # The other APIs have none.
        request = self._request(model, messages, tools or [], fields | self.settings.sampling)
        request.goes_on = goes_on
        structured = {}
        if reply_schema:
            structured = schema_fields(reply_schema, self.settings.api, self.settings.sampling)
        try:
            with self._route.open():
                return self._through_outages(request, structured, tries)
        except NoConnection as failure:
            raise CannotPlay(self._unreachable(failure)) from None
        except RetryableError as failure:
            raise NoReply(f"The model gave no reply ({failure}).") from failure

    def _request(
        self, model: str, messages: Sequence[Message], tools: Sequence[Tool], fields: Json
    ) -> Request:
        history = sendable(messages, self.settings.api, bool(tools))
        return Request(
            self.settings.id_of(model),
            history,
            list(tools),
            without_nulls(self._codec.request_fields(fields)),
        )

    def _need_budget(self, failure: RetryableError | None = None) -> None:
        spent = budget_spent(self.settings, self.tokens_used, current_waiter().spent)
        if spent:
            raise CannotPlay(f"{spent} The last try gave no reply ({failure})." if failure else spent)

    def _through_outages(self, request: Request, structured: Json, most_tries: int | None) -> Message:
        waiter = current_waiter()
        waiter.check_stop()
        tries, slow_tries, answers_others = 0, 0, False
        with waiter.backoff(self._whom) as backoff:
            while True:
                tries, started = tries + 1, time.monotonic()
                try:
                    with waiter.request(self._whom):
                        return self._ask_structured(request, structured)
                except RetryableError as error:
                    failure = error
                self._route.explain(failure)
                if isinstance(failure, NoConnection) and not self._route.connection.reached:
                    raise failure  # A wrong address, and no outage.
                was_slow = _was_slow(failure, time.monotonic() - started)
                if was_slow:
                    slow_tries += 1
                    self._count_lost_reply(request)
                # Whoever limits the tries is waiting for the answer, and should not wait as long again.
                if tries == most_tries or slow_tries == (1 if most_tries else SLOW_TRIES):
                    raise failure
                waiter.check_stop()
                self._need_budget(failure)
                if was_slow:
                    self._wait_until_it_answers(request.model, backoff, failure)
                    continue
                # One request that always fails must not hold up its job for ever.
                if failure.may_be_the_requests_fault:
                    if answers_others:
                        raise failure
                    if tries == TRIES_BEFORE_A_PROBE and self._probe(request.model) is None:
                        answers_others = True
                        waiter.check_stop()
                        continue
                answers_others = False
                backoff.pause(failure.cause, failure.detail, failure.retry_after)

    def _wait_until_it_answers(self, model: str, backoff: Backoff, failure: RetryableError) -> None:
        """Sends only probes, which cost next to nothing."""
        while True:
            backoff.pause(failure.cause, failure.detail)
            if not isinstance(self._probe(model), RetryableError):
                current_waiter().check_stop()
                return

    def _probe(self, model: str) -> Exception | None:
        """Sends a tiny request, and returns why it got no reply."""
        limit = "max_completion_tokens" if "max_completion_tokens" in self.settings.sampling else "max_tokens"
        hello = [Message(role="user", content="Say hello.")]
        try:
            with current_waiter().request(self._whom):
                self._ask(self._request(model, hello, [], {limit: PROBE_TOKENS}), is_probe=True)
        except (RetryableError, PolicyError) as failure:
            return failure
        return None

    def _ask_structured(self, request: Request, structured: Json) -> Message:
        """Asks with these fields, and at once without them if that fails. Only the outcome shows the cause."""
        model = request.model
        if not (structured and self._schemas.is_worth_asking(model)):
            return self._ask(request)
        started, was_refused = time.monotonic(), False
        try:
            reply = self._ask(replace(request, fields=request.fields | structured), on_trial=list(structured))
        except _SchemaRefused:
            was_refused = True
        except (NoConnection, TimedOut):
            raise
        except RetryableError as failure:
            if failure.status not in _AS_IF_IT_CRASHED or _was_slow(failure, time.monotonic() - started):
                raise
        else:
            # With a schema, some servers put a reasoning model's whole reply into its reasoning.
            if reply.content.strip() or reply.tool_calls or reply.meta.get("finish_reason") != "stop":
                self._schemas.note_taken(model)
                return reply
        current_waiter().check_stop()
        self._need_budget()
        reply = self._ask(request)
        if reply.content.strip() or was_refused:
            self._schemas.note_only_without(model, was_refused=was_refused)
        return reply

    def _ask(self, request: Request, *, is_probe: bool = False, on_trial: Sequence[str] = ()) -> Message:
        """`on_trial` names the fields that ask for a schema, which take the blame for an unexplained refusal."""
        body, adjustments = self._route.write(request), self._learned.get(request.model, [])
        api, sampling = self.settings.api, {} if is_probe else self.settings.sampling
        while True:
            sent, started = adjusted(body, adjustments), time.perf_counter()
            marked = (
                sent
                if NO_CACHE in adjustments
                else caching.marked(sent, self.settings, goes_on=request.goes_on)
            )
            try:
                answer, reply = self._route.send(request, marked)
                break
            except Refusal as refusal:
                if failed := refusal.failed_reply():
                    answer, reply = {}, Reply(failed)
                    break
                if (
                    marked != sent
                    and refusal.status in (400, 422)
                    and caching.FIELD in str(refusal.complaints)
                ):
                    adjustments = [*adjustments, NO_CACHE]
                    continue
                setting = wrong_value(refusal, sent, api, sampling)
                more = asked_for(refusal, without(sent, *on_trial), api, adjustments)
                if on_trial and refusal.may_be_about_a_field and (setting or not more):
                    raise _SchemaRefused from None
                if setting:
                    raise self._refused_value(request.model, setting, refusal) from None
                if not more:
                    raise refusal.failure(self.settings) from None
                adjustments = [*adjustments, *more]
        # Only now, so that a refusal that was misread changes no later request.
        self._learn(request.model, adjustments)
        if not is_probe:
            self._took_sampling.add(request.model)
        message = reply.message
        # A server's own extra keys would put a warning on every episode.
        message.unread = [part for part in message.unread if part.needed]
        self._count_tokens(request, message, self._codec.read_cache_use(answer))
        if reply.fault:
            raise RetryableError("a reply that broke off", reply.fault[:500], status=200)
        self._need_prompt_read(request, message, answer)
        message.meta["seconds"] = round(time.perf_counter() - started, 4)
        if names := left_out(adjustments, api, sampling):
            message.meta[LEFT_OUT] = names
        return message

    def _need_prompt_read(self, request: Request, reply: Message, answer: Json) -> None:
        if any(request.fields.get(name) not in (None, "disabled", []) for name in _SHORTENING):
            return
        counted = reply.meta.get("prompt_tokens")
        if was_prompt_cut(request.messages, counted, answer):
            raise PolicyError(
                f"The server read only {counted:,} tokens of a prompt of over "
                f"{fewest_tokens(request.messages):,}, so its reply is not used. {WAY_OUT}"
            )

    def _refused_value(self, model: str, setting: str, refusal: Refusal) -> Exception:
        failure = refusal.failure(self.settings)
        # A value that was taken before is not wrong, so the fault lies in this one request.
        if model in self._took_sampling or isinstance(failure, CannotPlay):
            return failure
        return CannotPlay(
            f"{model} does not take this value of {setting} ({refusal.cause}). "
            "Start again with another value, or without that setting."
        )

    def _learn(self, model: str, adjustments: list[Adjustment]) -> None:
        with self._lock:
            known = self._learned.get(model, [])
            new = [each for each in adjustments if each not in known]
            self._learned[model] = [*known, *new]
        for adjustment in new:
            notify(adjustment.describe(model))

    def _count_tokens(self, request: Request, reply: Message, cache: CacheUse) -> None:
        prompt, completion = reply.meta.get("prompt_tokens", 0), reply.meta.get("completion_tokens", 0)
        if not prompt + completion:
            prompt, completion = _estimated_tokens(request.messages), _estimated_tokens([reply])
        cost = self._spend(prompt, completion, cache)
        if cost is not None:
            reply.meta["cost"] = cost
        if cache.read:
            reply.meta["cached_tokens"] = cache.read

    def _spend(self, prompt: int, completion: int, cache: CacheUse | None = None) -> float | None:
        with self._lock:
            self.tokens_used += prompt + completion
        if self.settings.price is None:
            return None
        cost = self.settings.price.of(prompt, completion, cache, self.settings.api)
        current_waiter().spend(cost)
        return cost

    def _count_lost_reply(self, request: Request) -> None:
        """Its length is unknown, so it counts as the longest that the request allowed."""
        limits = reply_limits(request.fields)
        self._spend(_estimated_tokens(request.messages), max(limits, default=LOST_REPLY_TOKENS))

    def _unreachable(self, failure: RetryableError) -> str:
        return (
            f"Cannot reach {self.settings.place} ({failure}). Check the URL, and that the server is running."
        )


def _was_slow(failure: RetryableError, seconds: float) -> bool:
    """Whether we, or a gateway, gave up waiting for a reply that the model was still writing."""
    if isinstance(failure, NoConnection):
        return False
    return isinstance(failure, TimedOut) or (failure.status in _GAVE_UP_WAITING and seconds >= WORKED_SECONDS)


def _estimated_tokens(messages: Sequence[Message]) -> int:
    return sum(len(said.content) + len(said.reasoning) for said in messages) // CHARACTERS_PER_TOKEN
