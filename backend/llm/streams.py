"""Puts a streamed reply of any of the three APIs together into the body that its codec reads."""

from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.llm.chat_api import SEARCH_KEYS
from rollbook.backend.llm.codec import Api, as_string, read_arguments
from rollbook.backend.llm.parts import as_parts
from rollbook.db.jsontext import decode
from rollbook.db.records import Json

NO_END = "the stream ended before the reply did"
_LAST_EVENTS = ("message_stop", "error", "response.completed", "response.incomplete", "response.failed")
_JOINED = ("content", "reasoning_content", "reasoning", "thinking", "refusal")
_OF_A_COMPLETION = ("id", "model", "usage", "error", "done", *SEARCH_KEYS)


class Events:
    """The JSON of each server-sent event, from bytes that are cut anywhere."""

    def __init__(self) -> None:
        self.found: list[Json] = []
        self.has_ended = False
        """Whether the last event has come, after which a client need not wait for more."""
        self.has_garbage = False
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> None:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        for piece in chunk.splitlines(keepends=True):
            self._line.append(piece)
            if piece.endswith((b"\n", b"\r")):
                self._take_line()

    def close(self) -> None:
        """Some servers leave out the empty line after their last event."""
        self._take_line()
        self._take_line()

    def _take_line(self) -> None:
        line, self._line = b"".join(self._line).rstrip(b"\r\n"), []
        if line.startswith(b"data:"):
            self._data.append(line[5:].strip())
        elif not line and self._data:
            data, self._data = b"\n".join(self._data), []
            self._take_event(data)

    def _take_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.has_ended = True
            self.found.append({"done": True})
        elif data:
            try:
                event = as_object(decode(data))
            except ValueError:
                self.has_garbage = True
                return
            self.found.append(event)
            self.has_ended = self.has_ended or event.get("type") in _LAST_EVENTS or bool(event.get("error"))


def whole_reply(api: Api, events: Events) -> Json:
    """A reply that broke off has what came of it, and an `error`."""
    assemble = {"chat": _chat, "responses": _responses, "messages": _messages}[api]
    body = assemble(events.found)
    if events.has_garbage and not body.get("error"):
        body["error"] = "an event of the stream was not JSON"
    return body


class _Text(list[str]):
    """Pieces, which are joined once at the end."""


def _add(holder: Json, key: str, piece: Any) -> None:
    if isinstance(piece, str):
        if not isinstance(holder.get(key), _Text):
            holder[key] = _Text([as_string(holder.get(key))])
        holder[key].append(piece)


def _joined(value: Any) -> Any:
    if isinstance(value, _Text):
        return "".join(value)
    if isinstance(value, list):
        return [_joined(item) for item in value]
    return {key: _joined(item) for key, item in value.items()} if isinstance(value, dict) else value


class _Choice:
    def __init__(self) -> None:
        self.message: Json = {"role": "assistant"}
        self.fields: Json = {}
        self._parts: list[Any] = []
        self._calls: list[Json] = []
        self._by_index: dict[str, Json] = {}

    def add(self, choice: Json) -> None:
        self.fields |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
        for key, value in as_object(choice.get("delta")).items():
            if key == "tool_calls":
                for fragment in as_list(value):
                    self._add_call(as_object(fragment))
            elif key == "function_call" and value:
                self._add_call({"function": value})
            elif key == "content" and isinstance(value, list):
                # Mistral streams parts, and then plain text.
                self._parts += as_parts(_joined(self.message.pop("content", None)) or None) + value
            elif key in _JOINED:
                _add(self.message, key, value)
            elif key == "reasoning_details":
                self._add_details(as_list(value))
            elif isinstance(value, list):
                self.message[key] = [*as_list(self.message.get(key)), *value]
            elif value is not None and key not in ("role", "index"):
                self.message[key] = value

    def _add_call(self, fragment: Json) -> None:
        """Servers leave out the index, repeat it or raise it wrongly, so a new id outranks it."""
        function, call_id = as_object(fragment.get("function") or fragment.get("custom")), fragment.get("id")
        index, name = as_string(fragment.get("index")), function.get("name")
        call = self._by_index.get(index)
        if call_id:
            same = [each for each in self._calls if each.get("id") == call_id]
            # The id may come late, for a call that has none yet.
            call = same[-1] if same else call if call and "id" not in call else None
        elif call is None and not name and self._calls:
            call = self._calls[-1]
        kind = "custom" if "custom" in fragment else "function"
        if call is None or (name and function.get("arguments") and _is_whole(call)):
            call = {"type": kind, kind: {}}
            self._calls.append(call)
        self._by_index[index] = call
        own = call[call["type"]]
        call |= {
            key: value for key, value in fragment.items() if value and key not in ("index", "type", kind)
        }
        if name and name != _joined(own.get("name")):
            _add(own, "name", name)
        for key in ("arguments", "input"):
            if function.get(key) is not None:
                _add(own, key, as_string(function[key]))

    def _add_details(self, details: list[Any]) -> None:
        """OpenRouter streams each block of signed reasoning in pieces."""
        blocks = self.message.setdefault("reasoning_details", [])
        for detail in map(as_object, details):
            is_more = blocks and all(blocks[-1].get(key) == detail.get(key) for key in ("type", "index"))
            if not is_more or "data" in detail:
                blocks.append({})
            for key, value in detail.items():
                if key in ("text", "summary"):
                    _add(blocks[-1], key, value)
                elif value is not None:
                    blocks[-1][key] = value

    def whole(self) -> Json:
        calls = {"tool_calls": self._calls} if self._calls else {}
        message = _joined(self.message | calls)
        if self._parts:
            message["content"] = self._parts + as_parts(message.get("content"))
        return {"message": message, **self.fields}


