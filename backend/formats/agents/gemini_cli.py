"""Gemini CLI's saved chats: one object with its `messages`, or a header and then a line for each change."""

import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.agents.agent_log import Conversation, log_result
from rollbook.backend.formats.fields import count_at, inside, name_at, object_at, objects_at
from rollbook.backend.formats.log_fields import as_context
from rollbook.backend.formats.reader import BadRecord, LogReader, ReadResult, rest_of
from rollbook.backend.formats.shapes.messages import read_message
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.unread import named
from rollbook.backend.system.reading.results import Document
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Branch, Json

_NOTICES = ("info", "warning", "error")
_FAILED = {"success": False, "error": True, "cancelled": True}
_Entries = dict[str, Document]
"""A chat's messages in order, by their ids."""


class GeminiCli(LogReader):
    description = "Gemini CLI's saved chats"

    def fits(self, document: Json) -> bool:
        return {"sessionId", "projectHash"} <= document.keys()

    def read_log(self, records: list[Document], source: Source) -> Iterator[ReadResult]:
        name = posixpath.basename(source.name)
        if source.nested and name.endswith(".json") and source.sibling(f"{name}l"):
            yield ReadResult(None, passed_over="being a chat that Gemini CLI copied into a .jsonl file")
            return
        sessions: list[list[Document]] = []
        for record in records:
            if not sessions or self.fits(record.value):
                sessions.append([])
            sessions[-1].append(record)
        for lines in sessions:
            session = _Session(lines[0], source.parent_name)
            for line in lines:
                with inside(line.place):
                    session.add(line)
            session.close()
            yield log_result([line.value for line in lines], session.conversations, "gemini-cli")


class _Session:
    """Replays a chat as the CLI does when it resumes, and keeps the turns that a compression replaced."""

    def __init__(self, header: Document, folder: str) -> None:
        with inside(header.place):
            self.conversations = [Conversation(outside_id=name_at(header.value, "sessionId"))]
        if header.value.get("kind") == "subagent":  # Its folder has the name of its parent's session.
            self.conversations[0].branch, self.conversations[0].parent = "subagent", folder
        self._entries: _Entries = {}
        self._closed: set[str] = set()
        """The ids of the replies that are steps of an earlier conversation."""

    def add(self, line: Document) -> None:
        record, conversation = line.value, self.conversations[-1]
        conversation.lines.append(record)
        if "$rewindTo" in record:
            ids, target = list(self._entries), name_at(record, "$rewindTo")
            kept = ids[: ids.index(target)] if target in ids else []
            self._replace({key: self._entries[key] for key in kept})
        elif "$patch" in record:
            self._replace(_patched(self._entries, object_at(record, "$patch")))
        elif "$set" in record:
            if "messages" in object_at(record, "$set"):
                self._replace(_listed(record["$set"], line.place))
        elif "projectHash" in record:
            self._entries |= _listed(record, line.place)
            conversation.lines[-1:] = [rest_of(record, "messages"), *objects_at(record, "messages")]
        elif key := name_at(record, "id"):
            self._entries[key] = line
        else:
            raise BadRecord("it is no message of Gemini CLI, since it has no 'id'")

    def close(self) -> None:
        conversation = self.conversations[-1]
        if conversation.parent and conversation.branch != "subagent" and not self._own_replies():
            return
        _read_turns(self._entries, self._own_replies(), conversation)

    def _own_replies(self) -> list[str]:
        return [
            key for key, entry in self._entries.items() if _is_reply(entry.value) and key not in self._closed
        ]

    def _replace(self, entries: _Entries) -> None:
        """A reply stays with the context that it had, so a change to that context begins a new conversation."""
        own, conversation = self._own_replies(), self.conversations[-1]
        before, after = _outline(self._entries), _outline(entries)
        seen = before[: before.index(own[-1]) + 1] if own else []
        is_changed = after[: len(seen)] != seen
        if after == before[: len(after)] and after != before:
            conversation.changes.append("turns that were rewound were moved to `log`")
        elif is_changed:
            ids = list(self._entries)
            _read_turns({key: self._entries[key] for key in ids[: ids.index(own[-1]) + 1]}, own, conversation)
            self._closed.update(own)
            branch: Branch = "continuation" if entries.keys() >= set(own) else "compaction"
            self.conversations.append(Conversation(branch, conversation))
        self._entries = entries


def _listed(holder: Json, place: str) -> _Entries:
    return {
        name_at(message, "id") or f"#{number}": Document(f"{place}, message {number}", message)
        for number, message in enumerate(objects_at(holder, "messages"), 1)
    }


def _patched(entries: _Entries, patch: Json) -> _Entries:
    removed = {as_string(key) for key in as_list(patch.get("removeIds"))}
    entries = {key: entry for key, entry in entries.items() if key not in removed}
    for update in [patch, *objects_at(patch, "updates")]:
        key = name_at(update, "id")
        if key not in entries:
            continue
        message = dict(entries[key].value)
        # The CLI spells a reply anew each time that it resumes. What the model wrote stays as it was.
        if update.get("content") is not None and not _is_reply(message):
            message["content"] = update["content"]
        results = {name_at(call, "id"): call.get("result") for call in objects_at(update, "toolCalls")}
        if results:
            message["toolCalls"] = [
                call | {"result": results.get(name_at(call, "id"), call.get("result"))}
                for call in objects_at(message, "toolCalls")
            ]
        entries[key] = Document(entries[key].place, message)
    for key in map(as_string, as_list(patch.get("orderIds"))):
        if key in entries:
            entries[key] = entries.pop(key)
    return entries


