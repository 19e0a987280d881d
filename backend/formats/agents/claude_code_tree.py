"""Sorts the lines of a Claude Code log, which form a tree, into conversations and their turns."""

from dataclasses import dataclass, field

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.agents.agent_log import Conversation
from rollbook.backend.formats.fields import inside, name_at, need, object_at
from rollbook.backend.system.reading.results import Document
from rollbook.db.records import Json

_MAIN = ""
_CLEAR = "<command-name>/clear</command-name>"


@dataclass(eq=False)
class Turn:
    """A prompt or a reply. The first turn of a conversation is neither, and has no parent."""

    conversation: Conversation
    parent: "Turn | None" = None
    reply_id: str = ""
    reply: list[Document] = field(default_factory=list)
    """The lines over which the model's reply is split."""
    inputs: list[Document] = field(default_factory=list)
    """The prompt, or the results of the reply's calls, and what Claude Code added to them."""


class Tree:
    def __init__(self, records: list[Document]) -> None:
        self.turns: dict[Conversation, list[Turn]] = {}
        """In the order of the file, with those that a rewind abandoned."""
        self.tasks: dict[Conversation, Json] = {}
        """The arguments of the call that started a sub-agent, where the log names that call."""
        self._by_uuid: dict[str, tuple[Turn, Json]] = {}
        self._by_call: dict[str, tuple[Turn, Json]] = {}
        self._latest: dict[str, Turn] = {}
        self._start(_MAIN, Conversation())
        for record in records:
            with inside(record.place):
                self._add(record)

    def path(self, conversation: Conversation) -> list[Turn]:
        """The turns that lead to the last reply, and those after it."""
        turns = self.turns[conversation]
        last_reply = next((turn for turn in reversed(turns) if turn.reply), turns[0])
        last, after = last_reply, {last_reply}
        for turn in turns:
            if turn.parent in after:
                after.add(turn)
                last = turn
        path = [last]
        while path[-1].parent:
            path.append(path[-1].parent)
        return path[::-1]

    def _add(self, record: Document) -> None:
        line = record.value
        uuid, agent = name_at(line, "uuid"), _agent_of(line)
        turn, earlier = self._by_uuid.get(uuid, (None, {}))
        # A resumed session writes some of its lines again.
        if turn is None or earlier.get("message") != line.get("message"):
            turn = self._place(record, self._parent_of(line, agent))
        turn.conversation.lines.append(line)
        if uuid:
            self._by_uuid[uuid] = (turn, line)
        if uuid or "message" in line:
            self._latest[agent] = turn

    def _parent_of(self, line: Json, agent: str) -> Turn:
        named, _ = self._by_uuid.get(name_at(line, "parentUuid", "logicalParentUuid"), (None, {}))
        latest = self._latest.get(agent)
        if agent != _MAIN:
            # Older logs do not name their sub-agents, so only a prompt with no parent tells a new one.
            is_new = not name_at(line, "agentId", "parent_tool_use_id") and not named and _is_prompt(line)
            if latest is None or is_new:
                return self._start_subagent(line, agent)
        parent = named or self._latest[agent]
        before = parent.conversation
        has_begun = len(self.turns[before]) > 1
        if has_begun and (line.get("subtype") == "compact_boundary" or line.get("isCompactSummary")):
            return self._start(agent, Conversation("compaction", before))
        asks_again = has_begun and _is_prompt(line)
        if asks_again and str(object_at(line, "message").get("content")).startswith(_CLEAR):
            return self._start(agent, Conversation())
        session = session_of(line)
        if agent == _MAIN and session and not before.branch:
            if asks_again and not named and session != before.outside_id:
                return self._start(agent, Conversation(outside_id=session))
            if "message" in line:
                before.outside_id = session
        return parent

    def _start_subagent(self, line: Json, agent: str) -> Turn:
        caller, call = self._by_call.get(agent, (self._latest[_MAIN], {}))
        session = session_of(line)
        is_here = caller.parent is not None or caller.conversation.branch is not None
        conversation = Conversation("subagent", caller.conversation if is_here else session)
        conversation.outside_id = f"{session}/{agent}"
        self.tasks[conversation] = as_object(call.get("input"))
        return self._start(agent, conversation)

    def _start(self, agent: str, conversation: Conversation) -> Turn:
        self._latest[agent] = root = Turn(conversation)
        self.turns[conversation] = [root]
        return root

    def _place(self, record: Document, parent: Turn) -> Turn:
        line = record.value
        if line.get("type") == "assistant" and not is_synthetic(line):
            reply_id = name_at(need(line, "message", dict, "an object"), "id")
            turn = parent if reply_id and reply_id == parent.reply_id else self._new_turn(parent, reply_id)
            turn.reply.append(record)
            for call in _blocks(line, "tool_use"):
                self._by_call[name_at(call, "id")] = (turn, call)
            return turn
        if results := _blocks(line, "tool_result"):
            # A result goes with its call, even if other replies came between them.
            caller, _ = self._by_call.get(name_at(results[0], "tool_use_id"), (parent, {}))
            (caller if caller.conversation is parent.conversation else parent).inputs.append(record)
            return parent
        turn = self._new_turn(parent) if _is_prompt(line) else parent
        if line.get("type") in ("user", "attachment"):
            turn.inputs.append(record)
        return turn

    def _new_turn(self, parent: Turn, reply_id: str = "") -> Turn:
        turn = Turn(parent.conversation, parent, reply_id)
        self.turns[parent.conversation].append(turn)
        return turn


def session_of(line: Json) -> str:
    return name_at(line, "sessionId", "session_id")


def is_synthetic(line: Json) -> bool:
    """Whether Claude Code wrote this reply, and not the model."""
    return bool(line.get("isApiErrorMessage")) or as_object(line.get("message")).get("model") == "<synthetic>"


def _agent_of(line: Json) -> str:
    if line.get("isSidechain"):
        return name_at(line, "agentId") or "sidechain"
    return name_at(line, "parent_tool_use_id")


def _is_prompt(line: Json) -> bool:
    return line.get("type") == "user" and not line.get("isMeta") and not _blocks(line, "tool_result")


def _blocks(line: Json, kind: str) -> list[Json]:
    if line.get("type") not in ("user", "assistant"):
        return []
    content = as_list(object_at(line, "message").get("content"))
    return [block for block in content if as_object(block).get("type") == kind]
