"""The episode that a conversation makes."""

from functools import lru_cache
from typing import Any

from rollbook.backend.core.template import call_id
from rollbook.db.records import EnvSpec, Episode, Json, Message, PolicySpec, Step, ToolCall
from rollbook.db.records.identity import opening_digest


def chat_episode(messages: list[Message], *, env: str = "chat", policy: Any = None, **fields: Any) -> Episode:
    """Makes an episode whose steps are the assistant's turns. Its instance is by default a hash of the opening."""
    _link_results(messages)
    answers = [
        at for at, message in enumerate(messages) if message.role == "assistant" and not message.resent
    ]
    steps = [Step(action=turn_action(messages[at]), done=at == answers[-1], message=at) for at in answers]
    if steps:
        steps[-1].reward = fields.get("total_reward")
    if "instance" not in fields:
        fields["instance"] = opening_digest(messages[: answers[0]] if answers else messages)
    fields.setdefault("family", fields["instance"])
    player = policy if isinstance(policy, PolicySpec) else named_policy(str(policy or "imported"))
    return Episode(env_spec=named_env(env), policy_spec=player, messages=messages, steps=steps, **fields)


def set_return(episode: Episode, total: float | None) -> None:
    """Gives a conversation its return, which is the reward of its last step."""
    episode.total_reward = total
    if episode.steps:
        episode.steps[-1].reward = total


def turn_action(message: Message) -> Json:
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    return {"content": message.content, "calls": calls} if calls else {"content": message.content}


def _link_results(messages: list[Message]) -> None:
    """Older formats have no ids. Results then answer the calls before them by name, or else in order."""
    waiting: list[ToolCall] = []
    number = 0
    for message in messages:
        for call in message.tool_calls:
            if not call.id:
                call.id = call_id(number)
            number += 1
        if message.role != "tool":
            waiting = message.tool_calls
        elif waiting:
            if not message.tool_call_id:
                message.tool_call_id = next(
                    (call for call in waiting if call.name == message.name), waiting[0]
                ).id
            waiting = [call for call in waiting if call.id != message.tool_call_id]


# Shared, so that a batch stores each spec once.
@lru_cache(1024)
def named_env(name: str) -> EnvSpec:
    return EnvSpec(name=name[:200])


@lru_cache(1024)
def named_policy(name: str, version: str = "") -> PolicySpec:
    return PolicySpec(name=name.strip()[:200] or "imported", version=version)