def _is_reply(message: Json) -> bool:
    """The CLI also writes turns in the model's name, as lists of parts that name no model."""
    is_models = bool(message.get("model")) or not isinstance(message.get("content"), list)
    return message.get("type") == "gemini" and is_models


class _Turn(NamedTuple):
    key: str
    """The id of the entry that it comes from."""
    role: str
    parts: list[Any]


def _turns(entries: _Entries) -> list[_Turn]:
    """Returns what the model was sent. A result may be on its call, in the next message, or in both."""
    turns: list[_Turn] = []
    results: _Turn | None = None
    for key, entry in entries.items():
        with inside(entry.place):
            kind, parts = entry.value.get("type"), _parts(entry.value.get("content"))
            if kind == "gemini":
                results = _Turn(key, "user", _results(entry.value))
                turns += [_Turn(key, "model", _reply_parts(entry.value, parts)), results]
            elif kind == "user" or (kind == "info" and any("text" not in as_object(part) for part in parts)):
                if results and any("functionResponse" in as_object(part) for part in parts):
                    answered = set(map(_answered_call, parts))
                    results.parts[:] = [
                        part for part in results.parts if _answered_call(part) not in answered
                    ]
                turns.append(_Turn(key, "user", parts))
    turns = [turn for turn in turns if turn.parts or turn.role == "model"]
    following = [turn.role for turn in turns[1:]] + [""] if turns else []
    return [
        turn for turn, role in zip(turns, following, strict=True) if role == "model" or not _is_command(turn)
    ]


def _outline(entries: _Entries) -> list[Any]:
    """Returns a chat in a form that is the same however the CLI has spelled it."""
    return [item for turn in _turns(entries) for item in ([turn.key] if turn.role == "model" else turn.parts)]


def _parts(content: Any) -> list[Any]:
    listed = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in listed if part not in (None, "")]


def _reply_parts(message: Json, parts: list[Any]) -> list[Any]:
    thoughts, calls = [], []
    if not any(as_object(part).get("thought") for part in parts):
        for thought in objects_at(message, "thoughts"):
            subject, text = as_string(thought.get("subject")), as_string(thought.get("description"))
            thoughts.append(f"**{subject}**\n{text}" if subject else text)
    if not any("functionCall" in as_object(part) for part in parts):
        for call in objects_at(message, "toolCalls"):
            calls.append({"functionCall": {key: call.get(key) for key in ("id", "name", "args")}})
    reasoning = [{"text": "\n\n".join(thoughts), "thought": True}] if any(thoughts) else []
    return [*reasoning, *parts, *calls]


def _results(message: Json) -> list[Any]:
    found: list[Any] = []
    for call in objects_at(message, "toolCalls"):
        result = call.get("result")
        if isinstance(result, str):
            answer = {"id": call.get("id"), "name": call.get("name"), "response": {"output": result}}
            result = {"functionResponse": answer}
        # After a resume, each call has the results of all the calls of its turn.
        found += [part for part in _parts(result) if not _answered_call(part) or part not in found]
    return found


def _answered_call(part: Any) -> str:
    return as_string(as_object(as_object(part).get("functionResponse")).get("id"))


def _is_command(turn: _Turn) -> bool:
    """Whether it may be one of the CLI's own commands, which are saved although the model is not sent them."""
    first = as_object(turn.parts[0]) if turn.parts else {}
    return turn.role == "user" and as_string(first.get("text")).startswith(("/", "?"))


def _read_turns(entries: _Entries, own: list[str], conversation: Conversation) -> None:
    """`own` has the ids of the replies that are steps. Any other is context."""
    failed: dict[str, bool | None] = {}
    for key, entry in entries.items():
        with inside(entry.place):
            calls = objects_at(entry.value, "toolCalls")
            failed |= {name_at(call, "id"): _FAILED.get(as_string(call.get("status"))) for call in calls}
            _read_facts(entry.value, key in own, conversation)
    turns = _turns(entries)
    for turn in turns:
        with inside(entries[turn.key].place):
            said = read_message({"role": turn.role, "parts": turn.parts})
        conversation.messages += said if turn.key in own else as_context(said)
    for message in conversation.messages:
        if message.role == "tool" and message.failed is None:
            message.failed = failed.get(message.tool_call_id)
    # The error of a command, after the model has answered, is not the conversation's.
    last = next(reversed(entries.values())).value if entries else {}
    if last.get("type") == "error" and turns and turns[-1].role == "user":
        conversation.error = as_string(last.get("content"))


def _read_facts(message: Json, is_step: bool, conversation: Conversation) -> None:
    kind = message.get("type")
    if is_step:
        conversation.model = conversation.model or name_at(message, "model")
        if tokens := object_at(message, "tokens"):
            written = count_at(tokens, "output") + count_at(tokens, "thoughts")
            conversation.count_tokens(count_at(tokens, "input"), written)
    elif kind not in ("user", "gemini", *_NOTICES):
        conversation.name_unread(f"a message of type {named(kind)}", needed=True)
