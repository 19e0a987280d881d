"""Replays OpenHands' events, each of which is an `action` or an `observation`."""

from rollbook.backend.core.json_values import as_object
from rollbook.backend.formats.agents.agent_log import Conversation
from rollbook.backend.formats.agents.openhands_agent import Agent, end_in_error, has_failed
from rollbook.backend.formats.agents.openhands_sdk import abandoned_ids, read_sdk_event
from rollbook.backend.formats.fields import count_at, inside, name_at, need, object_at, objects_at
from rollbook.backend.formats.reader import rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.unread import note_cut_off
from rollbook.backend.llm.codec import as_string
from rollbook.backend.system.reading.results import Document
from rollbook.db.records import Json
from rollbook.db.records.cut_prompts import mark_cut_prompt, was_logged_prompt_cut

_NO_TURNS = ("null", "change_agent_state", "recall", "condensation_request")
_RUNTIME_ARGUMENTS = ("thought", "confirmation_state", "is_confirmed", "security_risk", "hidden")


class Events:
    def __init__(self, events: list[Document], model: str = "") -> None:
        self.conversations = [Conversation(model=model)]
        self._agents = [Agent(self.conversations[0])]
        """The first agent, and those to which it has delegated."""
        abandoned = abandoned_ids([event.value for event in events])
        for event in events:
            if as_string(event.value.get("id")) in abandoned:
                self._agent.conversation.changes.append("turns that a rewind abandoned were moved to `log`")
            else:
                with inside(event.place):
                    self._read(event.value)
            self._agent.conversation.lines.append(event.value)

    @property
    def _agent(self) -> Agent:
        return self._agents[-1]

    @property
    def last(self) -> Conversation:
        """The one in which the first agent ended."""
        return self._agents[0].conversation

    def _read(self, event: Json) -> None:
        if event.get("kind") == "Condensation":
            self.conversations.append(self._agent.condense(event))
        elif "kind" in event:
            read_sdk_event(self._agent, event)
        elif "action" in event:
            self._read_action(event, need(event, "action", str, "text"), object_at(event, "args"))
        elif "observation" in event:
            self._read_observation(event, need(event, "observation", str, "text"), object_at(event, "extras"))
        elif event:
            self._agent.conversation.name_unread("an event that is no action or observation")

    def _read_action(self, event: Json, action: str, arguments: Json) -> None:
        agent, source = self._agent, event.get("source", "agent")
        if action == "system":
            agent.conversation.tools = read_tools(arguments.get("tools"))
            agent.say(event, {"role": "system", "content": arguments.get("content")})
        elif action == "condensation":
            self.conversations.append(agent.condense(arguments))
        elif action in _NO_TURNS or source == "environment":
            return
        elif event.get("tool_call_metadata"):
            self._read_response(event, object_at(event, "tool_call_metadata"))
        elif action == "message":
            self._close_finish()
            images = arguments.get("image_urls") or arguments.get("images_urls")
            role = "user" if source == "user" else "assistant"
            content = arguments.get("content", event.get("message"))
            agent.say(event, {"role": role, "content": content, "images": images})
        elif source == "user":
            agent.say(event, {"role": "user", "content": arguments.get("command") or event.get("message")})
        else:
            call_id = f"call_{len(agent.conversation.messages)}"
            call = {"id": call_id, "name": action, "arguments": rest_of(arguments, *_RUNTIME_ARGUMENTS)}
            agent.say(event, {"role": "assistant", "content": arguments.get("thought"), "tool_calls": [call]})
            agent.waiting[call_id] = name_at(event, "id")
            agent.conversation.changes.append(
                "actions logged without the model's reply were written as calls"
            )
        if action == "delegate":
            self._delegate(event, arguments)

    def _read_response(self, event: Json, metadata: Json) -> None:
        """Each of a reply's parallel calls is an action, and holds the whole reply."""
        agent, call_id = self._agent, name_at(metadata, "tool_call_id")
        if call_id not in agent.waiting or agent.waiting[call_id]:
            response = object_at(metadata, "model_response")
            choice = next(iter(objects_at(response, "choices")), {})
            call = {"id": call_id, "name": metadata.get("function_name"), "arguments": event.get("args")}
            reply = agent.say(
                event, {"role": "assistant"} | (object_at(choice, "message") or {"tool_calls": [call]})
            )
            note_cut_off(reply, choice)
            agent.waiting = {call.id: "" for call in reply.tool_calls}
            agent.conversation.model = agent.conversation.model or name_at(response, "model")
            if usage := object_at(response, "usage"):
                counts = count_at(usage, "prompt_tokens"), count_at(usage, "completion_tokens")
                agent.conversation.count_tokens(*counts)
                if was_logged_prompt_cut(agent.conversation.messages[:-1], counts[0], response):
                    mark_cut_prompt(reply)
        if call_id in agent.waiting:
            agent.waiting[call_id] = name_at(event, "id")

    def _close_finish(self) -> None:
        """`finish` gets no result, and a conversation that goes on after a call needs one."""
        agent = self._agent
        for call in agent.reply.tool_calls if agent.reply else []:
            if call.name == "finish" and call.id in agent.waiting:
                agent.answer({"id": agent.event_ids[-1]}, call.id, "", None)
                agent.conversation.changes.append(
                    "a `finish` call before more turns was given an empty result"
                )

    def _read_observation(self, event: Json, kind: str, extras: Json) -> None:
        if kind == "delegate" and len(self._agents) > 1:
            self._agents.pop()
        agent = self._agent
        if kind == "agent_state_changed":
            if extras.get("agent_state") == "error":
                end_in_error(agent.conversation, as_string(extras.get("reason")) or "the agent stopped")
        elif kind == "recall":
            agent.conversation.name_unread("the repository facts and microagents that OpenHands recalled")
        elif kind != "null":
            shell = object_at(extras, "metadata")
            text = as_string(event.get("content") or extras.get("outputs") or None)
            text = as_string(shell.get("prefix")) + text + as_string(shell.get("suffix"))
            failed = has_failed(shell.get("exit_code", extras.get("exit_code")))
            if kind in ("error", "user_rejected") or (kind in ("read", "edit") and text.startswith("ERROR:")):
                failed = True
            if call_id := self._call_answered_by(event):
                agent.answer(event, call_id, text, failed)
            elif text and (agent.reply or event.get("source") == "user"):
                agent.say(event, {"role": "user", "content": text})

    def _call_answered_by(self, event: Json) -> str:
        waiting, cause = self._agent.waiting, name_at(event, "cause")
        if (call_id := name_at(object_at(event, "tool_call_metadata"), "tool_call_id")) in waiting:
            return call_id
        return next((call for call, action in waiting.items() if cause in (action, "", "-1")), "")

    def _delegate(self, event: Json, arguments: Json) -> None:
        parent = self._agent.conversation
        self.conversations.append(Conversation("subagent", parent, model=parent.model))
        self._agents.append(Agent(self.conversations[-1]))
        inputs = arguments.get("inputs")
        self._agent.say(event, {"role": "user", "content": as_string(as_object(inputs).get("task", inputs))})
