"""One template for asking and teaching: a model is shown, and an export writes, the same text."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from rollbook.backend.core import prompts
from rollbook.backend.core.actions import (
    USER_SAYS,
    action_fields,
    code_field,
    ends_with_text,
    has_user,
    is_code,
    is_reply,
    is_scalar,
    main_field,
    reply_field,
)
from rollbook.backend.core.fields import key_text
from rollbook.db.errors import ProfileError
from rollbook.db.jsontext import as_text, as_written
from rollbook.db.records import EnvSpec, Episode, Json, Message, Tool, ToolCall
from rollbook.db.records.calls import call_failed
from rollbook.db.records.profile import Profile

AnswerForm = Literal["tool", "code", "value", "json", "text"]
ACT = "act"
"""The one tool of an environment that has none, where a profile asks for tool calls."""


class Template:
    """The conversation for an environment. All of it follows from the environment's spec, with its profile.

    Stored episodes are exported through it, so what it writes for a given spec must never change.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self.spec, self.profile = spec, spec.profile or Profile()
        main = main_field(spec.action_schema)
        if main is None and self.profile.answer == "code":
            main = code_field(spec.action_schema)
        self.field, self.field_schema = main or ("", {})
        self.action_schema = spec.action_schema
        """As a model knows it, with names for numbered actions."""
        if names := self.profile.action_names:
            self.field_schema = {"enum": list(names.values())}
            self.action_schema = {
                "type": "object",
                "properties": {self.field: self.field_schema},
                "required": [self.field],
            }
        self.form = self._choose_form()
        self.tools = spec.tools
        if self.profile.answer == "tools" and not spec.tools:
            parameters = _without_noise(self.action_schema)
            self.tools = [Tool(name=ACT, description="Take your action.", parameters=parameters)]
        self.system = Message(role="system", content=self._system_text())
        """Empty for a task that says everything itself."""

    def _system_text(self) -> str:
        spec = self.spec
        if spec.task_set:
            rule = "" if self.form in ("tool", "text") else self.answer_rule()
            return f"{spec.instructions.strip()}\n{rule}".strip()
        rules = spec.instructions or f"You are acting in the environment {spec.name}. {spec.description}"
        return f"{rules.strip()}\n{self.answer_rule()}"

    def _choose_form(self) -> AnswerForm:
        asked = self.profile.answer
        if self.spec.tools and asked not in (None, "tools"):
            raise ProfileError(
                f"{self.spec.name} is played by calling its tools, so leave out answer = '{asked}'."
            )
        if self.spec.tools:
            return "tool"
        if self.spec.task_set and self.field == reply_field(self.spec):
            if asked not in (None, "text"):
                raise ProfileError(f"A task's answer is the whole reply, so leave out answer = '{asked}'.")
            return "text"
        if asked in ("json", "tools"):
            return "json"
        if is_scalar(self.field_schema) and (asked or len(action_fields(self.action_schema)) == 1):
            is_program = asked == "code" if asked else is_code(self.field, self.field_schema)
            return "code" if is_program else "value"
        if asked in ("boxed", "code", "text"):
            raise ProfileError(
                f"answer = '{asked}' needs an action with one required text or number, and {self.spec.name} "
                "has none. Use 'tags', 'json' or 'tools'."
            )
        return "json"

    def answer_rule(self) -> str:
        # Episodes with no profile are older than final answers, and keep their wording.
        can_end = bool(self.spec.profile or self.spec.task_set) and ends_with_text(self.spec)
        if has_user(self.spec) and self.form in ("text", "tool"):
            return "Call one of the tools, or reply to the user." if self.tools else "Reply to the user."
        if self.form == "text":
            return "Reply with your answer."
        if self.form == "tool":
            ending = " When you are done, reply with your final answer and no call." if can_end else ""
            return f"Act by calling one of the tools.{ending}"
        if self.form == "code":
            ending = " When you are done, reply with your final answer and no code block." if can_end else ""
            return f"Reply with your program in one fenced code block.{ending}"
        if self.profile.answer == "tools":
            return f"Act by calling the tool {ACT}."
        place = {"json": "", "text": " and nothing else", "boxed": " in \\boxed{}"}.get(
            self.profile.answer or "", " between <answer> and </answer>"
        )
        if self.form == "json":
            schema = _without_noise(self.action_schema)
            shape = f" It must fit this JSON Schema:\n{as_text(schema)}" if schema else ""
            return f"Reply with one JSON object{place}.{shape}"
        if choices := self.field_schema.get("enum"):
            return f"Reply with {' or '.join(self._marked(as_written(choice)) for choice in choices)}."
        about = ": ".join(filter(None, [self.field_schema["type"], self.field_schema.get("description")]))
        return f"Reply with your {self.field} ({about}){place}."

    def observation_text(self, observation: Json) -> str:
        """Raises `ProfileError`."""
        fields = prompts.shown_fields(self.spec, observation)
        if self.profile.observation:
            from rollbook.backend.core.jinja import render

            return render(self.profile.observation, fields) or "Your turn."
        if isinstance(text := fields.get(self.spec.text_field or ""), str) and not self.profile.show:
            return text
        return prompts.listing(fields) or "Your turn."

    def opening(self, observation: Json) -> list[Message]:
        """All that comes before the first answer."""
        if not self.spec.task_set:
            return [self.system, self.ask(observation)]
        if observation.get("task") == "":  # The row has no prompt, so the server states the task.
            own = {
                "task" if name == prompts.SERVER_TASK else name: value
                for name, value in observation.items()
                if name != "task"
            }
            return [self.system, self.ask(own)] if self.system.content else [self.ask(own)]
        messages = prompts.task_messages(observation.get("task", ""), self.system.content)
        # Before its first call, a tool or a program has nothing to show. A game has.
        if self.form in ("value", "json"):
            seen = self.ask({name: value for name, value in observation.items() if name != "task"})
            messages[-1].content += f"\n\n{seen.content}"
            messages[-1].images += seen.images
        return messages

    def ask(self, observation: Json, earlier: Sequence[Message] = ()) -> Message:
        """The message that follows `earlier`: a question, or the result of a call that has none yet."""
        call, text = unanswered_call(earlier), ""
        if call is None and has_user(self.spec) and USER_SAYS in observation:
            return Message(role="user", content=observation[USER_SAYS], meta={prompts.SIMULATED: True})
        if call and self.form == "tool":
            text = _tool_result(prompts.shown_fields(self.spec, observation))
        text = text or self.observation_text(observation)
        if self.profile.only_new:
            text = prompts.only_new(text, earlier)
        images = prompts.shown_images(self.profile, observation)
        if call and self.spec.task_set:
            images += prompts.result_images(observation, len(text))
        if call is None:
            return Message(role="user", content=text, images=images)
        failed = call_failed(observation)
        return Message(
            role="tool", content=text, tool_call_id=call.id, name=call.name, failed=failed, images=images
        )

    def answer(self, action: Json, turn: int) -> Message:
        if is_reply(self.spec, action):
            return Message(role="assistant", content=action[reply_field(self.spec)])
        if self.form == "tool" and isinstance(name := action.get("tool_name"), str):
            call = ToolCall(id=call_id(turn), name=name, arguments=action.get("arguments") or {})
            return Message(role="assistant", tool_calls=[call])
        action = self.named(action)
        if self.profile.answer == "tools" and self.form != "tool":
            return Message(
                role="assistant", tool_calls=[ToolCall(id=call_id(turn), name=ACT, arguments=action)]
            )
        if self.form == "json" or action.keys() != {self.field}:
            return Message(role="assistant", content=self._marked(as_text(action)))
        value = as_written(action[self.field])
        return Message(
            role="assistant", content=fenced(value) if self.form == "code" else self._marked(value)
        )

    def bare_answer(self, action: Json) -> str:
        """An action as it stands between answer tags."""
        action = self.named(action)
        if self.form == "value" and action.keys() == {self.field}:
            return as_written(action[self.field])
        return as_text(action)

    def named(self, action: Json) -> Json:
        """An action as a model knows it."""
        if not self.profile.action_names or self.field not in action:
            return action
        value = action[self.field]
        return action | {self.field: self.profile.action_names.get(key_text(value), value)}

    def _marked(self, answer: str) -> str:
        if self.profile.answer in ("json", "text"):
            return answer
        return f"\\boxed{{{answer}}}" if self.profile.answer == "boxed" else f"<answer>{answer}</answer>"

    def complaint(self, reason: str, reply: Message) -> list[Message]:
        """What a model is told after a reply that gave no action. Every call needs its own answer."""
        text = f"{reason} {self.answer_rule()}"
        told = [
            Message(role="tool", content=text, tool_call_id=call.id, name=call.name)
            for call in reply.tool_calls
        ]
        return told or [Message(role="user", content=text)]

    def conversation(self, episode: Episode) -> tuple[list[Message], list[int | None]]:
        """The episode as a chat, and for each step the index of the message that answers it."""
        if episode.messages or not (episode.steps or episode.reset or episode.final_observation):
            return episode.messages, [step.message for step in episode.steps]
        if not episode.steps:
            unanswered = self.spec.task_set and episode.final_observation
            return self.opening(unanswered) if unanswered else [self.system], []
        first, *later = episode.steps
        messages = [*self.opening(first.observation or {}), self.answer(first.action, 0)]
        first_answer = len(messages) - 1
        for turn, step in enumerate(later, 1):
            messages += (self.ask(step.observation or {}, messages), self.answer(step.action, turn))
        return messages, list(range(first_answer, len(messages), 2))


