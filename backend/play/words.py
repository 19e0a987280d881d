"""What an assistant says beside its action. A correction keeps it, or its pair would teach a model to say nothing."""

import re
from contextlib import suppress

from pydantic import BaseModel

from rollbook.backend.core.actions import is_reply
from rollbook.backend.core.environment import Refused
from rollbook.backend.core.template import Template
from rollbook.backend.llm.answers import Unreadable, read_actions
from rollbook.db.records import EnvSpec, Episode, Json, Message

ACTION = "{action}"
"""Where an action that is written as text stands among the words."""
_WRITTEN_ACTIONS = (
    re.compile(r"<answer>.*?</answer>", re.S),
    re.compile(r"\\boxed\{(?:[^{}]|\{[^{}]*\})*\}"),
    re.compile(r"^[ \t]*(`{3,})[^`\n]*\n.*?\1[ \t]*$", re.S | re.M),
    re.compile(r"\{.*\}", re.S),
)


class Words(BaseModel):
    text: str = ""
    reasoning: str = ""


def takes_text(spec: EnvSpec) -> bool:
    """Whether a reply can hold text beside its action. It cannot where the whole reply is the answer."""
    template = Template(spec)
    return "text" not in (template.form, template.profile.answer)


def words_of(episode: Episode, step: int) -> Words | None:
    """What was said with a step's action. None if the step has no message."""
    taken = episode.steps[step]
    if taken.message is None or not episode.messages:
        return None
    said = episode.messages[taken.message]
    if said.tool_calls:
        text = said.content
    elif is_reply(episode.env_spec, taken.action) or not takes_text(episode.env_spec):
        text = ""
    else:
        text = _around_action(said.content, Template(episode.env_spec), taken.observation or {})
    return Words(text=text, reasoning=said.reasoning)


def _around_action(content: str, template: Template, observation: Json) -> str:
    """The text with `ACTION` wherever it gives its action. Empty if the action is all that it says."""
    meant = _meaning(template, Message(role="assistant", content=content), observation)

    def mark(found: re.Match[str]) -> str:
        alone = Message(role="assistant", content=found[0])
        return ACTION if _meaning(template, alone, observation) == meant else found[0]

    for pattern in _WRITTEN_ACTIONS:
        marked = pattern.sub(mark, content)
        if marked != content:
            return "" if marked.strip() == ACTION else marked
    return ""


def need_same_meaning(episode: Episode, action: Json, words: Words) -> None:
    """Refuse words with which the reply would be read as another action than the one that is taken."""
    template, observation = Template(episode.env_spec), episode.final_observation or {}
    bare = template.answer(action, 0)
    spoken = _with_words(bare, words, is_reply(episode.env_spec, action))
    meant = _meaning(template, bare, observation)
    if meant is not None and _meaning(template, spoken, observation) != meant:
        raise Refused(
            "With this text, the reply would not be read as your action. Take any answer out of it."
        )


def add_words(episode: Episode, words: Words) -> None:
    """Put the words into the message of the last step."""
    step = episode.steps[-1]
    if step.message is not None:
        is_whole = is_reply(episode.env_spec, step.action)
        episode.messages[step.message] = _with_words(episode.messages[step.message], words, is_whole)


def _with_words(answer: Message, words: Words, is_whole: bool) -> Message:
    if answer.tool_calls:
        content = words.text.replace(ACTION, "")
    elif is_whole or not words.text.strip():
        content = answer.content  # Such an action is the whole reply.
    elif ACTION in words.text:
        content = words.text.replace(ACTION, answer.content)
    else:
        content = f"{words.text.rstrip()}\n{answer.content}"
    changes: Json = {"content": content, "reasoning": words.reasoning}
    if words.reasoning != answer.reasoning:
        changes["provider_state"] = {}  # A provider's signature holds only for the reasoning that it signed.
    return answer.model_copy(update=changes)


def _meaning(template: Template, reply: Message, observation: Json) -> list[Json] | None:
    with suppress(Unreadable):
        return read_actions(template, reply, observation)
    return None
