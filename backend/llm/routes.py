"""The way that one request takes to a model: to its endpoint, or to a server that is started for it."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.jobs.waiting import notify
from rollbook.backend.llm import transformers_server
from rollbook.backend.llm.codec import Reply, Request
from rollbook.backend.llm.connection import Connection
from rollbook.backend.llm.refusals import RetryableError, TimedOut
from rollbook.backend.llm.registry import CODECS
from rollbook.backend.llm.served import TRANSFORMERS
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

if TYPE_CHECKING:
    from rollbook.backend.llm.serving import Server
    from rollbook.backend.llm.turn_format import TurnFormat


class Route:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings, self._codec = settings, CODECS[settings.api]
        self.connection = Connection(settings)

    def open(self) -> AbstractContextManager[object]:
        """Around all the tries of one call."""
        return nullcontext()

    def write(self, request: Request) -> Json:
        return self._codec.write_request(request)

    def send(self, request: Request, body: Json) -> tuple[Json, Reply]:
        answer = self.connection.request(self._codec.PATH, body)
        return answer, self._codec.read_reply(answer)

    def explain(self, failure: RetryableError) -> None:
        """Raises if the cause of a failed try is known, and no later try could do better."""


class ServedRoute(Route):
    """Its modules are imported when they are used, since most runs serve nothing."""

    _server: "Server | None" = None

    @contextmanager
    def open(self) -> Iterator[None]:
        from rollbook.backend.llm.serving import serving

        own = self._format.model.generation if self._format else {}
        is_batched = self._is_transformers and transformers_server.can_batch(self._settings.sampling, own)
        with serving(self._settings, is_batched=is_batched) as server:
            if server is not self._server:
                self.connection = Connection(self._settings.model_copy(update={"base_url": server.url}))
                self._server = server
            yield

    def write(self, request: Request) -> Json:
        from rollbook.backend.llm import completions

        if self._is_transformers:
            request = replace(request, fields=transformers_server.fields(request.fields) | request.fields)
        has_images = any(message.images for message in request.messages)
        takes_prompts = self._server and self._server.takes_prompts
        # Only the chat route has images, and a schema for the reply.
        if self._format and takes_prompts and not (has_images or "response_format" in request.fields):
            if self._format.is_readable:
                return completions.write_request(self._format.model, request)
            notify(
                f"The chat template of {self._settings.name} writes turns that only its server can read back. "
                "So the server also writes the prompts, which may then differ from the training rows."
            )
        return super().write(request)

    def send(self, request: Request, body: Json) -> tuple[Json, Reply]:
        from rollbook.backend.llm import completions

        if "prompt" in body:
            answer = self.connection.request(completions.PATH, body)
            reply = completions.read_reply(answer)
        else:
            answer, reply = super().send(request, body)
        if self._format:
            self._format.read(reply.message, request.tools)
        return answer, reply

    def explain(self, failure: RetryableError) -> None:
        if self._server and not isinstance(failure, TimedOut):
            self._server.blame()

    @property
    def _is_transformers(self) -> bool:
        return self._settings.served is not None and self._settings.served.command == TRANSFORMERS

    @cached_property
    def _format(self) -> "TurnFormat | None":
        from rollbook.backend.llm.tokenizer import ModelTokenizer
        from rollbook.backend.llm.turn_format import TurnFormat

        served = self._settings.served
        assert served is not None
        if os.path.isabs(served.weights) and not os.path.exists(served.weights):
            raise CannotPlay(
                f"The weights of {self._settings.name} are no longer in {served.weights}. Put them back."
            )
        if not served.has_template:
            return None
        try:
            return TurnFormat(ModelTokenizer(served.weights, served.chat_template))
        except RollbookError as error:
            raise CannotPlay(str(error)) from None