class Transcript(NamedTuple):
    template: Template
    messages: list[Message]
    answers: list[int | None]
    fault: str
    """Why the episode's profile could not show it, so that its fields are listed as they are."""


def readable_conversation(template: Template, episode: Episode) -> Transcript:
    try:
        return Transcript(template, *template.conversation(episode), "")
    except ProfileError as error:
        plain = Template(episode.env_spec.model_copy(update={"profile": None}))
        return Transcript(plain, *plain.conversation(episode), str(error))


def unanswered_call(messages: Sequence[Message]) -> ToolCall | None:
    for answered, message in enumerate(reversed(messages)):
        if message.role != "tool":
            return next(iter(message.tool_calls[answered:]), None)
    return None


def call_id(number: int) -> str:
    """Nine letters and digits, which is all that Mistral's chat templates take."""
    return f"call{number + 1:05d}"


def fenced(code: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}python\n{code.rstrip()}\n{fence}"


def _tool_result(observation: Json) -> str:
    if error := observation.get("error"):
        return f"Error: {as_written(error.get('message', error) if isinstance(error, dict) else error)}"
    result = observation.get("result")
    if isinstance(result, dict) and isinstance(parts := result.get("content"), list):
        return "\n".join(str(part.get("text", "")) for part in parts if isinstance(part, dict))
    return "" if result is None else as_written(result)


def _without_noise(schema: Any, top: bool = True) -> Any:
    """A schema without the titles and the `metadata` field that cost tokens and say nothing."""
    if isinstance(schema, list):
        return [_without_noise(item, False) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {k: _without_noise(v, False) for k, v in schema.items() if k != "title" or not isinstance(v, str)}
    if top and isinstance(kept.get("properties"), dict):
        kept["properties"].pop("metadata", None)
    return kept
