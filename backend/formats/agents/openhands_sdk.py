"""The events of the OpenHands SDK, which have a `kind`."""

from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.agents.openhands_agent import Agent, end_in_error, has_failed
from rollbook.backend.formats.fields import name_at, need, object_at, objects_at
from rollbook.backend.formats.reader import rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_message
from rollbook.backend.llm.codec import as_string
from rollbook.backend.llm.unread import named
from rollbook.db.records import Json

_SENDING_OPTIONS = ("cache_enabled", "vision_enabled", "function_calling_enabled", "force_string_serializer")
_NO_TURNS = ("ConversationStateUpdateEvent", "PauseEvent", "TokenEvent", "CondensationRequest")
_RESULTS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")


def read_sdk_event(agent: Agent, event: Json) -> None:
    kind = event["kind"]
    if kind == "SystemPromptEvent":
        tools = [_definition(tool) for tool in objects_at(event, "tools")]
        agent.conversation.tools = read_tools([tool for tool in tools if tool])
        if None in tools:
            agent.conversation.name_unread("a tool whose arguments the log does not define")
        parts = [part for key in ("system_prompt", "dynamic_context") if (part := event.get(key))]
        agent.say(event, {"role": "system", "content": _parts(parts)})
    elif kind == "MessageEvent":
        said = rest_of(need(event, "llm_message", dict, "an object"), *_SENDING_OPTIONS)
        said.setdefault("role", "user" if event.get("source") == "user" else "assistant")
        parts = _parts(said.get("content")) + _parts(event.get("extended_content"))
        agent.say(event, said | {"content": parts})
    elif kind == "ActionEvent":
        _read_action(agent, event)
    elif kind in _RESULTS:
        _read_result(agent, event)
    elif kind == "ConversationErrorEvent":
        end_in_error(agent.conversation, as_string(event.get("detail") or event.get("code")))
    elif kind not in _NO_TURNS:
        agent.conversation.name_unread(f"an event of kind {named(kind)}")


def _read_action(agent: Agent, event: Json) -> None:
    response_id = name_at(event, "llm_response_id")
    call_id = name_at(event, "tool_call_id", "id")
    call = {"id": call_id, "name": event.get("tool_name")}
    call["arguments"] = rest_of(object_at(event, "action"), "kind")
    call |= rest_of(object_at(event, "tool_call"), "origin", "responses_item_id")
    said = {key: event.get(key) for key in ("reasoning_content", "thinking_blocks")}
    said |= {"role": "assistant", "content": _parts(event.get("thought"))}
    said["tool_calls"] = [call]
    if agent.reply and response_id and response_id == agent.response_id:
        more = read_message(said)[-1]
        agent.reply.tool_calls += more.tool_calls
        agent.reply.unread += more.unread
    else:
        agent.say(event, said)
        agent.response_id = response_id
    agent.waiting[call_id] = name_at(event, "id")


def _read_result(agent: Agent, event: Json) -> None:
    result = object_at(event, "observation")
    content = result.get("content", result.get("output", rest_of(result, "kind") or None))
    parts = _parts(content or event.get("error") or event.get("rejection_reason"))
    parts += _parts(event.get("extended_content"))
    failed = has_failed(result.get("exit_code"))
    if event["kind"] != "ObservationEvent" or result.get("is_error"):
        failed = True
    elif failed is None and "is_error" in result:
        failed = False
    action = name_at(event, "action_id")
    caused_by = next((call for call, each in agent.waiting.items() if each == action), "")
    if call_id := name_at(event, "tool_call_id") or caused_by:
        agent.answer(event, call_id, parts, failed)
    else:
        agent.say(event, {"role": "user", "content": parts})


def _parts(content: Any) -> list[Any]:
    parts: list[Any] = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            parts += [as_string(part)] if part else []
        elif "image_urls" in part:
            parts += [{"type": "image_url", "image_url": url} for url in as_list(part["image_urls"])]
        else:
            parts.append(rest_of(part, "cache_prompt", "enable_truncation"))
    return parts


def _definition(tool: Json) -> Json | None:
    """Newer versions only name the class of a built-in tool's arguments."""
    if "function" in tool:
        return tool
    defined = as_object(tool.get("mcp_tool")) or tool
    if not (schema := defined.get("inputSchema") or defined.get("parameters")):
        return None
    return {"name": defined.get("name"), "description": defined.get("description"), "parameters": schema}


def abandoned_ids(events: list[Json]) -> set[str]:
    """The SDK's events may form a tree. These are the ids of those that do not lead to its last turn."""
    turns = [at for at, event in enumerate(events) if event.get("kind") in ("MessageEvent", "ActionEvent")]
    if not turns:
        return set()
    parents = {
        as_string(event.get("id")): as_string(event.get("parent_id")) for event in events[: turns[-1] + 1]
    }
    step = as_string(events[turns[-1]].get("id"))
    while step in parents:
        step = parents.pop(step)
    # With a link missing, nothing says which are the dead ends.
    return set() if step else {event_id for event_id, parent in parents.items() if parent}
