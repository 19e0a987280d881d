"""tau-bench's results: one record for each trial of a task."""

from collections.abc import Iterator
from typing import Any

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import count_at, name_at, need, object_at
from rollbook.backend.formats.log_fields import ending, problem
from rollbook.backend.formats.reader import Reader, ReadResult, Rewards, rest_of
from rollbook.backend.formats.shapes.calls import read_tools
from rollbook.backend.formats.shapes.messages import read_messages
from rollbook.backend.formats.shapes.values import literal
from rollbook.backend.llm.codec import as_string
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Json

_OF_LITELLM = ("annotations", "provider_specific_fields")


class TauBench(Reader):
    description = "tau-bench results"

    def fits(self, document: Json) -> bool:
        return {"task_id", "traj"} <= document.keys()

    def read(self, document: Json, source: Source) -> Iterator[ReadResult]:
        said, info = need(document, "traj", list, "a list of messages"), object_at(document, "info")
        messages = read_messages(said, "traj", _OF_LITELLM)
        for call in (call for message in messages for call in message.tool_calls):
            if isinstance(spelled := literal(call.arguments), dict):  # Some agents log `str(arguments)`.
                call.arguments = spelled
        for message in messages:
            if message.role == "tool" and message.failed is None:
                message.failed = message.content.startswith("Error")
        rewards = Rewards()
        stated = rewards.read(document.get("reward"))
        # A trial that crashed is written with a zero that nobody graded.
        reward = None if info.get("error") else stated
        episode = chat_episode(
            messages,
            env="tau-bench",
            policy=name_at(document, "model"),
            attempt=count_at(document, "trial"),
            tools=read_tools(document.get("tools")),
            total_reward=reward,
            success=reward == 1 if reward in (0, 1) else None,
            reference=_reference(as_object(info.get("task"))),
            meta=rest_of(document, "traj", "tools"),
            **problem(name_at(document, "task_id")),
            # Only a conversation that reached its end is graded.
            **ending(info.get("error"), cut_short=info.get("reward_info", True) is None),
        )
        yield ReadResult(document, [episode], bad_rewards=rewards.bad)


def _reference(task: Json) -> Json | None:
    if "actions" not in task and "outputs" not in task:
        return None
    return expected([as_object(each) for each in as_list(task.get("actions"))], as_list(task.get("outputs")))


def expected(actions: list[Json], outputs: list[Any]) -> Json:
    """A task's reference: the calls to be made, and the texts to be said."""
    calls = [
        {
            "name": as_string(each.get("name")),
            "arguments": as_object(each.get("kwargs", each.get("arguments"))),
        }
        for each in actions
    ]
    return {"actions": calls, "outputs": [as_string(output) for output in outputs]}
