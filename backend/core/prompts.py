"""What a model is shown of an observation, and of the turns before it."""

from collections.abc import Sequence
from typing import Any

from rollbook.backend.core.actions import LEGAL_KEYS
from rollbook.backend.core.fields import field_at, key_text, only_fields, with_field, without_fields
from rollbook.backend.core.give_aways import withheld_paths
from rollbook.backend.core.goals import GOAL_FIELD
from rollbook.backend.core.grids import grid_rows, grid_text
from rollbook.db.errors import ProfileError
from rollbook.db.jsontext import as_text, as_written
from rollbook.db.records import EnvSpec, Image, Json, Message
from rollbook.db.records.profile import Profile

NOTHING_NEW = "Nothing is new."
SIMULATED = "simulated"
"""Marks, in its `meta`, a message that a simulated user wrote."""
SERVER_TASK = "server_task"
"""Holds a server's own field `task`, in the first observation of a task that has no prompt."""


def shown_fields(spec: EnvSpec, observation: Json) -> Json:
    """With the grid drawn and the actions named, and without the image and what is hidden."""
    profile, fields = spec.profile, observation
    if spec.withheld:
        fields = without_fields(fields, withheld_fields(spec, observation))
    if profile is None:
        return fields
    if profile.grid and (rows := grid_rows(profile.grid, observation)):
        fields = with_field(fields, profile.grid.field, grid_text(rows))
    for key in LEGAL_KEYS if profile.action_names else ():
        if isinstance(moves := fields.get(key), list):
            fields = fields | {key: [_named(profile, move) for move in moves]}
    if profile.show:
        fields = only_fields(fields, ["task", *([GOAL_FIELD] if spec.goals else []), *profile.show])
    shape = profile.image_shape if isinstance(profile.image_shape, str) else ""
    shown: Json = without_fields(fields, [path for path in (*profile.hide, profile.image, shape) if path])
    return shown


def withheld_fields(spec: EnvSpec, observation: Json) -> list[str]:
    """Returns the fields that seem to hold the answer, but for those that the profile asks to show."""
    asked_for = spec.profile.show if spec.profile else []
    return [
        path for path in dict.fromkeys(withheld_paths(observation, spec.withheld)) if path not in asked_for
    ]


def _named(profile: Profile, move: Any) -> Any:
    if isinstance(move, dict):
        return move
    if (key := key_text(move)) not in profile.action_names:
        raise ProfileError(f"The legal action {key[:60]} has no name. Name every action in action_names.")
    return profile.action_names[key]


def shows_task(profile: Profile, task: str | None) -> bool:
    if not task:
        return False
    return len(task.split()) > 1 if profile.show_task is None else profile.show_task


def task_messages(prompt: str | list[Json], instructions: str) -> list[Message]:
    """A task as it is written, after the instructions. Many chat templates take only one system message."""
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    messages = [Message.model_validate(message) for message in given]
    if instructions and messages[0].role == "system":
        messages[0].content = f"{instructions}\n\n{messages[0].content}"
    elif instructions:
        messages.insert(0, Message(role="system", content=instructions))
    return messages


def shown_images(profile: Profile, observation: Json) -> list[Image]:
    url = field_at(observation, profile.image) if profile.image else None
    return [Image(url=url)] if isinstance(url, str) and url.startswith("data:image/") else []


def result_images(observation: Json, at: int) -> list[Image]:
    """Returns the images that a task's tool gave beside its result."""
    urls = observation.get("images")
    listed = [url for url in urls if isinstance(url, str)] if isinstance(urls, list) else []
    return [Image(url=url, at=at) for url in listed if url.startswith("data:image/")]


def listing(fields: Json) -> str:
    """A line for each field that holds something."""
    return "\n".join(
        f"{name}:{_field_text(value)}" for name, value in fields.items() if value not in (None, {})
    )


def _field_text(value: Any) -> str:
    if isinstance(value, list) and value and all(isinstance(row, list | dict) for row in value):
        return "".join(f"\n{as_text(row)}" for row in value)
    text = as_written(value)
    return f"\n{text}" if "\n" in text else f" {text}"


def only_new(text: str, earlier: Sequence[Message]) -> str:
    """Without its first lines, as far as the earlier questions hold them in the same order."""
    sent = (line for said in earlier if said.role in ("user", "tool") for line in said.content.splitlines())
    lines = text.splitlines()
    for at, line in enumerate(lines):
        if line.strip() and line not in sent:
            return "\n".join(lines[at:])
    return NOTHING_NEW


def turn_ends(messages: Sequence[Message]) -> list[int]:
    """The indexes of the answers. A failed try is part of the turn that follows it."""
    return [
        at for at, said in enumerate(messages) if said.role == "assistant" and "unreadable" not in said.meta
    ]


def recent(messages: list[Message], turns: int | None) -> list[Message]:
    """Of a conversation that ends with a question: the system prompt, that many earlier turns, and the question."""
    if turns is None or len(answers := turn_ends(messages)) <= turns:
        return messages
    dropped = answers[-turns - 1]
    if messages[dropped].tool_calls:
        # A result needs its call, and the call needs the question that started it all.
        opening = next(at for at, said in enumerate(messages) if said.role == "assistant")
        return messages[:opening] + messages[dropped:]
    return [said for said in messages[: answers[0]] if said.role == "system"] + messages[dropped + 1 :]
