"""Trajectories of SWE-agent and of mini-swe-agent. Neither knows whether its patch was right."""

import re
from collections.abc import Iterator

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import inside, name_at, need, object_at, objects_at, optional, read_each
from rollbook.backend.formats.log_fields import as_context, ending, problem, usage_of
from rollbook.backend.formats.reader import Reader, ReadResult, rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_message, read_messages
from rollbook.backend.formats.shapes.unread import note_cut_off, texts_of, without_repeats
from rollbook.backend.formats.shapes.values import first_object_in, parsed
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Episode, Json, Message

_LIMIT = re.compile(r"exit_(cost|context|total_execution_time)|(Limits|Time|ContextWindow)Exceeded")
_OWN_CHOICE = ("submitted", "exit_command", "exit_forfeit", "submitted (exit_forfeit)", "skipped")
_SWE_BENCH_NAME = re.compile(r"([\w.-]+__[\w.-]+-\d+)\.traj")
_OF_A_MESSAGE = (
    *("agent", "is_demo", "action", "thought", "message_type", "tags", "extra"),
    *("annotations", "provider_specific_fields"),
)
_IN_THE_HISTORY = ("action", "observation", "response", "thought", "query", "messages", "tool_calls")


class SweAgent(Reader):
    description = "SWE-agent and mini-swe-agent trajectories"

    def fits(self, document: Json) -> bool:
        if str(document.get("trajectory_format")).startswith("mini-swe-agent"):
            return True
        info, keys = document.get("info"), document.keys()
        if isinstance(info, dict) and info.keys() & {"exit_status", "model_stats", "swe_agent_version"}:
            return bool(keys & {"trajectory", "history"}) or ("messages" in keys and "submission" in info)
        return {"trajectory", "history", "info"} <= (
            first_object_in(document.get("attempts")) or document
        ).keys()

    def read(self, document: Json, source: Source) -> Iterator[ReadResult]:
        # Older SWE-agent files name their problem nowhere but in the file's name.
        named = _SWE_BENCH_NAME.search(source.name[-255:])
        instance = name_at(document, "instance_id") or (named[1] if named else "")
        if "messages" in document or "trajectory_format" in document:
            yield ReadResult(document, [_mini(document, instance)])
        elif attempts := objects_at(document, "attempts"):
            shared = rest_of(document, "attempts", "history", "trajectory", "info")
            episodes = []
            for number, attempt in enumerate(attempts):
                with inside(f"attempt {number + 1}"):
                    episodes.append(_full(shared | attempt, instance, number))
            yield ReadResult(document, episodes)
        else:
            yield ReadResult(document, [_full(document, instance, 0)])


def _full(run: Json, instance: str, attempt: int) -> Episode:
    if "history" not in run:
        need(run, "trajectory", list, "a list")
    config = object_at({"replay_config": parsed(run.get("replay_config"), "replay_config")}, "replay_config")
    steps = objects_at(run, "trajectory")
    history = objects_at(run, "history") or _history_of(steps)
    messages = read_each(history, "message {} of 'history'", _history_messages)
    seen, info = texts_of(messages), object_at(run, "info")
    return chat_episode(
        messages,
        env="swe-agent",
        policy=name_at(object_at(config, "agent", "model"), "name"),
        attempt=attempt,
        tools=read_tools(run.get("tools")),
        usage=usage_of([info.get("model_stats")]),
        meta=rest_of(run, "history", "tools")
        | {"trajectory": [_trimmed(s, _IN_THE_HISTORY, seen) for s in steps]},
        **problem(name_at(object_at(config, "problem_statement"), "id") or instance),
        **_ending(info),
    )


def _trimmed(part: Json, repeating: tuple[str, ...], seen: set[str]) -> Json:
    """Of the keys that mostly repeat the conversation, it keeps only what is new."""
    new = {key: without_repeats(part.get(key), seen) for key in repeating}
    return rest_of(part, *repeating) | rest_of(new)


def _history_of(steps: list[Json]) -> list[Json]:
    """For a file that was saved without its history."""
    history = []
    for step in steps:
        history.append({"role": "assistant", "content": step.get("response") or step.get("action")})
        history.append({"role": "user", "content": step.get("observation")})
    return history


def _history_messages(entry: Json) -> list[Message]:
    answered = optional(entry, "tool_call_ids", list, "a list") or [entry.get("tool_call_id")]
    messages = read_message(rest_of(entry, "tool_call_ids") | {"tool_call_id": answered[0]}, _OF_A_MESSAGE)
    if isinstance(thought := entry.get("thought"), str) and thought in messages[-1].content:
        messages[-1].meta.pop("thought", None)
    return as_context(messages) if entry.get("is_demo") else messages


def _mini(run: Json, instance: str) -> Episode:
    need(run, "messages", list, "a list")
    info, meta = object_at(run, "info"), rest_of(run, "messages", "tools")
    messages, counts = [], []
    for number, entry in enumerate(objects_at(run, "messages"), 1):
        with inside(f"message {number} of 'messages'"):
            if entry.get("role") == "exit":
                meta["exit"] = rest_of(entry, "role")
                info = object_at(entry, "extra") | info
            else:
                messages += _mini_messages(entry)
                counts.append(as_object(object_at(entry, "extra").get("response") or entry).get("usage"))
    return chat_episode(
        messages,
        env="mini-swe-agent",
        policy=name_at(object_at(info, "config", "model"), "model_name"),
        tools=read_tools(run.get("tools")),
        usage=usage_of(counts),
        meta=meta,
        **problem(instance),
        **_ending(info),
    )


def _mini_messages(entry: Json) -> list[Message]:
    """A model behind the Responses API leaves that API's replies and items in place of messages."""
    said = rest_of(entry, "extra")
    if "role" in entry:
        messages = read_message(said, _OF_A_MESSAGE)
    elif isinstance(entry.get("output"), list) and "call_id" not in entry:
        messages = read_messages(entry["output"], "output", _OF_A_MESSAGE) or [Message(role="assistant")]
        messages[-1].meta |= rest_of(
            {"usage": said.get("usage"), "reply": rest_of(said, "output", "usage") or None}
        )
    else:
        messages = read_messages([said], "output", _OF_A_MESSAGE)
    note_cut_off(messages[-1], as_object(object_at(entry, "extra").get("response")) or entry)
    if extra := _trimmed(object_at(entry, "extra"), ("response", "raw_output"), texts_of(messages)):
        messages[-1].meta["extra"] = extra
    return messages


def _ending(info: Json) -> Json:
    """Both save after every step, so a file with no exit status is of a run that was stopped."""
    status = name_at(info, "exit_status")
    if not status or _LIMIT.search(status):
        return ending(None, cut_short=True)
    if status.lower() in _OWN_CHOICE:
        return ending(None)
    return ending(": ".join(filter(None, (status, name_at(info, "exception_str")))))
