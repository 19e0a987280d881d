"""`llm:MODEL`: a language model behind an OpenAI-compatible endpoint."""

from rollbook.backend.models.answers import Unreadable, read_actions
from rollbook.backend.models.endpoint import ChatEndpoint
from rollbook.backend.models.settings import ModelSettings
from rollbook.backend.policies.base import BadAnswer, CannotPlay
from rollbook.backend.template import Template, call_id
from rollbook.db.records import EnvSpec, Episode, Json, Message, PolicySpec, Tool, ToolCall


class LanguageModel:
    def __init__(self, model: str, settings: ModelSettings | None) -> None:
        if not model or settings is None:
            raise CannotPlay(
                "Name a model and its endpoint, as in --policy llm:MODEL --base-url http://localhost:8000/v1."
            )
        self.model, self.endpoint = model, ChatEndpoint(settings)
        stored = {"base_url": settings.base_url, "retries": settings.retries, **settings.sampling}
        self.spec = PolicySpec(name=f"llm:{model}", settings=stored)

    def start(self, env: EnvSpec, seed: int) -> "Conversation":
        return Conversation(self, Template(env), seed)


class Conversation:
    """One episode's exchange with the model. It is given only observations, so `state` cannot enter a prompt."""

    def __init__(self, policy: LanguageModel, template: Template, seed: int) -> None:
        self._policy, self._template, self._seed = policy, template, seed
        self._messages = [template.system]
        self._meta: Json = {}
        self._queued: list[Json] = []

    def narrate(self, episode: Episode) -> None:
        episode.messages = self._messages = episode.messages or self._messages
        episode.tools, self._meta = self._tools(), episode.meta

    def __call__(self, observation: Json) -> Json:
        self._messages.append(self._template.ask(observation, _unanswered_call(self._messages)))
        # The calls of one turn are taken in order, each as a step, before the model is asked again.
        self._queued = self._queued or self._ask(observation)
        return self._queued.pop(0)

    def _ask(self, observation: Json) -> list[Json]:
        tries = self._policy.endpoint.settings.retries + 1
        for left in reversed(range(tries)):
            reply = self._next_turn()
            try:
                return read_actions(self._template, reply, observation)
            except Unreadable as reason:
                reply.masked, reply.meta["unreadable"] = True, str(reason)
                self._meta["failed_tries"] = self._meta.get("failed_tries", 0) + 1
                if left:
                    self._messages += self._template.complaint(str(reason), reply)
        raise BadAnswer(f"No readable reply in {tries} tries. The last: {reply.meta['unreadable']}")

    def _next_turn(self) -> Message:
        policy, messages = self._policy, self._messages
        seed = (self._seed + len(messages)) % 2**31
        reply = policy.endpoint.complete(policy.model, messages, self._tools(), seed=seed)
        for offset, call in enumerate(reply.tool_calls):
            call.id = call.id or call_id(len(messages) + offset)
        for name in ("prompt_tokens", "completion_tokens"):
            if name in reply.meta:
                self._meta[name] = self._meta.get(name, 0) + reply.meta[name]
        messages.append(reply)
        return reply

    def _tools(self) -> list[Tool]:
        return self._template.spec.tools


def _unanswered_call(messages: list[Message]) -> ToolCall | None:
    for answered, message in enumerate(reversed(messages)):
        if message.role != "tool":
            return next(iter(message.tool_calls[answered:]), None)
    return None
