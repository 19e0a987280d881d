"""Codex's rollout files: lines of `{timestamp, type, payload}`, or in older files the bare items."""

from collections.abc import Iterator

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.agents.agent_log import Conversation, log_result
from rollbook.backend.formats.agents.codex_forks import Forks
from rollbook.backend.formats.agents.codex_items import function_tools, is_prompt, read_items
from rollbook.backend.formats.fields import count_at, inside, name_at, need, object_at, objects_at
from rollbook.backend.formats.log_fields import as_context
from rollbook.backend.formats.reader import LogReader, ReadResult
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.unread import named
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Json, Message

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_OLD_HEADER = {"id", "timestamp", "instructions"}


class Codex(LogReader):
    description = "Codex's rollout files"

    def __init__(self) -> None:
        self._forks = Forks()

    def fits(self, document: Json) -> bool:
        if document.get("type") in _LINES:
            return isinstance(document.get("payload"), dict)
        return document.get("record_type") == "state" or document.keys() - {"git"} == _OLD_HEADER

    def read_log(self, records: list[Document], source: Source) -> Iterator[ReadResult]:
        lines = [record.value for record in records]
        fork = self._forks.read(lines, source)
        session = _Session(lines + [record.value for record in fork.inherited])
        session.conversations[0].unread += fork.unread
        session.conversations[0].changes += fork.changes
        for at, record in enumerate([records[0], *fork.inherited, *records[1:]]):
            with inside(record.place):
                session.add(record.value, is_copy=0 < at < fork.own_start + len(fork.inherited))
            if not 0 < at <= len(fork.inherited):
                session.conversations[-1].lines.append(record.value)
        with inside(f"before {records[-1].place}"):
            session.close()
        yield log_result(lines, session.conversations, "codex")


class _Session:
    """Replays a log as Codex does when it resumes."""

    def __init__(self, lines: list[Json]) -> None:
        self.conversations = [Conversation()]
        self._id = self._instructions = ""
        self._items: list[Json] = []
        self._copied = 0
        """How many of the items came from a parent, and are only context."""
        self._totals = (0, 0)
        self._failed: dict[str, bool] = {}
        items = [as_object(line.get("payload")) for line in lines if line.get("type") == "response_item"]
        self._has_messages = any(item.get("type") == "message" for item in items)
        self._has_reasoning = any(item.get("type") == "reasoning" for item in items)

    @property
    def _current(self) -> Conversation:
        return self.conversations[-1]

    def add(self, line: Json, *, is_copy: bool) -> None:
        kind = line.get("type")
        payload = need(line, "payload", dict, "an object") if kind in _LINES else {}
        if kind == "session_meta":
            self._read_header(payload)
        elif kind == "turn_context":
            self._read_model(name_at(payload, "model"))
        elif kind == "response_item":
            self._add_item(payload)
        elif kind == "event_msg":
            self._read_event(payload)
        elif kind == "compacted":
            self._compact(payload, is_copy)
        elif kind is None:
            self._read_header(line)
        elif "payload" not in line:
            self._add_item(line)
        elif kind not in ("world_state", "token_usage_record"):
            self._current.name_unread(f"a line of type {named(kind)}")
        if is_copy:
            self._copied = len(self._items)
            self._current.prompt_tokens = self._current.completion_tokens = None

    def close(self) -> None:
        conversation = self._current
        if self._instructions:
            conversation.messages.append(Message(role="system", content=self._instructions))
        conversation.messages += as_context(read_items(self._items[: self._copied], conversation))
        conversation.messages += read_items(self._items[self._copied :], conversation)
        for said in conversation.messages:
            if said.role == "tool":
                said.failed = self._failed.get(said.tool_call_id, said.failed)

    def _read_header(self, header: Json) -> None:
        if self._id:  # A fork has its parent's header too.
            return
        conversation = self._current
        self._id = conversation.outside_id = name_at(header, "id")
        instructions = header.get("base_instructions")
        self._instructions = as_string(as_object(instructions).get("text", instructions or None))
        conversation.tools = function_tools(header.get("dynamic_tools"))
        spawn = as_object(as_object(as_object(header.get("source")).get("subagent")).get("thread_spawn"))
        if parent := name_at(header, "parent_thread_id") or name_at(spawn, "parent_thread_id"):
            conversation.branch, conversation.parent = "subagent", parent
        elif forked_from := name_at(header, "forked_from_id"):
            conversation.branch, conversation.parent = "continuation", forked_from

    def _read_model(self, model: str) -> None:
        if not self._items[self._copied :] or not self._current.model:
            self._current.model = model or self._current.model

    def _add_item(self, item: Json) -> None:
        read_items([item], Conversation())  # So that a fault is named with its line.
        self._items.append(item)
        if item.get("role") == "assistant":
            self._current.error = ""

    def _read_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "token_count":
            self._count_tokens(object_at(event, "info", "total_token_usage"))
        elif kind == "thread_rolled_back":
            self._roll_back(count_at(event, "num_turns"))
        elif kind == "error":
            self._current.error = as_string(event.get("message"))
        elif kind == "exec_command_end" and isinstance(event.get("exit_code"), int):
            self._failed[name_at(event, "call_id")] = event["exit_code"] != 0
        elif kind == "patch_apply_end" and isinstance(event.get("success"), bool):
            self._failed[name_at(event, "call_id")] = not event["success"]
        # The rest repeat the items, unless the log was written without those.
        elif kind == "agent_reasoning" and not self._has_reasoning:
            summary = [{"type": "summary_text", "text": event.get("text")}]
            self._add_item({"type": "reasoning", "summary": summary})
        elif kind in ("user_message", "agent_message") and not self._has_messages:
            role = "user" if kind == "user_message" else "assistant"
            self._add_item({"type": "message", "role": role, "content": event.get("message")})

    def _count_tokens(self, usage: Json) -> None:
        """The counts are those of the whole session so far."""
        if usage:
            prompt, completion = count_at(usage, "input_tokens"), count_at(usage, "output_tokens")
            self._current.count_tokens(max(prompt - self._totals[0], 0), max(completion - self._totals[1], 0))
            self._totals = (prompt, completion)

    def _roll_back(self, turns: int) -> None:
        while turns and self._items:
            if is_prompt(self._items.pop()):
                turns -= 1
        self._copied = min(self._copied, len(self._items))
        self._current.changes.append("turns that were rolled back were moved to `log`")

    def _compact(self, compacted: Json, is_copy: bool) -> None:
        if not is_copy:
            self.close()
            old = self._current
            self.conversations.append(Conversation("compaction", old, model=old.model, tools=[*old.tools]))
        if history := objects_at(compacted, "replacement_history"):
            self._items = list(history)
        else:
            prompts = [
                item for item in self._items[0 if is_copy else self._copied :] if item.get("role") == "user"
            ]
            self._items = [*prompts, {"role": "user", "content": compacted.get("message")}]
            self._current.changes.append(
                "the context after a compaction was rebuilt from prompts and summary"
            )
        self._copied = len(self._items)