def _is_whole(call: Json) -> bool:
    text = _joined(call[call["type"]].get("arguments", ""))
    return bool(text) and isinstance(read_arguments(text), dict)


def _chat(events: list[Json]) -> Json:
    body: Json = {}
    choices: dict[str, _Choice] = {}
    for event in events:
        body |= {key: event[key] for key in _OF_A_COMPLETION if event.get(key)}
        for choice in map(as_object, as_list(event.get("choices"))):
            index = as_string(choice.get("index") or 0)
            (choices.get(index) or choices.setdefault(index, _Choice())).add(choice)
    body["choices"] = [choice.whole() for choice in choices.values()]
    has_reasons = bool(choices) and all("finish_reason" in choice for choice in body["choices"])
    if not (body.pop("done", False) or has_reasons) or not choices:
        body.setdefault("error", NO_END)
    return body


def _messages(events: list[Json]) -> Json:
    body: Json = {"error": NO_END}
    blocks: dict[str, Json] = {}
    for event in events:
        kind, index, delta = event.get("type"), as_string(event.get("index")), as_object(event.get("delta"))
        if kind == "message_start":
            body |= as_object(event.get("message"))
        elif kind == "content_block_start":
            blocks[index] = dict(as_object(event.get("content_block")))
        elif kind == "content_block_delta":
            block = blocks.setdefault(index, {"type": "text"})
            for key, value in delta.items():
                if key == "citation":
                    block["citations"] = [*as_list(block.get("citations")), value]
                elif key != "type":
                    _add(block, key, value)
        elif kind == "message_delta":
            counts = {key: count for key, count in as_object(event.get("usage")).items() if count is not None}
            body |= delta | {"usage": as_object(body.get("usage")) | counts}
        elif kind == "message_stop" and body["error"] is NO_END:
            body["error"] = None
        elif event.get("error"):
            body["error"] = event["error"]
    content = _joined(list(blocks.values()))
    for block in content:
        if text := block.pop("partial_json", ""):
            block["input"] = read_arguments(text)
    return body | {"content": [*as_list(body.get("content")), *content]}


def _responses(events: list[Json]) -> Json:
    """The last event holds the whole response. The others matter if it never comes, or leaves out its items."""
    body: Json = {}
    items: dict[str, Json] = {}
    error: Any = NO_END
    for event in events:
        kind = as_string(event.get("type"))
        place = as_string(event.get("output_index", as_object(event.get("item")).get("id", len(items))))
        body |= as_object(event.get("response"))
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[place] = dict(as_object(event.get("item")))
        elif kind == "response.output_text.delta":
            item = items.setdefault(place, {"type": "message"})
            item["content"] = as_list(item.get("content")) or [{"type": "output_text"}]
            _add(as_object(item["content"][-1]), "text", event.get("delta"))
        elif kind == "response.function_call_arguments.delta" and place in items:
            _add(items[place], "arguments", event.get("delta"))
        elif kind == "error" or event.get("error"):
            error = event.get("error") or event.get("message") or kind
        elif kind in _LAST_EVENTS and error is NO_END:
            error = body.get("error")
    return body | {"output": body.get("output") or _joined(list(items.values())), "error": error}
