"""`llm:MODEL`: a language model behind an OpenAI-compatible endpoint."""

from copy import copy

from rollbook.backend.core.memo import by_identity
from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.core.prompts import recent
from rollbook.backend.core.template import Template
from rollbook.backend.llm.conversation import Conversation
from rollbook.backend.llm.endpoint import ChatEndpoint
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.records import SAVED_MODEL, TRAINING_SEED, EnvSpec, Json, Message, PolicySpec
from rollbook.db.records.credentials import without_credentials


class LanguageModel:
    def __init__(self, model: str, settings: ModelSettings | None) -> None:
        if not model or settings is None:
            raise CannotPlay(
                "Name a model and its endpoint, as in --policy llm:MODEL --base-url http://localhost:8000/v1."
            )
        settings = settings.of(model)
        self.model, self.endpoint = settings.id_of(model), ChatEndpoint(settings)
        stored: Json = {
            "base_url": settings.base_url,
            "retries": settings.retries,
            **without_credentials(settings.sampling),
        }
        if settings.api != "chat":
            stored["api"] = settings.api
        if settings.saved:
            stored |= {SAVED_MODEL: settings.saved, "model": self.model}
        if settings.served:
            # The folder's path is this machine's business, and an export would pass it on.
            stored["model"] = settings.saved
        if settings.served and settings.served.seed is not None:
            stored[TRAINING_SEED] = settings.served.seed
        if settings.price:
            stored["price"] = str(settings.price)
        self.spec = PolicySpec(name=f"llm:{model}", settings=stored)
        self._template_of = by_identity(Template)

    @property
    def tokens_used(self) -> int:
        return self.endpoint.tokens_used

    def start(self, env: EnvSpec, seed: int) -> Conversation:
        own = copy(self._template_of(env))
        own.system = Message(role="system", content=own.system.content)  # It ends up in the episode.
        return self.converse(own, seed)

    def converse(self, template: Template, seed: int) -> Conversation:
        def reply(messages: list[Message]) -> Message:
            sent = recent(messages, template.profile.history)
            request = request_seed(seed, len(messages))
            # A limited history starts anew each turn, and a task with no tools is most often one turn.
            is_long = template.tools or not template.spec.task_set or template.spec.task_set.user
            goes_on = bool(is_long) and template.profile.history is None
            return self.endpoint.complete(self.model, sent, template.tools, goes_on=goes_on, seed=request)

        return Conversation(template, reply, self.endpoint.settings.retries)


def request_seed(policy_seed: int, messages: int) -> int:
    return (policy_seed + messages) % 2**31
