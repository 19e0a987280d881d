"""The conversations in a coding agent's log, and the linked episodes that they make."""

from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.log_fields import ending, iso_seconds
from rollbook.backend.formats.reader import ReadResult
from rollbook.backend.formats.shapes.unread import note_change, texts_of, without_repeats
from rollbook.db.records import Branch, Episode, Json, Message, Tool, Unread, Usage

NO_CONVERSATION = "holding no conversation"
_KINDS = ("type", "kind", "action", "observation")


@dataclass(eq=False)
class Conversation:
    """One context window of one agent."""

    branch: Branch | None = None
    parent: "Conversation | str | None" = None
    """Or the outside id of one that is in another file."""
    outside_id: str = ""
    model: str = ""
    messages: list[Message] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    lines: list[Json] = field(default_factory=list)
    """Its part of the log. Whatever they say beyond the messages is kept as the metadata `log`."""
    unread: list[Unread] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    error: str = ""
    cut_short: bool = False
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    def count_tokens(self, prompt: int, completion: int) -> None:
        self.prompt_tokens = (self.prompt_tokens or 0) + prompt
        self.completion_tokens = (self.completion_tokens or 0) + completion

    def name_unread(self, what: str, *, needed: bool = False) -> None:
        """For something that its lines hold."""
        if (part := Unread(what=what, needed=needed)) not in self.unread:
            self.unread.append(part)


def log_result(content: Any, conversations: list[Conversation], env: str, **fields: Any) -> ReadResult:
    """A parent stands before its branches. `fields` are those of every episode."""
    spoken = [each for each in conversations if any(said.role != "system" for said in each.messages)]
    if not spoken:
        return ReadResult(content, passed_over=NO_CONVERSATION)
    places = {conversation: at for at, conversation in enumerate(spoken)}
    for silent in conversations:
        if silent not in places:
            spoken[0].lines += silent.lines
    result = ReadResult(content)
    for at, conversation in enumerate(spoken):
        episode, parent = _episode(conversation, env, fields), conversation.parent
        while isinstance(parent, Conversation) and parent not in places:
            parent = parent.parent
        if isinstance(parent, Conversation):
            result.parents[at] = places[parent]
            # A summary tells what came before it, so a split must keep the two together.
            episode.family = result.episodes[places[parent]].family
        elif parent:
            result.parents[at] = parent
        episode.branch = conversation.branch if parent else None
        result.add(episode)
    return result


def _episode(conversation: Conversation, env: str, fields: Json) -> Episode:
    if next(said.role for said in conversation.messages if said.role != "system") != "user":
        conversation.name_unread("the opening prompt, which the log does not hold", needed=True)
    # A time with no zone is taken as UTC, so that a file reads the same everywhere.
    stamps = [iso_seconds(line.get("timestamp"), UTC) for line in conversation.lines]
    times = [time for time in stamps if time is not None]
    episode = chat_episode(
        conversation.messages,
        env=env,
        policy=conversation.model,
        tools=conversation.tools,
        unread=conversation.unread,
        usage=Usage(
            prompt_tokens=conversation.prompt_tokens,
            completion_tokens=conversation.completion_tokens,
            started_at=min(times, default=None),
            ended_at=max(times, default=None),
            outside_id=conversation.outside_id or None,
        ),
        **ending(conversation.error, cut_short=conversation.cut_short),
        **fields,
    )
    if log := _rest_of_log(conversation):
        episode.meta["log"] = log
    for change in conversation.changes:
        note_change(episode, change)
    return episode


def _rest_of_log(conversation: Conversation) -> list[Json]:
    seen = texts_of(conversation.messages)
    seen |= {image.url.partition(",")[2] for said in conversation.messages for image in said.images}
    seen |= {tool.description for tool in conversation.tools}
    rest = []
    for line in conversation.lines:
        if new := without_repeats(line, seen):
            rest.append({key: line[key] for key in _KINDS if isinstance(line.get(key), str)} | new)
    return rest
