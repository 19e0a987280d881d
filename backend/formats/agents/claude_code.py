"""Claude Code's session logs, and what `claude -p --output-format stream-json` prints."""

from collections.abc import Iterator
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.agents.agent_log import Conversation, log_result
from rollbook.backend.formats.agents.claude_code_tree import Tree, Turn, is_synthetic
from rollbook.backend.formats.fields import count_at, inside, name_at, need, object_at
from rollbook.backend.formats.reader import LogReader, ReadResult, rest_of
from rollbook.backend.formats.shapes.messages import read_message
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.messages_api import PROMPT_COUNTS
from rollbook.backend.llm.unread import named
from rollbook.backend.system.reading.results import Document
from rollbook.db.jsontext import as_text
from rollbook.db.records import Json, Message

_BOOKKEEPING = ("diagnostics",)
# Lines that may open a file, each with a key that tells it from another tool's.
_OPENINGS = {
    "summary": "leafUuid",
    "file-history-snapshot": "snapshot",
    "queue-operation": "sessionId",
    "permission-mode": "sessionId",
    "custom-title": "sessionId",
    "ai-title": "sessionId",
    "last-prompt": "sessionId",
}


class ClaudeCode(LogReader):
    description = "Claude Code's session logs and stream-json output"

    def fits(self, document: Json) -> bool:
        kind, keys = document.get("type"), document.keys()
        if not isinstance(kind, str) or "messages" in keys:
            return False
        if _OPENINGS.get(kind) in keys or {"parentUuid", "isSidechain"} <= keys:
            return True
        if kind == "system":
            return {"subtype", "session_id"} <= keys
        has_ids = bool(keys & {"uuid", "sessionId", "session_id", "timestamp"})
        return kind in ("user", "assistant") and has_ids and "content" in as_object(document.get("message"))

    def read_log(self, records: list[Document], source: object) -> Iterator[ReadResult]:
        tree = Tree(records)
        for conversation, turns in tree.turns.items():
            path = tree.path(conversation)
            for turn in path:
                _read_turn(turn, conversation)
            if len(path) < len(turns):
                conversation.changes.append("turns that a rewind or an edit abandoned were moved to `log`")
            _add_task(conversation, tree.tasks.get(conversation, {}))
            _read_other_lines(conversation)
        yield log_result([record.value for record in records], list(tree.turns), "claude-code")


def _read_turn(turn: Turn, conversation: Conversation) -> None:
    if turn.reply:
        with inside(turn.reply[0].place):
            conversation.messages += _read_reply([record.value for record in turn.reply], conversation)
    inputs = []
    for record in turn.inputs:
        with inside(record.place):
            inputs += _read_input(record.value, conversation)
    # The API takes a reply's results before anything else.
    conversation.messages += sorted(inputs, key=lambda said: said.role != "tool")


def _read_reply(lines: list[Json], conversation: Conversation) -> list[Message]:
    reply: Json = {"role": "assistant"}
    blocks: dict[str, Any] = {}
    for line in lines:
        reply |= rest_of(line["message"], "content")
        content = need(line["message"], "content", (str, list), "text or a list")
        # Some versions repeat the blocks so far on each line.
        blocks |= {as_text(block): block for block in ([content] if isinstance(content, str) else content)}
    conversation.model = conversation.model or name_at(reply, "model")
    if usage := object_at(reply, "usage"):
        prompt = sum(count_at(usage, key) for key in PROMPT_COUNTS)
        conversation.count_tokens(prompt, count_at(usage, "output_tokens"))
    return read_message(reply | {"content": [_plain(block) for block in blocks.values()]}, _BOOKKEEPING)


def _read_input(line: Json, conversation: Conversation) -> list[Message]:
    if line["type"] == "user":
        said = {"role": "user"} | need(line, "message", dict, "an object")
        if isinstance(said.get("content"), list):
            said["content"] = [_plain(block) for block in said["content"]]
        return read_message(said, _BOOKKEEPING)
    attachment = object_at(line, "attachment")
    if attachment.get("type") == "queued_command":  # What the user typed while the model was at work.
        return read_message({"role": "user", "content": attachment.get("prompt")})
    conversation.name_unread("the reminders and files that Claude Code attached to a turn")
    return []


def _plain(block: Any) -> Any:
    """A block without what only Claude Code's own tools use."""
    kind = as_object(block).get("type")
    if kind == "tool_reference":
        return {"type": "text", "text": as_text(block)}
    if kind == "tool_result" and as_list(block.get("content")):
        return block | {"content": [_plain(inner) for inner in block["content"]]}
    return block


def _add_task(conversation: Conversation, task: Json) -> None:
    """In a stream, a sub-agent's prompt may be nowhere but in the call that started it."""
    if task.get("prompt") and conversation.messages and conversation.messages[0].role != "user":
        conversation.messages.insert(0, Message(role="user", content=as_string(task["prompt"])))


def _read_other_lines(conversation: Conversation) -> None:
    for line in conversation.lines:
        if line.get("type") == "assistant":
            conversation.error = ""
            if is_synthetic(line):
                conversation.changes.append("replies that Claude Code wrote itself were moved to `log`")
            if line.get("isApiErrorMessage"):
                content = as_object(line.get("message")).get("content")
                texts = [as_string(as_object(block).get("text")) for block in as_list(content)]
                conversation.error = " ".join(texts) or as_string(content)
        elif line.get("type") == "result":
            conversation.cut_short = str(line.get("subtype")).startswith("error_max_")
            if line.get("is_error") and not conversation.cut_short:
                conversation.error = as_string(
                    line.get("result") or line.get("errors") or line.get("subtype")
                )
        elif line.get("type") != "user" and "role" in as_object(line.get("message")):
            conversation.name_unread(f"a message on a line of type {named(line.get('type'))}", needed=True)
        elif as_object(line.get("compactMetadata")).get("preservedSegment"):
            conversation.name_unread("the earlier turns that a compaction kept beside its summary")
